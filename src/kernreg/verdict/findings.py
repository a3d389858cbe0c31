"""Changes that moved together, as one finding each."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from kernreg.model.measurement import Metric
from kernreg.model.revision import Revision
from kernreg.model.specs import Workloads
from kernreg.model.timeline import Timeline
from kernreg.verdict.acknowledgements import Acknowledgement, acknowledged
from kernreg.verdict.changes import Change, Verdict
from kernreg.verdict.regressions import changes_in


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
        still_open = (self.fails or self.set_aside) and earlier
        return lead.after.name in names or went in names or still_open


def findings_in(
    timelines: Iterable[Timeline],
    workloads: Workloads,
    acknowledgements: Sequence[Acknowledgement],
) -> list[Finding]:
    """Of results that no workload claims, only those that were open."""
    return worst_first(
        finding
        for timeline in timelines
        for finding in group(timeline, changes_in(timeline, workloads), acknowledgements)
        if finding.set_aside or not timeline.unclaimed
    )


def group(
    timeline: Timeline, changes: Iterable[Change], acknowledgements: Sequence[Acknowledgement]
) -> list[Finding]:
    groups: dict[object, list[Change]] = defaultdict(list)
    for change in acknowledged(changes, timeline.machine, acknowledgements):
        if timeline.retires(change.case):
            change = replace(change, retired=True)
        state = (bool(change.fixed_in), change.retired, change.note, change.restores)
        kind = (change.verdict, change.fault, bool(change.over_budget))
        groups[change.after, kind, state, _kin(timeline, change)].append(change)
    return [Finding(timeline, _most_telling_first(each)) for each in groups.values()]


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    def rank(finding: Finding) -> tuple[bool, bool, int, float]:
        lead = finding.lead
        return not finding.fails, not lead.open, list(Verdict).index(lead.verdict), -lead.size

    return sorted(findings, key=rank)


def _kin(timeline: Timeline, change: Change) -> str:
    """What the changes of one finding have in common."""
    if change.verdict in (Verdict.FAILED, Verdict.LOST):
        return change.now.reason
    if change.verdict is Verdict.UNSURE and change.shift and change.size < change.shift.half_width:
        return ""  # most likely noise, so no workload is singled out
    return timeline.subject_of(change.case)


def _most_telling_first(changes: Sequence[Change]) -> list[Change]:
    """Device time, wall time, then the rest. A metric that moved half as far as another is last."""
    sizes: dict[str, float] = defaultdict(float)
    for change in changes:
        sizes[change.case.metric] = max(sizes[change.case.metric], change.size)

    def rank(change: Change) -> tuple[bool, bool, bool, float]:
        case = change.case
        slight = 2 * sizes[case.metric] < max(sizes.values())
        return slight, case.metric != Metric.GPU_TIME, not case.is_wall_time, -change.size

    return sorted(changes, key=rank)
