"""How a library stands at its newest measured version."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kernreg.errors import Fault
from kernreg.model.measurement import Case, Outcome
from kernreg.model.timeline import Timeline
from kernreg.report import coverage
from kernreg.report.changes import in_words
from kernreg.report.sentences import Sentences
from kernreg.report.stacks import at_both_ends, stack_line
from kernreg.site.project import Project, workload_of
from kernreg.text import counted, shortened
from kernreg.verdict.changes import Verdict
from kernreg.verdict.findings import Finding


@dataclass(frozen=True)
class State:
    timeline: Timeline
    tone: str
    words: str
    caveats: list[str]
    """The first says what it covers."""

    @classmethod
    def of(cls, project: Project, timeline: Timeline, workload: str | None = None) -> "State":
        """Of one series; by default of all its workloads."""
        own = timeline.only(lambda case: workload in (None, workload_of(case)))
        findings = [
            finding
            for finding in project.findings
            if finding.timeline is timeline
            if any(change.case in own.tracks for change in finding.changes)
        ]
        caveats = list(_caveats(project, own, whole=workload is None))
        failing = [finding for finding in findings if finding.fails]
        tone: str
        if regressions := [each for each in failing if each.lead.fault is Fault.LIBRARY]:
            tone, words = _worst(project, regressions)
        elif project.caveats.doubts:
            tone, words = Verdict.UNSURE, "Not known, for some results cannot be read"
        elif project.caveats.pending:
            tone, words = Verdict.UNSURE, "Not known, for a changed workload had an open regression"
        elif failing:
            tone, words = Verdict.UNSURE, _because("Not known", failing[0].lead.now.reason)
        else:
            tone, words = _standing(own.only(lambda case: not own.retires(case)), findings)
        return cls(timeline, tone, words, caveats)

    @property
    def troubled(self) -> bool:
        return self.tone in list(Verdict) and self.tone != Verdict.SAME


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


def _worst(project: Project, failing: Sequence[Finding]) -> tuple[str, str]:
    """Steps add up, and a later one may undo part of an earlier, so it says what is left."""
    first, count = failing[0], counted(len(failing), "open regression")
    timeline, verdict = first.timeline, first.lead.verdict
    left = [
        (shift, change)
        for finding in failing
        for change in finding.changes
        if change.case.benchmark == finding.lead.case.benchmark
        if (shift := project.still(timeline, change))
    ]
    if not first.lead.shift:
        return verdict, f"{count}: {Sentences(first).predicate}"
    shift, change = max(left, key=lambda pair: pair[0].size)
    words = "up to " * bool(left[1:] and shift.ratio) + in_words(timeline, change.case, shift)
    return verdict, f"{count}: {words} than {change.before and change.before.label}"


def _standing(timeline: Timeline, findings: Sequence[Finding]) -> tuple[str, str]:
    """Of one with no failing finding."""
    if not timeline.tracks:
        return Outcome.SKIPPED, "Only retired shapes are measured"
    if known := sum(finding.lead.open for finding in findings):
        return "acknowledged", counted(known, "acknowledged regression")
    if doubts := sum(finding.lead.verdict is Verdict.UNSURE for finding in findings):
        return Verdict.UNSURE, f"{counted(doubts, 'change')} in doubt"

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
        if not timeline.retires(case)
    }


def _caveats(project: Project, timeline: Timeline, *, whole: bool) -> Iterator[str]:
    newest, timed = timeline.revisions[-1], _timed(timeline)
    cases = coverage.with_values(timeline)
    if covered := coverage.covered(timeline, cases, project.title):
        ran = {p.revision for case in cases for p in timeline.tracks[case] if p.samples}
        among = counted(max(len(project.known), len(ran)), newest.kind)
        rest = f" Nothing else of {project.name} is measured." * whole
        yield f"Covers {covered}, on {len(ran)} of {among}.{rest}"
    elif whole:
        yield f"Nothing of {project.name} is measured."
    if whole and (stack := stack_line(at_both_ends(timeline))):
        yield stack
    if not timeline.plain:
        own = {case.workload for case in timeline.tracks}
        names = coverage.unmeasured(timeline, timeline.tracks, lambda c: whole or c.workload in own)
        if names:
            yield f"Never measured: {names}"
    if dropped := {(c.workload, c.params) for c in timeline.tracks if timeline.retires(c)}:
        yield f"Retired: results of {counted(len(dropped), 'shape')}"
    if any(timed.values()) and (behind := list(timed.values()).count(False)):
        yield f"Not measured on {newest.label}: {behind} of {len(timed)} times"
    if whole and (later := project.later_than(newest)):
        yield f"Not measured: {counted(later, f'newer {newest.kind}')}"
    if whole and project.catalog.broken:
        yield "No budget was checked, for the workloads did not import"


def _because(words: str, reason: str) -> str:
    return f"{words}: {shortened(reason, 160)}" if reason else words
