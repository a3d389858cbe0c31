"""How a library stands at its newest measured version."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from textwrap import shorten

from kernreg.records import Outcome
from kernreg.results.timeline import Timeline
from kernreg.site.headlines import counted, extent
from kernreg.site.project import Project, workload_of
from kernreg.text import printable
from kernreg.verdict.changes import Verdict
from kernreg.verdict.findings import Finding


@dataclass(frozen=True)
class State:
    timeline: Timeline
    tone: str
    words: str
    caveats: list[str]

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
        return cls(timeline, *_standing(own, findings), list(_caveats(project, own)))

    @property
    def bad(self) -> bool:
        return self.tone in list(Verdict) and Verdict(self.tone).bad


def states_of(project: Project) -> list[State]:
    """Less any series that only repeats one sound version of a longer one on its machine."""
    states: list[State] = []
    for timeline in project.series:
        state, names = State.of(project, timeline), [each.name for each in timeline.revisions]
        repeats = len(names) == 1 and any(
            each.timeline.machine == timeline.machine and each.timeline.revisions[-1].name in names
            for each in states
        )
        if state.bad or not repeats:
            states.append(state)
    return states


def _standing(timeline: Timeline, findings: Sequence[Finding]) -> tuple[str, str]:
    if failing := [finding for finding in findings if finding.fails]:
        worst = "; the worst:" if failing[1:] else ":"
        count = counted(len(failing), "open regression")
        return failing[0].lead.verdict, f"{count}{worst} {extent(failing[0])}"

    # A case that has always failed is no finding.
    told = {change.case for finding in findings for change in finding.changes}
    last = [track[-1] for case, track in timeline.tracks.items() if case not in told]
    if failed := [point for point in last if point.outcome is Outcome.FAILED]:
        return Verdict.FAILED, _because(f"{counted(len(failed), 'case')} failed", failed[0].reason)
    if known := sum(finding.lead.open for finding in findings):
        return "acknowledged", counted(known, "acknowledged regression")
    if doubts := sum(finding.lead.verdict is Verdict.UNSURE for finding in findings):
        return Verdict.UNSURE, f"{counted(doubts, 'change')} in doubt"

    values = max(sum(bool(point.samples) for point in track) for track in timeline.tracks.values())
    if not values:
        return Outcome.SKIPPED, _because("Not run", last[0].reason if last else "")
    if values == 1:
        return Outcome.SKIPPED, "One version is measured, so there is nothing to compare"
    return Verdict.SAME, "No open regression"


def _caveats(project: Project, timeline: Timeline) -> Iterator[str]:
    newest = timeline.revisions[-1]
    tracks = timeline.tracks.items()
    ran = [(case, track) for case, track in tracks if any(point.samples for point in track)]
    behind = {workload_of(case) for case, _ in ran}
    behind -= {workload_of(case) for case, track in ran if track[-1].revision is newest}
    if behind:
        yield f"Not measured on {newest}: {counted(len(behind), 'workload')}"
    if later := project.later_than(newest):
        kind = "commit" if newest.is_commit else "release"
        yield f"Not measured: {counted(later, f'newer {kind}')}"


def _because(words: str, reason: str) -> str:
    return f"{words}: {shorten(printable(reason), 160, placeholder=' …')}" if reason else words
