"""The torch, triton and other dependencies that results were measured with, and their date."""

from collections.abc import Iterable, Mapping

from kernreg.model.measurement import HOST_PREFIX, STACK, Case, Measurement, Measurements
from kernreg.model.revision import Revision
from kernreg.model.series import Series, Stack
from kernreg.model.timeline import Details, Point, Timeline
from kernreg.text import printable
from kernreg.verdict.changes import Change


def stack_of(revision: Revision, series: Series | None, measurements: Measurements) -> Stack:
    """Empty if no worker started, or if plain asv took them."""
    names = [*STACK, *(series.overrides | revision.overrides).names] if series else []
    recorded = (each.conditions.versions for each in measurements.values())
    versions = next((each for each in recorded if each.keys() & names), {})
    return {name: versions[name] for name in names if name in versions}


def stack_at(timeline: Timeline, case: Case, point: Point) -> Stack:
    """Return the stack of one case, since an engine has another than the kernels beside it."""
    results = point.details()
    alike = _of_engines(timeline.series, results, timeline.is_step(case))
    return stack_of(point.revision, timeline.series, alike or results)


def _of_engines(series: Series | None, results: Measurements, engines: bool) -> Measurements:
    """Return the results of engines, which run on the stack that they pin, or else the others."""

    def is_apart(result: Measurement) -> bool:
        return bool(series and not series.overrides.pinned and result.conditions.stack(HOST_PREFIX))

    return {case: result for case, result in results.items() if is_apart(result) == engines}


def at_both_ends(timeline: Timeline) -> dict[Revision, Measurements]:
    """Return the first and last results of its steps, and those of its other cases."""
    points: list[tuple[Case, Point]] = []
    for steps in (False, True):
        tracks = [item for item in timeline.tracks.items() if timeline.is_step(item[0]) == steps]
        present = {point.revision for _, track in tracks for point in track}
        revisions = [revision for revision in timeline.revisions if revision in present]
        ends = revisions[:1] + revisions[-1:]
        points += ((case, p) for case, track in tracks for p in track if p.revision in ends)
    results = _results_at(points)
    return {revision: results[revision] for revision in timeline.revisions if revision in results}


def on_both_sides(changes: Iterable[Change]) -> dict[Revision, Measurements]:
    """Return the results that one comparison's changes rest on, with those of the base first."""
    with_base_first = sorted(changes, key=lambda change: not change.then)
    return _results_at((c.case, p) for c in with_base_first for p in (c.then, c.now) if p)


def _results_at(points: Iterable[tuple[Case, Point]]) -> dict[Revision, Measurements]:
    cases: dict[Revision, tuple[Details, set[Case]]] = {}
    for case, point in points:
        cases.setdefault(point.revision, (point.details, set()))[1].add(case)
    return {
        revision: {case: result for case, result in details().items() if case in own}
        for revision, (details, own) in cases.items()
    }


def setting(series: Series | None, ends: Mapping[Revision, Measurements]) -> list[str]:
    """In sentences: with what, how and when these results were taken."""
    lines = []
    for title, engines in (("Stack", False), ("Stack of the engine", True)):
        alike = {end: _of_engines(series, own, engines) for end, own in ends.items()}
        lines.append(stack_line({end: stack_of(end, series, alike[end]) for end in ends}, title))
    stacks = " ".join(filter(None, lines))
    taken = [each for own in ends.values() for each in own.values()]
    if not (series and taken):
        return [stacks] * bool(stacks)
    days = sorted({f"{each.taken:%Y-%m-%d}" for each in taken})
    drivers = sorted({each.conditions.versions.get("driver", "") for each in taken} - {""})
    when = f"on {days[0]}" if len(days) == 1 else f"from {days[0]} to {days[-1]}"
    how = [when, *series.in_words, *[f"with driver {' and '.join(drivers)}"] * bool(drivers)]
    return [*[stacks] * bool(stacks), printable(f"Taken {', '.join(how)}.")]


def stack_line(stacks: Mapping[Revision, Stack], title: str = "Stack") -> str:
    """Of the two ends of a report, or of one revision."""
    known = {revision: printable(listed(stack)) for revision, stack in stacks.items() if stack}
    if len({*known.values()}) < 2:
        return "".join(f"{title}: {each}." for each in {*known.values()})
    (first, before), *_, (last, after) = known.items()
    if first.name == last.name:
        return f"{title}: {before} on the base; {after} on the head."
    return f"{title}: {before} on {first.short_name}; {after} on {last.short_name}."


def listed(stack: Stack) -> str:
    return " and ".join(map(" ".join, stack.items()))
