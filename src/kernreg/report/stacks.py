"""The torch, triton and other chosen dependencies that results were measured with."""

from collections.abc import Mapping

from kernreg.model.measurement import STACK, Measurements
from kernreg.model.revision import Revision
from kernreg.model.series import Series, Stack
from kernreg.model.timeline import Timeline
from kernreg.text import printable


def stack_of(revision: Revision, series: Series | None, measurements: Measurements) -> Stack:
    """Empty if no worker started, or if plain asv took them."""
    names = [*STACK, *(series.overrides | revision.overrides).names] if series else []
    recorded = (each.conditions.versions for each in measurements.values())
    versions = next((each for each in recorded if each.keys() & names), {})
    return {name: versions[name] for name in names if name in versions}


def at_both_ends(timeline: Timeline) -> dict[Revision, Stack]:
    ends = timeline.revisions[:1] + timeline.revisions[-1:]
    return {end: stack_of(end, timeline.series, timeline.details[end]()) for end in ends}


def stack_line(stacks: Mapping[Revision, Stack]) -> str:
    """Of the two ends of a report, or of one revision."""
    known = {revision: printable(listed(stack)) for revision, stack in stacks.items() if stack}
    if len({*known.values()}) < 2:
        return "".join(f"Stack: {each}." for each in {*known.values()})
    (first, before), (last, after) = known.items()
    if first.name == last.name:
        return f"Stack: {before} on the base; {after} on the head."
    return f"Stack: {before} on {first.short_name}; {after} on {last.short_name}."


def listed(stack: Stack) -> str:
    return " and ".join(map(" ".join, stack.items()))
