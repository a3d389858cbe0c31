"""A verdict on one case between two revisions."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from kernreg.errors import Fault
from kernreg.model.blame import Blame
from kernreg.model.measurement import STEP_TIME, Case, Outcome
from kernreg.model.revision import Revision
from kernreg.model.timeline import Point


class Verdict(StrEnum):
    """The verdicts, from the gravest to the least grave."""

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


class Standing(StrEnum):
    """What a verdict means for the user now, in the order in which findings are listed."""

    OPEN = "open"
    DOUBTFUL = "doubtful"
    """A large slowdown is neither shown nor ruled out, or the two sides are not comparable."""
    UNMEASURED = "unmeasured"
    """The case failed by the machine's or the workload's fault."""
    ACKNOWLEDGED = "acknowledged"
    RETIRED = "retired"
    FIXED = "fixed"
    BETTER = "better"
    UNSURE = "unsure"
    """The move is most likely noise."""
    SAME = "same"

    @property
    def words(self) -> str:
        names = {Standing.DOUBTFUL: "not ruled out", Standing.UNMEASURED: "not known"}
        return names.get(self, self.value)


OF_OUTCOME = {
    Outcome.WRONG: Verdict.WRONG,
    Outcome.FAILED: Verdict.FAILED,
    Outcome.SKIPPED: Verdict.LOST,
}
UNPROVEN = "Move [baseline] to a version that it can be checked against, and run it with --force."


class Shift(NamedTuple):
    """The move from one value to another, and the test's verdict on it, ignoring any budget."""

    verdict: Verdict
    before: float
    after: float
    size: float
    """A difference of logarithms, which is above zero if the move is for the worse."""
    half_width: float
    """Half the width of the interval around `size`."""
    confirmed: bool = False
    """A comparison or a confirmation has measured both versions side by side."""
    confirmations: int = 0
    """The number of confirmation runs whose samples are pooled in it."""
    suspect: bool = False
    """The move is at least the smallest change, and passes the loose test of a screen."""
    marked: bool = False
    """The slowdown is too large to be ignored while it is unsure."""
    may_reach_margin: bool = False
    """The loose test leaves room for a slowdown as large as the margin, or it is confounded."""
    control: float = 0.0
    """If set, both values are as they would be on a host whose control takes these seconds."""
    uncorrected: tuple[float, float] | None = None
    """Both values as the clock read them, if they are corrected by a control."""
    confounder: str = ""
    """A cause other than the library that could account for the move."""

    @property
    def gain(self) -> float:
        return self.after - self.before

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
    """The earlier result, or None if the case has none."""
    now: Point
    shift: Shift | None = None
    over_budget: tuple[float, float] | None = None
    """The value and the limit that it breaks."""
    preexisting: bool = False
    """The case was already wrong, failed or over its budget, and has not got slower."""
    fault: Fault = Fault.LIBRARY
    """Who is at fault, if the case has failed."""
    remedy: str = ""
    """What would settle the verdict, if it is unsure."""
    incomparable: bool = False
    """Both sides have a value, but not of the same work."""
    retired: bool = False
    """No workload has its case any longer, so nothing can fix it."""
    note: str = ""
    """The note of its acknowledgement."""
    blame: Blame | None = None

    # The rest is known only in a history.
    fixed_in: Revision | None = None
    lasts: tuple[tuple[Revision, Shift | None], ...] = ()
    """Each revision from `after` until the fix, with its shift from `before`."""
    restores: bool = False
    """The improvement only undoes an earlier regression."""
    gradual: bool = False
    """The change built up over several revisions, none of which shows it by itself."""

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
    def is_compared(self) -> bool:
        """False if the case is retired, or the earlier version has nothing to hold it against."""
        return not self.retired and bool(self.shift or self.verdict is not Verdict.UNSURE)

    @property
    def is_held_against(self) -> bool:
        """Whether it counts against the versions in which it lasts."""
        return self.verdict.bad and self.fault is Fault.LIBRARY and not self.retired

    @property
    def standing(self) -> Standing:
        if self.fixed_in:
            return Standing.FIXED
        if self.retired:
            return Standing.RETIRED
        if self.note:
            return Standing.ACKNOWLEDGED
        if self.verdict.bad:
            return Standing.OPEN if self.fault is Fault.LIBRARY else Standing.UNMEASURED
        if self.in_doubt:
            return Standing.DOUBTFUL
        if self.verdict is Verdict.UNSURE and self.then and self.then.fault is Fault.MACHINE:
            return Standing.UNMEASURED
        return Standing(self.verdict)

    @property
    def may_be_worse(self) -> bool:
        """Whether it is a marked slowdown that is neither shown nor ruled out."""
        return self.verdict is Verdict.UNSURE and bool(self.shift and self.shift.marked)

    @property
    def is_unknown_step(self) -> bool:
        """Whether it is an unsure time of a step or program, which may be slower by the margin."""
        is_whole = self.case.metric == STEP_TIME or self.now.is_program
        is_unsure_step = self.verdict is Verdict.UNSURE and is_whole
        return is_unsure_step and (not self.shift or self.shift.may_reach_margin)

    @property
    def in_doubt(self) -> bool:
        return self.may_be_worse or self.incomparable or self.is_unknown_step

    @property
    def is_slowdown(self) -> bool:
        return self.may_be_worse or bool(self.shift and self.shift.verdict is Verdict.WORSE)

    @property
    def latest(self) -> Shift | None:
        """The shift from `before` to the newest revision, while this change is open."""
        return self.lasts[-1][1] if self.lasts and self.open else None

    @property
    def remaining(self) -> Shift | None:
        """The smaller of its own shift and the latest, which also holds all later steps."""
        if self.shift and self.latest and self.latest.size < self.shift.size:
            return self.latest
        return self.shift

    @property
    def size(self) -> float:
        return abs(self.shift.size) if self.shift else 0.0
