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
from kernreg.model.programs import Counted, ProgramFacts
from kernreg.model.timeline import Reading
from kernreg.verdict.attribution import PART, Group, attribute, like_for_like, name_and_sizes, total
from kernreg.verdict.changes import Verdict

MARK_IT = "Put cudaProfilerStart and cudaProfilerStop around what is to count."
# Two amounts of work or of time count as alike within this share.
_LIKE_AMOUNT = 0.05
# Two counts of launches or iterations count as alike within this share.
_LIKE_COUNT = 0.02
# The first and the last iteration of a loop do not count.
_EDGES = 2


class Rescaled(NamedTuple):
    kernels: tuple[Kernel, ...]
    work: float
    """The device time as it was, over the device time with the other side's launches."""
    unmatched: float
    """The share of the device time whose kernels have no counterpart."""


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
    """Return True if runs of one side differ in how often they launch a tenth of their work."""
    return any(
        sum(total(g.after) for g in _counterparts(runs[0], run) if not g.is_launched_as_often)
        > PART * total(run)
        for run in runs[1:]
    )


def aligned(reading: Reading, base: Reading) -> Reading:
    """Return a program's reading at the base's amount of work. Any other stays as it is."""
    old, new = base.program, reading.program
    if not (old and new and reading.kernels and base.kernels):
        return reading
    is_cut_alike = (old.counted, old.processes) == (new.counted, new.processes)
    by_launch = old.launches_vary or new.launches_vary or not is_cut_alike
    if by_launch or (not new.iterations and _differs_throughout(base.kernels, reading.kernels)):
        kernels, work, unmatched = rescaled(reading.kernels, base.kernels)
    elif _has_other_iterations(old, new) and _is_alike(*map(_all_launches, (base, reading))):
        # The same launches have only been grouped into iterations of another length.
        work, unmatched = (old.iterations + _EDGES) / (new.iterations + _EDGES), 0
        kernels = tuple(_scaled(kernel, 1 / work) for kernel in reading.kernels)
        reading = reading._replace(program=new._replace(iterations=old.iterations))
    else:
        return reading
    samples = tuple(sample / work for sample in reading.samples)
    return reading._replace(samples=samples, kernels=kernels, work=work, unmatched=unmatched)


def why_not_comparable(
    base: Reading, head: Reading, verdict: Verdict, *, is_wall_time: bool
) -> str:
    """Return the reason why this verdict on two aligned readings of a program does not hold."""
    old, new = base.program, head.program
    if not (old and new):
        return ""
    if (old.counted is Counted.RUN) != (new.counted is Counted.RUN):
        return "Only one side was traced on the GPU, so the two are not comparable."
    if (old.counted, old.processes) != (new.counted, new.processes):
        return f"The sides have other loops or processes, and are not comparable. {MARK_IT}"
    if new.iterations:
        is_sound = not _has_other_iterations(old, new) or _holds_for_all(base, head, verdict)
    elif is_wall_time:
        is_sound = abs(math.log(head.work)) <= _LIKE_AMOUNT
    else:
        is_sound = verdict is Verdict.WORSE or head.unmatched <= _LIKE_AMOUNT
    return "" if is_sound else "The sides did different amounts of work, and are not comparable."


def has_grown_elsewhere(base: Reading, head: Reading) -> bool:
    """Return True if the kernels that do not count have gained over 5% of the whole run."""
    old, new = base.program, head.program
    if not (old and new) or new.counted is Counted.RANGES:
        return False
    whole = total(base.kernels) * (old.iterations or 1) + old.left_out_seconds
    edges = (
        _EDGES * (total(head.kernels) * head.work - total(base.kernels)) if new.iterations else 0
    )
    return new.left_out_seconds - old.left_out_seconds - edges > _LIKE_AMOUNT * whole


def _has_other_iterations(old: ProgramFacts, new: ProgramFacts) -> bool:
    """Return True if their numbers differ, and not because a loop runs for a fixed time."""
    vary = old.iterations_vary or new.iterations_vary
    return not (vary or _is_alike(old.iterations, new.iterations))


def _holds_for_all(base: Reading, head: Reading, verdict: Verdict) -> bool:
    """Return True if a verdict on one iteration holds for all, although their numbers differ.

    An iteration need not be the same work on both sides, unless it launches just what it did.
    """
    assert base.program
    assert head.program
    if any(kernel.config and not kernel.config.grid for kernel in head.kernels):
        return False  # Its sizes change as the loop goes on, as when a context grows.
    kinds = attribute(base.kernels, head.kernels).kinds
    groups = (g for kind in kinds for g in kind.split(name_and_sizes, lambda _: True)[0])
    unchanged = sum(total(group.after) for group in groups if group.is_launched_as_often)
    is_same_work = 2 * unchanged > total(head.kernels)
    total_growth = math.log(head.program.counted_seconds / base.program.counted_seconds)
    if total_growth > _LIKE_AMOUNT:
        return verdict is Verdict.WORSE
    return is_same_work or (verdict is Verdict.BETTER and total_growth < -_LIKE_AMOUNT)


def _all_launches(reading: Reading) -> float:
    assert reading.program
    return (reading.program.iterations + _EDGES) * sum(k.launches for k in reading.kernels)


def _is_alike(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=_LIKE_COUNT)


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
