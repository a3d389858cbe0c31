"""What a report covers, and what it leaves out."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from kernreg.records import Case
from kernreg.results.timeline import Timeline
from kernreg.text import counted, some

_MOST_NAMES = 6


def covered(timeline: Timeline, cases: Iterable[Case], title: Callable[[str], str] = str) -> str:
    """Such as "48 shapes of CUDA AWQ, Triton AWQ". Empty if all are retired."""
    shapes = {(timeline.subject_of(c), c.params): None for c in cases if not timeline.retires(c)}
    names = dict.fromkeys(name for name, _ in shapes)
    return (
        f"{counted(len(shapes), 'shape')} of {some(map(title, names), _MOST_NAMES)}"
        if names
        else ""
    )


def with_values(timeline: Timeline) -> list[Case]:
    return [case for case, track in timeline.tracks.items() if any(p.samples for p in track)]


def notes_on(timelines: Sequence[Timeline], wanted: Callable[[Case], bool]) -> Iterator[str]:
    """Of a history: what is stored and not judged, and what could be measured and never was."""
    for timeline in timelines:
        if timeline.unclaimed:
            yield from unclaimed(timeline)
        elif timeline.tracks and not timeline.plain:
            yield from retired(timeline, timeline.tracks)
            if names := unmeasured(timeline, timeline.tracks, wanted):
                yield f"Never measured of {timeline}: {names}."


def unclaimed(timeline: Timeline) -> Iterator[str]:
    if count := sum(map(len, timeline.tracks.values())):
        span = " to ".join(dict.fromkeys(map(str, (timeline.revisions[0], timeline.revisions[-1]))))
        yield (
            f"No workload claims {counted(count, 'result')} on {span} of {timeline}. They are "
            "kept, and count again once a workload has that version and that name, which may be "
            "one of its `former_names`."
        )


def retired(timeline: Timeline, cases: Iterable[Case]) -> Iterator[str]:
    """A first call is taken at one shape alone, which may change while the others stay."""
    dropped: set[Case] = set()
    kept: set[Case] = set()
    for case in cases:
        (dropped if timeline.retires(case) else kept).add(Case(case.workload, case.params))
    if names := some(map(str, sorted(dropped - kept)), _MOST_NAMES):
        yield f"Retired in {timeline}, for no workload lists them now: {names}."


def unmeasured(timeline: Timeline, cases: Iterable[Case], wanted: Callable[[Case], bool]) -> str:
    """The workloads' shapes that none of these cases has. A workload with none goes by its name."""
    have = {Case(case.workload, case.params) for case in cases}
    begun = {shape.benchmark for shape in have}
    lacking: dict[str, None] = {}
    for benchmark, definition in timeline.definitions.items():
        workload = Case(benchmark).workload
        for params in itertools.product(*definition.params):
            if (shape := Case(workload, params)) not in have and wanted(Case(benchmark, params)):
                lacking[str(shape) if workload in begun else workload] = None
    return some(lacking, _MOST_NAMES)
