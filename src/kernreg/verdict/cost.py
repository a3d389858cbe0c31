"""What a change costs the user: which kind of cost it is, and how severe."""

import math
from enum import IntEnum

from kernreg.model.measurement import Metric
from kernreg.model.metrics import STEP
from kernreg.model.timeline import Timeline
from kernreg.verdict.causes import Place, place_of
from kernreg.verdict.changes import Change, Shift, Verdict

_MARKED, _SEVERE = math.log(1.1), math.log(1.5)


class Cost(IntEnum):
    """The kinds of cost, in the order in which findings are ranked."""

    WRONG = 0
    STEP = 1
    """The time of an engine's step or of a whole program, which the user pays in full."""
    BROKEN = 2
    """A failure, a lost case or a broken budget."""
    DEVICE = 3
    """Device time, and any other time that is not known to be spent on the host."""
    HOST = 4
    """Host time, which a user of CUDA graphs does not pay."""
    OTHER = 5
    """Memory, numerical error, the first call, and the user's own metrics."""

    @classmethod
    def of(cls, timeline: Timeline, change: Change) -> "Cost":
        case = change.case
        if change.verdict is Verdict.WRONG:
            return cls.WRONG
        if change.verdict in (Verdict.FAILED, Verdict.LOST) or change.over_budget:
            return cls.BROKEN
        if case.is_call_time and (timeline.is_step(case) or change.now.is_program):
            return cls.STEP
        if timeline.plain or case.is_call_time or case.metric == Metric.HOST_TIME:
            return cls.HOST if place_of(change) is Place.HOST else cls.DEVICE
        return cls.OTHER


class Severity(IntEnum):
    SLIGHT = 0
    MARKED = 1
    SEVERE = 2
    """A version with a severe regression is one to avoid."""

    @classmethod
    def of(cls, timeline: Timeline, change: Change, shift: Shift | None = None) -> "Severity":
        """Rate the change, or what is left of it at a later `shift`."""
        if not (shift := shift or change.shift) or change.over_budget:
            return cls.SEVERE
        least = {Cost.STEP: STEP.margin, Cost.DEVICE: _SEVERE}.get(Cost.of(timeline, change))
        if least and abs(shift.size) >= least:
            return cls.SEVERE
        return cls.MARKED if abs(shift.size) >= _MARKED else cls.SLIGHT
