"""How a library stands at its newest measured version."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kernreg.errors import Fault
from kernreg.model.measurement import Case, Outcome
from kernreg.model.timeline import Timeline
from kernreg.report import coverage
from kernreg.report.answers import advice, gravest_first
from kernreg.report.changes import in_words
from kernreg.report.sentences import Sentences
from kernreg.report.stacks import at_both_ends, setting
from kernreg.site.project import Project, workload_of
from kernreg.text import counted, shortened
from kernreg.verdict.changes import Verdict
from kernreg.verdict.cost import Severity
from kernreg.verdict.findings import Finding

_NOUNS = {
    Verdict.WRONG: "wrong output",
    Verdict.FAILED: "failure",
    Verdict.LOST: "lost case",
    Verdict.WORSE: "regression",
}


class Badge(NamedTuple):
    tone: str
    words: str


@dataclass(frozen=True)
class State:
    timeline: Timeline
    badges: list[Badge]
    """One for each kind of thing that is amiss, the gravest first."""
    advice: list[str]
    extent: str
    caveats: list[str]
    """What it covers, and how that was measured."""
    gaps: list[str]
    """What it does not cover."""

    @classmethod
    def of(cls, project: Project, timeline: Timeline, workload: str | None = None) -> "State":
        """Of one series; by default of all its workloads."""
        own, whole = timeline.only(lambda c: workload in (None, workload_of(c))), workload is None
        findings = project.findings_of(timeline)
        findings = [f for f in findings if any(c.case in own.tracks for c in f.changes)]
        present = own.only(lambda case: not own.is_retired(case))
        badges = list(_amiss(project, findings)) or [Badge(*_standing(present))]
        lines = list(advice(timeline, findings, project.title)) if whole else []
        caveats, gaps = (list(each(project, own, whole=whole)) for each in (_caveats, _gaps))
        return cls(timeline, badges, lines, _extent(project, own), caveats, gaps)

    @property
    def troubled(self) -> bool:
        return self.badges[0].tone not in (Outcome.SKIPPED, Verdict.SAME)


def states_of(project: Project) -> list[State]:
    """Less any series that only repeats one sound version of a longer one on its machine."""
    states: list[State] = []
    for timeline in project.series:
        state, names = State.of(project, timeline), [each.name for each in timeline.revisions]
        repeats = len(names) == 1 and any(
            each.timeline.machine == timeline.machine and each.timeline.revisions[-1].name in names
            for each in states
        )
        if state.troubled or not repeats:
            states.append(state)
    return states


def _amiss(project: Project, findings: Sequence[Finding]) -> Iterator[Badge]:
    failing = [each for each in findings if each.fails]
    for verdict, noun in _NOUNS.items():
        own = [f for f in failing if (f.lead.verdict, f.lead.fault) == (verdict, Fault.LIBRARY)]
        if own:
            yield _worst(project, gravest_first(own), noun)
    if doubts := gravest_first([finding for finding in findings if finding.in_doubt]):
        yield Badge(Verdict.UNSURE, f"Not ruled out: {Sentences(doubts[0]).what(project.title)}")
    if project.caveats.errors:
        yield Badge(Verdict.UNSURE, "Not known, for some results cannot be read")
    if project.caveats.pending:
        yield Badge(Verdict.UNSURE, "Not known, for a changed workload had an open regression")
    for each in [each for each in failing if each.lead.fault is not Fault.LIBRARY][:1]:
        yield Badge(Verdict.UNSURE, _because("Not known", each.lead.now.reason))
    known = Counter(each.lead.verdict for each in findings if each.lead.open and each.lead.note)
    for verdict, count in known.items():
        yield Badge("acknowledged", counted(count, f"acknowledged {_NOUNS[verdict]}"))


def _worst(project: Project, failing: Sequence[Finding], noun: str) -> Badge:
    """Steps add up, and a later one may undo part of an earlier, so it says what is left."""
    first, count = failing[0], counted(len(failing), f"open {noun}")
    timeline, verdict = first.timeline, first.lead.verdict
    if not first.lead.shift or first.lead.over_budget or not first.lead.latest:
        return Badge(verdict, f"{count}: {Sentences(first).what(project.title)}")
    left = [
        (Severity.of(timeline, change, shift), shift, change)
        for finding in failing
        for change in finding.changes
        if change.case.benchmark == finding.lead.case.benchmark
        if (shift := change.latest)
    ]
    severity, shift, change = max(left, key=lambda each: (each[0], each[1].size))
    words = "up to " * bool(left[1:] and shift.ratio) + in_words(timeline, change.case, shift)
    title, base = project.title(workload_of(change.case)), change.before and change.before.label
    return Badge(f"{verdict} {severity.name.lower()}", f"{count}: {title} {words} than {base}")


def _standing(timeline: Timeline) -> tuple[str, str]:
    """Of one with nothing amiss."""
    if not timeline.tracks:
        return Outcome.SKIPPED, "Only retired shapes are measured"

    values = max(sum(bool(point.samples) for point in track) for track in timeline.tracks.values())
    if not values:
        return Outcome.SKIPPED, _because("Not run", next(iter(timeline.tracks.values()))[-1].reason)
    if values == 1:
        return Outcome.SKIPPED, "One version is measured, so there is nothing to compare"
    if (timed := _timed(timeline)) and not any(timed.values()):
        newest = timeline.revisions[-1].label
        return Outcome.SKIPPED, f"Not timed on {newest}; no open regression before"
    return Verdict.SAME, "No open regression in what is measured"


def _timed(timeline: Timeline) -> dict[Case, bool]:
    """For each of the present shapes' times that ever had a value, whether the newest has tried."""
    return {
        case: track[-1].revision == timeline.revisions[-1]
        for case, track in timeline.tracks.items()
        if (timeline.plain or case.is_call_time) and any(point.samples for point in track)
        if not timeline.is_retired(case)
    }


