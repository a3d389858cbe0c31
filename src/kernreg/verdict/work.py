"""Comparing programs launch by launch, when they did different amounts of work.

A loop that runs for a fixed time launches a slower kernel less often, and so keeps the GPU just as
busy. Each kernel's time is then scaled to the number of launches that the other side made.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from kernreg.model.measurement import Kernel
from kernreg.model.programs import Counted
from kernreg.model.timeline import Reading
from kernreg.verdict.attribution import PART, Group, attribute, like_for_like, total

# Beyond this difference of logarithms, two amounts of work differ too much for their wall times to
# be compared. So much of the device time may also lack a counterpart.
_LIKE_AMOUNT = 0.05


class Rescaled(NamedTuple):
    kernels: tuple[Kernel, ...]
    work: float
    """The device time as it was, over the device time with the other side's launches."""
    unmatched: float


def rescaled(kernels: Sequence[Kernel], like: Sequence[Kernel]) -> Rescaled:
    """Give each kernel as many launches as its counterpart. The others follow the average."""
    factors = {
        kernel.identity: group.counts[0] / group.counts[1]
        for group in _counterparts(like, kernels)
        for kernel in group.after
    }
    matched = [kernel for kernel in kernels if kernel.identity in factors]
    scaled = sum(kernel.seconds * factors[kernel.identity] for kernel in matched)
    average = scaled / total(matched) if scaled else 1.0
    own = tuple(_scaled(kernel, factors.get(kernel.identity, average)) for kernel in kernels)
    return Rescaled(own, 1 / average, 1 - total(matched) / (total(kernels) or math.inf))


def counts_vary(runs: Sequence[Sequence[Kernel]]) -> bool:
    """Return True if runs of one side differ in how often they launch a real part of their work."""
    return any(
        sum(total(g.after) for g in _counterparts(runs[0], run) if not g.is_launched_as_often)
        > PART * total(run)
        for run in runs[1:]
    )


def aligned(reading: Reading, base: Reading) -> Reading:
    """Return a program's reading at the base's amount of work. Any other stays as it is."""
    if not (reading.program and base.program and reading.kernels and base.kernels):
        return reading
    varies = reading.program.varies or base.program.varies
    one_has_a_loop = _is_loop(reading) != _is_loop(base)
    if not (varies or one_has_a_loop or _differs_throughout(base.kernels, reading.kernels)):
        return reading
    kernels, work, unmatched = rescaled(reading.kernels, base.kernels)
    samples = tuple(sample / work for sample in reading.samples)
    return reading._replace(samples=samples, kernels=kernels, work=work, unmatched=unmatched)


def why_not_comparable(base: Reading, head: Reading, *, is_wall_time: bool) -> str:
    """Return the reason why these aligned readings of a program cannot show equal times."""
    if not (base.program and head.program) or (_is_loop(base) and _is_loop(head)):
        return ""
    if not is_wall_time:
        said = "The sides did different amounts of work, in part with other kernels."
        return said if head.unmatched > _LIKE_AMOUNT else ""
    if (base.program.counted is Counted.RUN) != (head.program.counted is Counted.RUN):
        return "The wall times are not comparable, since only one side was traced on the GPU."
    if _is_loop(base) or _is_loop(head) or abs(math.log(head.work)) > _LIKE_AMOUNT:
        return "The wall times are not comparable, since the sides did different amounts of work."
    return ""


def _is_loop(reading: Reading) -> bool:
    return bool(reading.program and reading.program.counted is Counted.ITERATION)


def _differs_throughout(before: Sequence[Kernel], after: Sequence[Kernel]) -> bool:
    """Return True if most kernels, with most of the time, share one new number of repeats.

    A change in the launches of a few is the program's own doing, and counts as a change in time.
    """
    groups, alike = list(_counterparts(before, after)), defaultdict(list)
    for group in (group for group in groups if not group.is_launched_as_often):
        alike[round(math.log(group.counts[1] / group.counts[0]), 1)].append(group)
    return any(
        2 * len(own) > len(groups) and 2 * sum(total(g.after) for g in own) > total(after)
        for own in alike.values()
    )


def _counterparts(before: Sequence[Kernel], after: Sequence[Kernel]) -> Iterator[Group]:
    """Kernels that replace as many others of their kind are taken to do the same work."""
    for kind in attribute(before, after).kinds:
        kept, replaced = like_for_like(kind, by_size=True, as_often=False)
        kept += [replaced] if len(replaced.before) == len(replaced.after) else []
        yield from (group for group in kept if all(group.counts))


def _scaled(kernel: Kernel, factor: float) -> Kernel:
    launches, seconds = round(kernel.launches * factor, 6), kernel.seconds * factor
    samples = tuple(sample * factor for sample in kernel.samples)
    return replace(kernel, launches=launches, seconds=seconds, samples=samples)
