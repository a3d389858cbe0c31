"""Holds the judge against what is known of the stored results. It needs no GPU.

    python -m evaluation.judge

Neighbouring releases with equal machine code should not differ on the device. confirmed.json holds
ratios from side-by-side runs whose samples were not kept, so the judge has never seen them.
"""

import itertools
import json
from collections import Counter
from pathlib import Path

from kernreg.config.workspace import Workspace
from kernreg.model.measurement import Case, Metric
from kernreg.results.store import Store
from kernreg.results.timelines import stored_timelines
from kernreg.verdict.causes import same_code
from kernreg.verdict.judge import Judge


def on_equal_code(timelines):
    states = Counter()
    for timeline in timelines:
        for case, track in timeline.only(
            lambda case: case.metric == Metric.GPU_TIME
        ).tracks.items():
            pairs = itertools.pairwise(point for point in track if point.samples)
            changes = itertools.starmap(Judge(timeline, case), pairs)
            states.update(str(change.verdict) for change in filter(same_code, changes))
    return states


def on_second_measurements(timelines):
    """Count the judge's answers, by what the second measurement of the same machine found."""
    states = {}
    for row in json.loads(Path(__file__).with_name("confirmed.json").read_bytes())["cases"]:
        case = Case(row["benchmark"], tuple(row["params"].values()))
        for timeline in timelines:
            points = {p.revision.name: p for p in timeline.tracks.get(case, ()) if p.samples}
            is_its = (timeline.project, timeline.machine) == (row["library"], row["machine"])
            if is_its and {row["before"], row["after"]} <= points.keys():
                change = Judge(timeline, case)(points[row["before"]], points[row["after"]])
                states.setdefault(row["verdict"], Counter())[str(change.verdict)] += 1
                break
    return states


def main():
    workspace = Workspace.find(Path.cwd())
    libraries = map(workspace.library, workspace.library_names())
    timelines = [t for library in libraries for t in stored_timelines(library, Store.of(library))]
    print("equal machine code:", dict(on_equal_code(timelines)))
    for verdict, states in on_second_measurements(timelines).items():
        print(f"{verdict} when measured again:", dict(states))


if __name__ == "__main__":
    main()