def _extent(project: Project, timeline: Timeline) -> str:
    cases = [case for case in coverage.with_values(timeline) if not timeline.is_retired(case)]
    if not (ran := {p.revision for case in cases for p in timeline.tracks[case] if p.samples}):
        return f"Nothing on {project.label(timeline)}"
    among = counted(max(len(project.known), len(ran)), timeline.revisions[-1].kind)
    workloads = counted(len({*map(workload_of, cases)}), "workload")
    taken = [each.taken for each in timeline.details[timeline.revisions[-1]]().values()]
    date = f", {max(taken):%Y-%m-%d}" if taken else ""
    return f"{workloads} on {len(ran)} of {among}, on {project.label(timeline)}{date}"


def _caveats(project: Project, timeline: Timeline, *, whole: bool) -> Iterator[str]:
    newest = timeline.revisions[-1]
    cases = coverage.with_values(timeline)
    if covered := coverage.covered(timeline, cases, project.title):
        ran = {p.revision for case in cases for p in timeline.tracks[case] if p.samples}
        among = counted(max(len(project.known), len(ran)), newest.kind)
        rest = f" Nothing else of {project.name} is measured." * whole
        yield f"Covers {covered}, on {len(ran)} of {among}.{rest}"
    elif whole:
        yield f"Nothing of {project.name} is measured."
    if whole and (said := setting(timeline.series, at_both_ends(timeline))):
        yield " ".join(said)
    if not timeline.plain:
        own = {case.workload for case in timeline.tracks}
        names = coverage.unmeasured(timeline, timeline.tracks, lambda c: whole or c.workload in own)
        if names:
            yield f"Never measured: {names}"
    if dropped := {(c.workload, c.params) for c in timeline.tracks if timeline.is_retired(c)}:
        yield f"Retired: results of {counted(len(dropped), 'shape')}"


def _gaps(project: Project, timeline: Timeline, *, whole: bool) -> Iterator[str]:
    newest, timed = timeline.revisions[-1], _timed(timeline)
    if any(timed.values()) and (behind := list(timed.values()).count(False)):
        yield f"Not measured on {newest.label}: {behind} of {len(timed)} times"
    if outputs := coverage.unchecked(timeline, coverage.newest_values(timeline), project.title):
        yield outputs
    if whole and not timeline.of_tags and (later := project.later_than(newest)):
        yield f"Not measured: {counted(later, f'newer {newest.kind}')}"
    if whole and project.catalog.broken:
        yield "No budget was checked, for the workloads did not import"


def _because(words: str, reason: str) -> str:
    return f"{words}: {shortened(reason, 160)}" if reason else words
