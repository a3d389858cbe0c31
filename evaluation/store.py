"""What it costs to store a release's cases one shape at a time, as a run does.

python -m evaluation.store [--cases 700 7000]
"""

import argparse
import itertools
import random
import statistics
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from kernreg.model.measurement import Case, Conditions, Kernel, Measurement, Metric, Outcome, Timer
from kernreg.model.record import Record
from kernreg.model.revision import Kind, Revision
from kernreg.model.series import Series
from kernreg.results.store import Store

METRICS = ("time_call", Metric.GPU_TIME, Metric.HOST_TIME, Metric.PEAK_MEMORY, Metric.ERROR)
SHAPES_OF_A_WORKLOAD = 20
_RELEASE = Revision("toy", Kind.RELEASE, "1.0")
_SERIES = Series({"machine": "box"}, "3.12", Timer.TRACE)
_CONDITIONS = Conditions("wheel", {"torch": "2.11.0", "triton": "3.6.0"})


def shapes(draw):
    """A record of each in turn, without end."""
    for workload, n in itertools.product(range(10**4), range(SHAPES_OF_A_WORKLOAD)):
        kernels = (Kernel(f"kernel_{workload}", 1, 1e-4),)
        measurements = {
            Case(f"ops.W{workload}.{metric}", (str(n), "128")): Measurement(
                Outcome.OK,
                "1",
                datetime.now(UTC),
                tuple(draw.uniform(1e-4, 1.1e-4) for _ in range(5)),
                kernels=kernels * (metric == Metric.GPU_TIME),
                conditions=_CONDITIONS,
            )
            for metric in METRICS
        }
        yield Record(_RELEASE, _SERIES, measurements)


def seconds_to_store(cases, folder):
    """Until asv can read them all."""
    records = list(itertools.islice(shapes(random.Random(0)), cases // len(METRICS)))
    store, began = Store(folder), time.perf_counter()
    for record in records:
        store.append(record)
    store.fold_journals()
    seconds = time.perf_counter() - began
    (stored,) = store.records()
    assert stored == records[0].merged(*records)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cases", type=int, nargs=2, default=[700, 7000])
    parser.add_argument("--repeats", type=int, default=7)
    args = parser.parse_args()
    times = {count: [] for count in args.cases}
    for _, count in itertools.product(range(args.repeats), times):
        with tempfile.TemporaryDirectory(dir=".") as folder:
            times[count].append(seconds_to_store(count, Path(folder)))
    for count, each in times.items():
        median = statistics.median(each)
        print(f"{count:,} cases: {median:.3f} s ({min(each):.3f} to {max(each):.3f})")
    few, many = map(statistics.median, times.values())
    print(f"ratio: {many / few:.1f}")


if __name__ == "__main__":
    main()
