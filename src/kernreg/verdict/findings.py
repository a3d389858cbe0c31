"""Changes that moved together, as one finding each."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kernreg.model.measurement import STEP_TIME, Metric
from kernreg.model.revision import Revision
from kernreg.model.timeline import Timeline
from kernreg.verdict.acknowledgements import Acknowledged, Acknowledgement
from kernreg.verdict.changes import Change, Verdict
from kernreg.verdict.judge import Judge
from kernreg.verdict.traces import slower_in_history


@dataclass(frozen=True)
class Finding:
    timeline: Timeline
    changes: Sequence[Change]
    """The one that tells most comes first: the largest in device time, unless that is slight."""

    @property
    def lead(self) -> Change:
        return self.changes[0]

    @property
    def fails(self) -> bool:
        return self.lead.open and not self.lead.note

    @property
    def in_doubt(self) -> bool:
        """It would fail if it were sure, and it is large or cannot be told at all."""
        lead = self.lead
        return lead.in_doubt and not (lead.note or lead.retired)

    @property
    def set_aside(self) -> bool:
        """It would fail, if its cases were not retired."""
        lead = self.lead
        return lead.retired and lead.verdict.bad and not (lead.fixed_in or lead.note)

    def concerns(self, revisions: Sequence[Revision]) -> bool:
        """It came or went with one of these, or is still open at the last of them."""
        lead, names = self.lead, [each.name for each in revisions]
        order = [revision.name for revision in self.timeline.revisions]
        earlier = names[-1] not in order[: order.index(lead.after.name)]
        went = lead.fixed_in and lead.fixed_in.name
        still_open = (self.fails or self.in_doubt or self.set_aside) and earlier
        return lead.after.name in names or went in names or still_open


def findings_in(
    timelines: Iterable[Timeline], acknowledgements: Sequence[Acknowledgement]
) -> list[Finding]:
    """Return every change in these histories. Unclaimed results give only what was open."""
    findings = []
    for timeline in timelines:
        acknowledged = Acknowledged(timeline, acknowledgements)
        changes = (c for case in timeline.tracks for c in acknowledged.history(case).changes)
        findings += group(timeline, map(acknowledged.noted, changes))
    return worst_first(f for f in findings if f.set_aside or not f.timeline.unclaimed)


def suspects_in(timeline: Timeline, acknowledgements: Sequence[Acknowledgement]) -> list[Change]:
    """Return the verdicts of a history that wait for a confirmation."""
    acknowledged = Acknowledged(timeline, acknowledgements)
    cases = (case for case in timeline.tracks if not timeline.is_retired(case))
    suspects = [change for case in cases for change in acknowledged.history(case).suspects]
    suspects += (k.change for k in slower_in_history(timeline) if not k.shift.confirmed)
    return list({(c.case, c.before, c.after): c for c in suspects}.values())


def verdicts_between(timeline: Timeline, base: Revision, head: Revision) -> list[Change]:
    """Return a verdict on each case of `head` of which there is anything to say."""
    then = timeline.points_at(base)
    judged = (Judge(timeline, c)(then.get(c), now) for c, now in timeline.points_at(head).items())
    return list(filter(None, judged))


def group(timeline: Timeline, changes: Iterable[Change]) -> list[Finding]:
    groups: dict[object, list[Change]] = defaultdict(list)
    for change in changes:
        state = (bool(change.fixed_in), change.retired, change.note, change.restores)
        kind = (change.verdict, change.fault, bool(change.over_budget), change.standing)
        groups[change.after, kind, state, change.gradual, _kin(timeline, change)].append(change)
    return [Finding(timeline, _most_telling_first(changes)) for changes in groups.values()]


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    def rank(finding: Finding) -> tuple[bool, bool, bool, int, float]:
        lead, order = finding.lead, list(Verdict).index(finding.lead.verdict)
        return not finding.fails, not finding.in_doubt, not lead.open, order, -lead.size

    return sorted(findings, key=rank)


def _kin(timeline: Timeline, change: Change) -> str:
    """Return what the changes of one finding have in common."""
    if change.incomparable:
        return change.remedy
    if change.verdict in (Verdict.FAILED, Verdict.LOST):
        return change.now.reason
    if change.verdict is Verdict.UNSURE and change.shift and not change.in_doubt:
        return ""  # most likely noise, so no workload is singled out
    return timeline.subject_of(change.case)


def _most_telling_first(changes: Sequence[Change]) -> list[Change]:
    """Put a step's time first, and then device time, wall time and the rest.

    A metric that moved half as far as another is last.
    """
    sizes: dict[str, float] = defaultdict(float)
    for change in changes:
        sizes[change.case.metric] = max(sizes[change.case.metric], change.size)

    def rank(change: Change) -> tuple[object, ...]:
        case = change.case
        slight = 2 * sizes[case.metric] < max(sizes.values())
        kinds = case.metric != Metric.GPU_TIME, not case.is_wall_time
        return case.metric != STEP_TIME, slight, kinds, -change.size

    return sorted(changes, key=rank)
