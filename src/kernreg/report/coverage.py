"""What a report covers, and what it leaves out."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import starmap
from pathlib import Path

from kernreg.model.caveats import Caveats
from kernreg.model.measurement import EXIT_STATUS, Case, Checked
from kernreg.model.revision import Revision
from kernreg.model.timeline import Point, Timeline
from kernreg.text import counted, some
from kernreg.verdict.acknowledgements import Acknowledged, Acknowledgement
from kernreg.verdict.changes import Change
from kernreg.verdict.findings import findings_in, suspects_in

_MOST_NAMES, _MOST_WORKLOADS, _MOST_SHAPES = 6, 4, 2


def shape_in(timeline: Timeline, case: Case) -> Case:
    return Case(timeline.subject_of(case), case.params, standalone=True)


def covered(timeline: Timeline, cases: Iterable[Case]) -> str:
    """Return, for example, "48 shapes of awq.Cuda, awq.Triton", or "" if all are retired."""
    shapes = dict.fromkeys(shape_in(timeline, c) for c in cases if is_measurement(timeline, c))
    names = some(dict.fromkeys(shape.workload for shape in shapes), _MOST_NAMES)
    return names and f"{counted(len(shapes), 'shape')} of {names}"


def unchecked(timeline: Timeline, points: Iterable[tuple[Case, Point]]) -> str:
    """Return a sentence on the values whose outputs were not checked, if there are any."""
    valued = [
        (case, point) for case, point in points if point.samples and is_measurement(timeline, case)
    ]
    cases = [case for case, point in valued if point.checked is Checked.NO]
    if cases and len(cases) == len(valued):
        return "Every output is unchecked."
    return f"Outputs are unchecked in {covered(timeline, cases)}." if cases else ""


def is_measurement(timeline: Timeline, case: Case) -> bool:
    """Return False for a retired case, and for a script's exit status, which measures nothing."""
    return not timeline.is_retired(case) and (timeline.plain or case.metric != EXIT_STATUS)


def unclaimed(
    timelines: Iterable[Timeline],
    acknowledgements: Sequence[Acknowledgement],
    revision: Revision | None = None,
) -> Caveats:
    """Note the results that no workload claims, and what is open in them at this revision."""
    caveats = Caveats()
    for timeline in (own for own in timelines if own.unclaimed and own.tracks):
        count, ends = sum(map(len, timeline.tracks.values())), timeline.revisions
        span = " to ".join(dict.fromkeys((ends[0].label, ends[-1].label)))
        findings = findings_in([timeline], acknowledgements)
        findings = [found for found in findings if not revision or found.concerns([revision])]
        states = some(
            dict.fromkeys(f"{f.lead.verdict} from {f.lead.after.label}" for f in findings)
        )
        caveats.notes.append(
            f"No workload claims {counted(count, 'result')} on {span} of {timeline}"
            f"{states and f', which are {states}'}. They are kept. To claim them, put "
            "that version back, and if a name has changed, list that workload in `former_names`."
        )
        caveats.pending += [
            f"{found.lead.case.workload} was {found.lead.verdict} from {found.lead.after.label} on "
            f"{timeline.series}, and its new version has not measured that. Run it, or "
            "acknowledge the finding."
            for found in findings
            if any(change.case in timeline.awaited for change in found.changes)
        ]
    return caveats


def unmatched(
    file: Path,
    entries: Sequence[Acknowledgement],
    timelines: Iterable[Timeline],
    of_commits: bool | None,
) -> Iterator[str]:
    """Name the entries that match nothing. `of_commits` picks those for commits or releases."""
    used = {entry for timeline in timelines for entry in Acknowledged(timeline, entries).used}
    for entry in entries:
        if entry not in used and of_commits in (None, entry.is_commit):
            place = f"of up to {entry.up_to:g}× after" if entry.up_to else "at"
            yield f"{file}: no finding {place} {entry.version} matches {entry.bench.text}"


def not_accepted(
    entries: Sequence[Acknowledgement], timeline: Timeline, changes: Sequence[Change]
) -> Iterator[str]:
    """Name the entries with a limit that are about a slowdown, and do not cover it."""
    slower = [change.case for change in changes if change.is_slowdown and not change.note]
    for entry in entries:
        if entry.up_to and any(entry.is_about(case, timeline.machine) for case in slower):
            yield (
                f"acknowledged.toml accepts one slowdown of {entry.bench.text}, of up to "
                f"{entry.up_to:g}×, after {entry.version}. This one is larger, or has another base."
            )


def awaiting(timeline: Timeline, entries: Sequence[Acknowledgement]) -> Iterator[str]:
    """Count the cases that wait for a confirmation. Only the largest of them are findings."""
    if timeline.series and not timeline.unclaimed and (suspects := suspects_in(timeline, entries)):
        count = counted(len(suspects), "changed or unsure case")
        command = f"kernreg confirm {timeline.project}"
        yield f"Not confirmed in {timeline}: {count}. On that machine, run `{command}`."


def retired(timeline: Timeline, cases: Iterable[Case]) -> str:
    """Name the shapes whose metrics are all retired, and not just their first call."""
    dropped: set[Case] = set()
    kept: set[Case] = set()
    for case in cases:
        (dropped if timeline.is_retired(case) else kept).add(shape_in(timeline, case))
    names = some(map(str, sorted(dropped - kept)), _MOST_NAMES)
    return names and f"Retired in {timeline}, because no workload lists them now: {names}."


def shape_of(case: Case) -> Case:
    return Case(case.workload, case.params)


def listed_shapes(timeline: Timeline, wanted: Callable[[Case], bool]) -> Iterator[Case]:
    for benchmark, definition in timeline.definitions.items():
        cases = (Case(benchmark, params, definition.standalone) for params in definition.shapes)
        yield from (shape_in(timeline, c) for c in cases if wanted(c))


def unmeasured(timeline: Timeline, cases: Iterable[Case], wanted: Callable[[Case], bool]) -> str:
    """Name the listed shapes that none of these cases has. A workload with none goes by name."""
    have = {shape_in(timeline, case) for case in cases}
    begun = {shape.benchmark for shape in have}
    lacking: dict[str, dict[Case, None]] = defaultdict(dict)
    for shape in listed_shapes(timeline, wanted):
        if shape not in have:
            lacking[shape.benchmark][shape] = None

    def named(workload: str, shapes: Collection[Case]) -> str:
        if workload not in begun:
            return workload
        many = f"{len(shapes)} shapes of {workload}"
        return many if len(shapes) > _MOST_SHAPES else ", ".join(map(str, shapes))

    return some(starmap(named, lacking.items()), _MOST_WORKLOADS)
