"""Changes that moved together, as one finding each, ranked by their cost to the user."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

from kernreg.model.measurement import STEP_TIME, Case, Metric
from kernreg.model.revision import Revision
from kernreg.model.timeline import Timeline
from kernreg.verdict.acknowledgements import Acknowledged, Acknowledgement
from kernreg.verdict.causes import Cause, Place, cause_of
from kernreg.verdict.changes import Change, Standing, Verdict
from kernreg.verdict.cost import Cost
from kernreg.verdict.judge import Judge
from kernreg.verdict.traces import slower_in_history

_judge_of = lru_cache(1 << 13)(Judge)  # The site judges each case between many pairs of versions.


@dataclass(frozen=True)
class Finding:
    timeline: Timeline
    changes: Sequence[Change]
    """The costliest change comes first, and leads the finding."""

    @property
    def lead(self) -> Change:
        return self.changes[0]

    @property
    def standing(self) -> Standing:
        return self.lead.standing

    @property
    def fails(self) -> bool:
        """Whether it is open and not acknowledged, by anyone's fault."""
        return self.lead.open and not self.lead.note

    @property
    def in_doubt(self) -> bool:
        return self.standing is Standing.DOUBTFUL

    @property
    def set_aside(self) -> bool:
        """Whether it would fail if its cases were not retired."""
        lead = self.lead
        return lead.retired and lead.verdict.bad and not (lead.fixed_in or lead.note)

    @cached_property
    def cost(self) -> Cost:
        return Cost.of(self.timeline, self.lead)

    @cached_property
    def on_host(self) -> Change | None:
        """The costliest of its changes on the host."""
        return next((c for c in self.changes if Cost.of(self.timeline, c) is Cost.HOST), None)

    @cached_property
    def rank(self) -> tuple[float, ...]:
        """The sort key, which holds across libraries."""
        verdict = list(Verdict).index(self.lead.verdict)
        return (
            list(Standing).index(self.standing),
            self.cost,
            verdict,
            -_amount(self.cost, self.lead),
        )

    def cause_of(self, change: Change) -> Cause:
        """Return the cause of one of its changes. They are all in the same places."""
        cause = cause_of(change)
        return replace(cause, places=self._places) if cause.places else cause

    @cached_property
    def _places(self) -> tuple[Place, ...]:
        places = *cause_of(self.lead).places, *([Place.HOST] if self.on_host else [])
        return tuple(dict.fromkeys(places))

    def narrowed(self, wanted: Callable[[Case], object]) -> "Finding | None":
        changes = [change for change in self.changes if wanted(change.case)]
        return Finding(self.timeline, changes) if changes else None

    def concerns(self, revisions: Sequence[Revision]) -> bool:
        """Return True if it came or went with one of these, or is open at the last of them."""
        lead, names = self.lead, [revision.name for revision in revisions]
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
    points = timeline.points_at(head).items()
    judged = (_judge_of(timeline, case)(then.get(case), now) for case, now in points)
    return list(filter(None, judged))


def group(timeline: Timeline, changes: Iterable[Change]) -> list[Finding]:
    groups: dict[object, list[Change]] = defaultdict(list)
    for change in changes:
        state = change.standing, change.retired, change.note, change.restores, change.gradual
        kind = change.verdict, change.fault, bool(change.over_budget), change.preexisting
        groups[change.after, kind, state, _kin(timeline, change)].append(change)
    order = partial(_order_within_finding, timeline)
    return [Finding(timeline, sorted(changes, key=order)) for changes in groups.values()]


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.rank)


def _kin(timeline: Timeline, change: Change) -> str:
    """Return what the changes of one finding have in common."""
    if change.incomparable:
        return change.remedy
    if change.verdict in (Verdict.FAILED, Verdict.LOST):
        return change.now.reason
    if change.verdict is Verdict.UNSURE and change.shift and not change.in_doubt:
        return ""  # It is most likely noise, so no workload is singled out.
    return timeline.subject_of(change.case)


def _order_within_finding(timeline: Timeline, change: Change) -> tuple[float, ...]:
    """Among equal costs, a step's time leads, and then device time and wall time."""
    case, cost = change.case, Cost.of(timeline, change)
    metric = case.metric != STEP_TIME, case.metric != Metric.GPU_TIME, not case.is_wall_time
    size = abs(change.shift.gain) if change.shift and cost is Cost.HOST else change.size
    return cost, *metric, -size


def _amount(cost: Cost, change: Change) -> float:
    """Return what is left of the change. Host time counts in seconds, and not as a ratio."""
    if not (shift := change.remaining):
        return 0
    return abs(shift.gain if cost is Cost.HOST else shift.size)
