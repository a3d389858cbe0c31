"""Holds the judge against what is known of the stored results. It needs no GPU.

    python -m evaluation.judge

Neighbouring releases with equal machine code should not differ on the device.
"""

import itertools
from collections import Counter
from pathlib import Path

from kernreg.config.workspace import Workspace
from kernreg.model.measurement import Metric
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


def main():
    workspace = Workspace.find(Path.cwd())
    libraries = map(workspace.library, workspace.library_names())
    timelines = [t for library in libraries for t in stored_timelines(library, Store.of(library))]
    print("equal machine code:", dict(on_equal_code(timelines)))


if __name__ == "__main__":
    main()
