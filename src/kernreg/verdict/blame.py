"""How much of a change comes back when only one package is changed."""

from kernreg.errors import Fault
from kernreg.model.blame import Effect
from kernreg.model.measurement import Outcome
from kernreg.verdict.changes import Change, Verdict


def has_moved(change: Change) -> bool:
    """Return True if the case changed from a base that ran. A broken budget alone is no move."""
    if not (change.then and change.then.samples and change.fault is Fault.LIBRARY):
        return False
    if not change.shift:
        return change.verdict.bad
    return change.shift.verdict in (Verdict.WORSE, Verdict.BETTER)


def effect_of(trial: Change | None, whole: Change) -> Effect:
    if not (trial and trial.then):
        return Effect(None, problem="the case is skipped")
    if whole.shift and trial.shift:
        share = 0 if trial.shift.verdict is Verdict.SAME else trial.shift.size / whole.shift.size
        return Effect(share, sure=trial.shift.verdict is not Verdict.UNSURE)

    broken = [side for side in (trial.then, trial.now) if not side.samples]
    for side in broken:
        # A mix of old and new packages may fail for its own reason, such as a missing symbol.
        alike = side.outcome is Outcome.WRONG or side.reason == whole.now.reason
        if not (side.outcome is whole.now.outcome and alike):
            return Effect(None, problem=side.reason)
    return Effect(float(broken == [trial.now]))
