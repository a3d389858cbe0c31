"""Put `kernreg regressions` beside asv's own detector, on real noise, and time it at scale.

    python -m evaluation.regressions FOLDER

The noise is that of NumPy's benchmarks, which Pauli Virtanen publishes at github.com/pv/numpy-bench
with no licence, so none of it is here. FOLDER holds i7_seconds.csv.gz and i7_ci99_width.csv.gz.
Each has a header, and a row for each commit from the oldest on. Its columns are the date, the
commit, and each series' value or the width of its 99% interval. A blank is a missing result.
"""

import argparse
import random
import tempfile
from pathlib import Path

from .planted import ALARMS, HELD_OUT, IMPROVEMENTS, PLANTED, POINTS, sample_stretches
from .project import COMMITS, SERIES, Project, long_project

# `asv publish` takes most of the time, so only a sample of the stretches is used.
SAMPLED, SAMPLED_FOR_PLANTING, NORMAL_SERIES = 4000, 1000, 500


def steps_found(histories, scratch, *, asv=True):
    """Write the histories as one project, and return the steps of kernreg and of asv."""
    project = Project.write(Path(tempfile.mkdtemp(dir=scratch)), histories)
    return project.kernreg()[0], project.asv() if asv else []


def rates(stretches, scratch, *, asv=True):
    """Yield a title, the number of stretches that count, and the shares of kernreg and of asv."""
    step_free = [number for number, stretch in enumerate(stretches) if stretch.step_free]
    histories = [stretches[number].history for number in step_free[:SAMPLED_FOR_PLANTING]]
    for question in PLANTED:
        found = steps_found(list(map(question.plant, histories)), scratch, asv=asv)
        shares = [question.share(steps, range(len(histories))) for steps in found]
        yield question.title, len(histories), shares
    found = steps_found([stretch.history for stretch in stretches], scratch, asv=asv)
    for title, question, series in (
        ("step-free", ALARMS, step_free),
        ("step-free", IMPROVEMENTS, step_free),
        ("none excluded, real steps too", ALARMS, range(len(stretches))),
    ):
        shares = [question.share(steps, series) for steps in found]
        yield f"{title}: {question.title}", len(series), shares


def alarms_on_normal_noise(spread, scratch):
    draw, series = random.Random(0), range(NORMAL_SERIES)
    histories = [[(draw.lognormvariate(0, spread), 0) for _ in range(POINTS)] for _ in series]
    return [ALARMS.share(steps, series) for steps in steps_found(histories, scratch)]


def scale(scratch):
    project, starts = long_project(scratch / "scale")
    steps, seconds, memory = project.kernreg()
    exact = sum(step.at == starts[step.series] for step in steps)
    return (
        f"{COMMITS} commits by {SERIES} series: {seconds:.0f} s and {memory / 1e6:.0f} MB. "
        f"{exact} of {SERIES // 5} steps at their commit, and {len(steps) - exact} other findings."
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m evaluation.regressions", description=__doc__)
    parser.add_argument("data", type=Path, help="has i7_seconds.csv.gz and i7_ci99_width.csv.gz")
    data = parser.parse_args().data
    try:
        stretches = sample_stretches(data, HELD_OUT, SAMPLED)
    except OSError as error:
        parser.error(f"{error}. --help describes the files.")
    with tempfile.TemporaryDirectory() as scratch:
        print(scale(Path(scratch)), flush=True)
        print("\n| alarms on 12 points of normal noise | kernreg | asv |\n|---|---|---|")
        for spread in (0.02, 0.05, 0.2):
            ours, theirs = alarms_on_normal_noise(spread, scratch)
            print(f"| {spread:.0%} | {ours:.1%} | {theirs:.1%} |", flush=True)
        print("\n| real noise | stretches | kernreg | asv |\n|---|---|---|---|")
        for title, count, (ours, theirs) in rates(stretches, scratch):
            print(f"| {title} | {count} | {ours:.2%} | {theirs:.2%} |", flush=True)


if __name__ == "__main__":
    main()
