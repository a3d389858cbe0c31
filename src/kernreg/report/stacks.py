"""The torch, triton and other chosen dependencies that results were measured with."""

from collections.abc import Mapping

from kernreg.model.measurement import STACK, Measurements
from kernreg.model.revision import Revision
from kernreg.model.series import Series, Stack


def stack_of(revision: Revision, series: Series | None, measurements: Measurements) -> Stack:
    """Empty if no worker started, or if plain asv took them."""
    names = [*STACK, *(series.overrides | revision.overrides).names] if series else []
    recorded = (each.conditions.versions for each in measurements.values())
    versions = next((each for each in recorded if each.keys() & names), {})
    return {name: versions[name] for name in names if name in versions}


def stack_line(stacks: Mapping[Revision, Stack]) -> str:
    """Of the two ends of a report, or of one revision."""
    known = {revision: listed(stack) for revision, stack in stacks.items() if stack}
    if len({*known.values()}) > 1:
        return f"Stack: {'; '.join(f'{s} on {r.short_name}' for r, s in known.items())}."
    return "".join(f"Stack: {each}." for each in {*known.values()})


def listed(stack: Stack) -> str:
    return " and ".join(map(" ".join, stack.items()))
