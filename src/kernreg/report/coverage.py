"""What a report covers, and what it leaves out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

from kernreg.model.caveats import Caveats
from kernreg.model.measurement import EXIT_STATUS, Case, Checked, Outcome
from kernreg.model.revision import Revision
from kernreg.model.timeline import Point, Timeline
from kernreg.text import counted, some
from kernreg.verdict.acknowledgements import Acknowledged, Acknowledgement
from kernreg.verdict.findings import findings_in, suspects_in

_MOST_NAMES, _MOST_WORKLOADS, _MOST_SHAPES = 6, 4, 2


class Extent(NamedTuple):
    """How far the history of each shape reaches, in any series of one GPU."""

    ends: dict[Case, Revision]
    """For each shape that has run, the newest version on which all of its times have results."""
    behind: list[Case]
    """The shapes that end before the newest version."""
    compared: set[Case]
    """The shapes whose value in the newest version is held against an earlier one."""
    has_pairs: bool
    """Some case has a value in two versions."""

    @classmethod
    def of(cls, timelines: Iterable[Timeline], revisions: Sequence[Revision]) -> "Extent":
        places = {revision: at for at, revision in enumerate(revisions)}
        reach: dict[Case, dict[Case, int]] = defaultdict(dict)
        pairs = set()
        for timeline in timelines:
            for case, track in timeline.tracks.items():
                shape, values = shape_in(timeline, case), [p for p in track if p.samples]
                if any(point.outcome is not Outcome.SKIPPED for point in track):
                    reach[shape][case] = max(reach[shape].get(case, 0), places[track[-1].revision])
                pairs |= {(shape, values[-1].revision)} if values[1:] else set()
        ends = {
            shape: revisions[min([at for c, at in own.items() if c.is_call_time] or own.values())]
            for shape, own in reach.items()
        }
        behind = [shape for shape, end in ends.items() if end != revisions[-1]]
        compared = {shape for shape, end in pairs if end == ends[shape] == revisions[-1]}
        return cls(ends, behind, compared, bool(pairs))

    @property
    def behind_in_words(self) -> str:
        groups = Counter((shape.benchmark, self.ends[shape].label) for shape in self.behind)
        return some(
            f"{counted(count, 'shape')} of {workload} (last on {end})"
            for (workload, end), count in groups.items()
        )


def shape_in(timeline: Timeline, case: Case) -> Case:
    return Case(timeline.subject_of(case), case.params, standalone=True)


def covered(timeline: Timeline, cases: Iterable[Case], title: Callable[[str], str] = str) -> str:
    """Return, for example, "48 shapes of awq.Cuda, awq.Triton", or "" if all are retired."""
    shapes = {(timeline.subject_of(c), c.params): None for c in cases if counts(timeline, c)}
    names = dict.fromkeys(name for name, _ in shapes)
    titles = some(map(title, names), _MOST_NAMES)
    return titles and f"{counted(len(shapes), 'shape')} of {titles}"


def unchecked(
    timeline: Timeline, points: Iterable[tuple[Case, Point]], title: Callable[[str], str] = str
) -> str:
    """Return a sentence on the values whose outputs were not checked, if there are any."""
    valued = [(case, point) for case, point in points if point.samples and counts(timeline, case)]
    cases = [case for case, point in valued if point.checked is Checked.NO]
    if cases and len(cases) == len(valued):
        return "Every output is unchecked."
    return f"Outputs are unchecked in {covered(timeline, cases, title)}." if cases else ""


def newest_values(timeline: Timeline) -> Iterator[tuple[Case, Point]]:
    for case, track in timeline.tracks.items():
        yield from [(case, point) for point in track if point.samples][-1:]


def counts(timeline: Timeline, case: Case) -> bool:
    """Return False for a retired case, and for a script's exit status, which measures nothing."""
    return not timeline.is_retired(case) and (timeline.plain or case.metric != EXIT_STATUS)


def with_values(timeline: Timeline) -> list[Case]:
    return [case for case, track in timeline.tracks.items() if any(p.samples for p in track)]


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
            yield f"{file}: no finding at {entry.after} matches {entry.bench.text}"


def awaiting(timeline: Timeline, entries: Sequence[Acknowledgement]) -> Iterator[str]:
    """Count the cases that wait for a confirmation. Only the largest of them are findings."""
    if timeline.series and not timeline.unclaimed and (suspects := suspects_in(timeline, entries)):
        count = counted(len(suspects), "changed or unsure case")
        command = f"kernreg confirm {timeline.project}"
        yield f"Not confirmed in {timeline}: {count}. On that machine, run `{command}`."


def retired(timeline: Timeline, cases: Iterable[Case]) -> str:
    """Name the shapes whose metrics are all retired. A first call alone may move to another."""
    dropped: set[Case] = set()
    kept: set[Case] = set()
    for case in cases:
        (dropped if timeline.is_retired(case) else kept).add(shape_of(case))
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
