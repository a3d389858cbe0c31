"""The torch, triton and other dependencies that results were measured with, and their date."""

from collections.abc import Iterable, Mapping

from kernreg.model.measurement import HOST_PREFIX, STACK, Case, Measurement, Measurements
from kernreg.model.revision import Revision
from kernreg.model.series import Series, Stack
from kernreg.model.timeline import Details, Point, Timeline
from kernreg.text import printable
from kernreg.verdict.changes import Change


def stack_of(revision: Revision, series: Series | None, measurements: Measurements) -> Stack:
    """Return an empty stack if no worker started, or if plain asv took the results."""
    names = [*STACK, *(series.overrides | revision.overrides).names] if series else []
    recorded = (result.conditions.versions for result in measurements.values())
    versions = next((own for own in recorded if own.keys() & names), {})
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
    """Return the first and the last result of each case, the oldest version first."""
    tracks = timeline.tracks.items()
    results = _results_at((case, end) for case, track in tracks for end in (track[0], track[-1]))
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
    """Return sentences on the stack that these results were taken with, and how and when."""
    lines = []
    for title, engines in (("Stack", False), ("Stack of the engine", True)):
        alike = {end: _of_engines(series, own, engines) for end, own in ends.items()}
        if stacks := _stacks({end: stack_of(end, series, alike[end]) for end in ends}):
            lines.append(printable(f"{title}: {stacks}."))
    results = [result for own in ends.values() for result in own.values()]
    if not (series and results):
        return lines
    days = sorted({f"{result.taken:%Y-%m-%d}" for result in results})
    drivers = sorted({result.conditions.versions.get("driver", "") for result in results} - {""})
    how = [f"on {days[0]}" if len(days) == 1 else f"from {days[0]} to {days[-1]}", *series.in_words]
    how += [f"with driver {' and '.join(drivers)}"] if drivers else []
    return [*lines, printable(f"Taken {', '.join(how)}.")]


def settings(ends: Mapping[Timeline, Mapping[Revision, Measurements]]) -> list[str]:
    """Return a line on the setting of each series, with its name if there are several."""
    lines = {own: " ".join(setting(own.series, results)) for own, results in ends.items()}
    if len(lines) > 1:
        return [f"Series {own.environment}. {line}".strip() for own, line in lines.items()]
    return list(filter(None, lines.values()))


def _stacks(stacks: Mapping[Revision, Stack]) -> str:
    """Name the one stack of these versions, or else those of the first and the last."""
    known = {revision: listed(stack) for revision, stack in stacks.items() if stack}
    if len({*known.values()}) < 2:
        return next(iter(known.values()), "")
    (first, before), *_, (last, after) = known.items()
    if first.name == last.name:
        return f"{before} on the base; {after} on the head"
    return f"{before} on {first.short_name}; {after} on {last.short_name}"


def listed(stack: Stack) -> str:
    return " and ".join(map(" ".join, stack.items()))
