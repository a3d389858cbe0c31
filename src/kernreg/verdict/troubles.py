"""What is left of each regression at each revision, and so which revisions to avoid."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from kernreg.errors import Fault
from kernreg.model.measurement import Case
from kernreg.model.revision import Revision
from kernreg.model.timeline import Timeline
from kernreg.verdict.changes import Change, Verdict
from kernreg.verdict.findings import Finding

_MARKED, _SEVERE = math.log(1.1), math.log(1.5)


class Gravity(IntEnum):
    SLIGHT = 0
    MARKED = 1
    SEVERE = 2

    @classmethod
    def of(cls, timeline: Timeline, change: Change, size: float | None = None) -> "Gravity":
        """By default at the change's own size. Only a call's time or a breakage is severe."""
        if not change.shift or change.over_budget:
            return cls.SEVERE
        size = change.size if size is None else size
        severe = size >= _SEVERE and (timeline.plain or change.case.is_call_time)
        return cls.SEVERE if severe else cls(size >= _MARKED)


@dataclass(frozen=True)
class Trouble:
    """A bad change, over the revisions for which the same part of it is left."""

    finding: Finding
    change: Change
    revisions: Sequence[Revision]
    size: float
    """From before the change, through all the steps since."""

    @property
    def gravity(self) -> Gravity:
        return Gravity.of(self.finding.timeline, self.change, self.size)


@dataclass(frozen=True)
class Avoided:
    """The measured revisions in which a finding is severe, and the nearest in which it is not."""

    finding: Finding
    revisions: Sequence[Revision]
    nearest: Sequence[Revision]
    left: float
    """The size of it in the last of those revisions."""


def troubles_in(findings: Iterable[Finding]) -> Iterator[Trouble]:
    """Of one history. A failure that is not the library's is none."""
    changes = [(finding, change) for finding in findings for change in finding.changes]
    steps: dict[Case, dict[Revision, float]] = defaultdict(dict)
    for _, change in changes:
        if change.shift and change.verdict is not Verdict.UNSURE:
            steps[change.case][change.after] = change.shift.size
    for finding, change in changes:
        if change.verdict.bad and change.fault is Fault.LIBRARY and not change.retired:
            tried = [point.revision for point in finding.timeline.tracks[change.case]]
            stop = tried.index(change.fixed_in) if change.fixed_in else None
            span = tried[tried.index(change.after) : stop]
            own = steps[change.case] if change.shift else {}
            sizes = itertools.accumulate(own.get(each, 0.0) for each in span)
            for size, run in itertools.groupby(zip(sizes, span, strict=True), lambda at: at[0]):
                yield Trouble(finding, change, [revision for _, revision in run], size)


def to_avoid(timeline: Timeline, findings: Sequence[Finding]) -> list[Avoided]:
    """The newest first. What is acknowledged, or was never otherwise, cannot be avoided."""
    severe: dict[object, list[Trouble]] = defaultdict(list)
    for each in troubles_in(findings):
        if each.gravity is Gravity.SEVERE and not (change := each.change).note:
            severe[timeline.subject_of(change.case), change.after, change.verdict].append(each)
    places = {revision: at for at, revision in enumerate(timeline.revisions)}
    avoided = []
    for own in severe.values():
        finding = max(own, key=lambda each: each.size).finding
        span = sorted({r for each in own for r in each.revisions}, key=places.__getitem__)
        left = max(each.size for each in own if each.revisions[-1] == span[-1])
        ran = [point.revision for point in timeline.tracks[finding.lead.case] if point.samples]
        earlier = [each for each in ran if places[each] < places[span[0]]]
        later = [each for each in ran if places[each] > places[span[-1]]]
        if nearest := earlier[-1:] + later[:1]:
            avoided.append(Avoided(finding, span, nearest, left))
    return sorted(avoided, key=lambda each: -places[each.revisions[-1]])


def newest_clear(timeline: Timeline, avoided: Sequence[Avoided]) -> Revision | None:
    """The newest that has none of these, and on which each of their cases was tried."""
    clear = set(timeline.revisions)
    for each in avoided:
        tried = {point.revision for point in timeline.tracks[each.finding.lead.case]}
        clear &= tried - {*each.revisions}
    return next((each for each in reversed(timeline.revisions) if each in clear), None)
