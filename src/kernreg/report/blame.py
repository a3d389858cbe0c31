"""Which package accounts for a change, in words."""

from collections.abc import Iterator

from kernreg.errors import Fault
from kernreg.model.blame import THE_REST, Blame, Difference, Effect
from kernreg.model.timeline import Timeline
from kernreg.text import clipped, some
from kernreg.verdict.causes import Cause
from kernreg.verdict.changes import Change, Verdict


def of_stored(timeline: Timeline, change: Change, cause: Cause) -> str:
    """Name the likely cause from stored results, in which no package was changed by itself."""
    if timeline.plain or not change.then or change.verdict is Verdict.UNSURE:
        return ""
    if change.fault is not Fault.LIBRARY:
        return f"the {change.fault}"
    if not cause.conditions:
        return f"{timeline.project}. No other package changed"
    if not (others := some(cause.suspects)):
        return f"{timeline.project}. The kernel's own code changed"
    return f"{timeline.project}, or else {others}. The command below tells them apart"


def in_words(blame: Blame, *, even_one: bool = False) -> Iterator[str]:
    """Yield nothing if only one thing differs, unless `even_one` is to be named."""
    if blame.parts[1:] or even_one:
        yield _verdict(blame)
    if not blame.parts[1:]:
        return
    idle = [
        part for part in blame.parts if _is_idle(part.changed_first) and part not in blame.needed
    ]
    for difference, first, last in (part for part in blame.parts if part not in idle):
        rest = f"; changed last, it {_effect(last)}" if last else ""
        yield f"Changed alone, {_named(difference)} {_effect(first)}{rest}."
    if idle:
        names = ", ".join(_named(part.difference) for part in idle)
        yield f"Changed alone, these have no effect: {names}."


def _verdict(blame: Blame) -> str:
    names = " and ".join(blame.distributions)
    if not names:
        return "Blame: not settled by changing one thing at a time."
    all_ran = all(part.changed_first.share is not None for part in blame.needed)
    together = not blame.explained and len(blame.needed) > 1
    if together and all(_is_idle(part.changed_first) for part in blame.needed):
        return f"Blame: only the combination of {names}."
    return f"Blame: {names}{', partly in combination' if together and all_ran else ''}."


def _is_idle(effect: Effect) -> bool:
    return effect.share == 0 and effect.sure


def _effect(effect: Effect) -> str:
    if effect.share is None:
        return f"does not run ({clipped(effect.problem.rstrip('.'))})"
    if _is_idle(effect):
        return "changes nothing"
    amount = f"{abs(effect.share):.0%}"
    said = f"accounts for {amount} of it" if effect.share >= 0 else f"goes {amount} the other way"
    return said if effect.sure else f"{said}, which may be noise"


def _named(difference: Difference) -> str:
    name, before, after = difference
    return f"{name} {before or 'none'} → {after or 'none'}" if difference != THE_REST else name
