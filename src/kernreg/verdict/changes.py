"""A verdict on one case between two revisions."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum

from kernreg.errors import Fault
from kernreg.model.blame import Blame
from kernreg.model.measurement import Case, Disturbance, Outcome
from kernreg.model.revision import Revision
from kernreg.model.timeline import Point


class Verdict(StrEnum):
    """The gravest first."""

    WRONG = "wrong"
    FAILED = "failed"
    LOST = "lost"
    WORSE = "worse"
    UNSURE = "unsure"
    BETTER = "better"
    SAME = "same"

    @property
    def bad(self) -> bool:
        return self in (Verdict.WRONG, Verdict.FAILED, Verdict.LOST, Verdict.WORSE)


OF_OUTCOME = {
    Outcome.WRONG: Verdict.WRONG,
    Outcome.FAILED: Verdict.FAILED,
    Outcome.SKIPPED: Verdict.LOST,
}
UNPROVEN = "Move [baseline] to a version that it can be checked against, and run it with --force."


@dataclass(frozen=True)
class Shift:
    """From one value to another."""

    before: float
    after: float
    size: float
    """Above zero if worse. As a difference of logarithms, it has a meaning even with no ratio."""
    half_width: float
    """Half the width of the interval around `size`."""
    control: float = 0.0
    """If set, both values are as they would be on a host whose control takes these seconds."""

    @property
    def rose(self) -> bool:
        return self.after > self.before

    @property
    def ratio(self) -> float | None:
        ratio = self.after / self.before if self.before > 0 <= self.after else math.inf
        return ratio if math.isfinite(ratio) else None

    @property
    def interval(self) -> tuple[float, float] | None:
        if not self.ratio:
            return None
        factor = math.exp(min(self.half_width, 10))
        return self.ratio / factor, self.ratio * factor


@dataclass(frozen=True)
class Change:
    case: Case
    verdict: Verdict
    then: Point | None
    """None if the case has been so from its first result on."""
    now: Point
    shift: Shift | None = None
    over_budget: tuple[float, float] | None = None
    """Its value and the limit."""
    fixed_in: Revision | None = None
    restores: bool = False
    """It is no more than the fix of an earlier change."""
    standing: bool = False
    """It was already wrong, failed or over its budget before."""
    remedy: str = ""
    """What would settle it, if it is unsure."""
    note: str = ""
    """Of its acknowledgement."""
    fault: Fault = Fault.LIBRARY
    """Of a failure."""
    retired: bool = False
    """No workload has its case any longer, so nothing can fix it."""
    blame: Blame | None = None
    alone: float | None = None
    """Of a step whose levels hold smaller moves of the code too: its ratio without those."""

    @property
    def before(self) -> Revision | None:
        return self.then.revision if self.then else None

    @property
    def after(self) -> Revision:
        return self.now.revision

    @property
    def open(self) -> bool:
        return self.verdict.bad and not (self.fixed_in or self.retired)

    @property
    def size(self) -> float:
        return abs(self.shift.size) if self.shift else 0.0


def fault_of(case: Case, point: Point, sound: Point | None) -> Fault:
    """A workload whose very code ran on `sound` has met a change in the library."""
    if point.fault is not Fault.WORKLOAD or not sound:
        return point.fault
    then, now = (each.details()[case].conditions.workloads for each in (sound, point))
    return Fault.LIBRARY if then and then == now else Fault.WORKLOAD


def doubted(change: Change, slower: Point, shared: frozenset[Disturbance]) -> Change:
    """Unsure, if the slower side had a disturbance that the other did not share."""
    if causes := sorted(slower.doubts - shared):
        by = " and ".join(causes)
        remedy = f"{slower.revision.label} was disturbed by {by}. Measure it again."
        return replace(change, verdict=Verdict.UNSURE, remedy=remedy)
    return change
