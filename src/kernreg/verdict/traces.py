"""What the traces behind a verdict show: which kernels made the change, and which got slower."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from kernreg.model.kernels import code_of, family_of
from kernreg.model.kinds import KernelKind, is_generated
from kernreg.model.measurement import Kernel, Metric
from kernreg.model.metrics import KERNEL, PROGRAM_KERNEL
from kernreg.model.revision import Revision
from kernreg.model.timeline import Point, Reading, Timeline
from kernreg.stats import trimmed_mean
from kernreg.verdict.attribution import Attribution, Group, attribute, like_for_like
from kernreg.verdict.changes import Change, Shift, Verdict
from kernreg.verdict.judge import Judge
from kernreg.verdict.shifts import deciding, shift_of_part

# Where launches overlap, about this many seconds of each can count towards its neighbour.
_OVERLAP = 2e-6
# If under this share of a program's device time overlaps, no time moves between its kernels.
_LEAST_OVERLAP = 0.001
# A gain under this share of a step is negligible. A program's main loop has half the bound.
_LEAST_SHARE = 0.001


class KernelVerdict(NamedTuple):
    """The verdict on one kernel, or on new kernels against those that they replace."""

    change: Change
    """The verdict on the whole step or program."""
    group: Group
    shift: Shift
    share: float
    """The time that it has gained, as a share of the device time."""
    is_own: bool
    """The gain has not just moved here from other kernels."""
    is_negligible: bool
    """The gain is too small a share of the device time to be worth a report or a confirmation."""
    fixed_in: Revision | None = None


def attribution_of(change: Change) -> Attribution | None:
    """Split the change by the traces of the runs that decided it, if they were traced."""
    if not (change.then and change.case.is_call_time):
        return None
    if not change.case.is_wall_time and (change.shift or change.now.is_program):
        return _attribution(change.then, change.now)
    shift = change.shift
    return _attribution(change.then, change.now, (shift.before, shift.after)) if shift else None


def kernel_verdicts(change: Change) -> list[KernelVerdict]:
    """Judge each group of kernels that does the same work on both sides, the largest gain first."""
    if not (change.then and (whole := _attribution(change.then, change.now))):
        return []
    base, head, confirmations = deciding(change.then, change.now)
    policy, verdicts = PROGRAM_KERNEL if head.program else KERNEL, []
    # Several loops are a benchmark, whose small shapes matter as much as its large ones.
    least = (_LEAST_SHARE / 2 if head.program.iterations else 0) if head.program else _LEAST_SHARE
    overlaps = not all(r.program and r.program.overlap < _LEAST_OVERLAP for r in (base, head))
    for kind in (kind for kind in whole.kinds if kind.kind is not KernelKind.COPYING):
        kept, replaced = like_for_like(kind, by_size=bool(head.program))
        # Kernels of no known kind need not do the work of those that they replace.
        is_comparable = replaced.before and replaced.after and kind.kind is not KernelKind.OTHER
        for group in [*kept, replaced] if is_comparable and not change.incomparable else kept:
            own = replace(policy, resolution=policy.resolution * group.launches)
            sides = _narrowed(base, group.before), _narrowed(head, group.after)
            shift = shift_of_part(*sides, confirmations, own)
            # Work or time that has only moved here from other kernels is no slowdown. So half of
            # the gain must be left in the sum with those that it may have come from.
            shares_work = group is replaced or any(is_generated(k.name) for k in group.after)
            sums = [kind.gain if shares_work else group.gain + replaced.gain]
            sums += [whole.after - whole.before] if overlaps and _may_be_overlap(group) else []
            is_own = min(sums) >= group.gain / 2
            share = whole.share(group.gain)
            verdicts.append(KernelVerdict(change, group, shift, share, is_own, abs(share) < least))
    return _largest_first(verdicts)


def slower_kernels(change: Change) -> list[KernelVerdict]:
    """Return the kernels that surely got slower, whatever the verdict on the whole."""
    return [
        kernel
        for kernel in (kernel_verdicts(change) if change.shift else ())
        if kernel.shift.verdict is Verdict.WORSE and kernel.shift.ratio and kernel.is_own
        if not kernel.is_negligible
    ]


def slower_among(changes: Iterable[Change]) -> list[KernelVerdict]:
    """Return each shape's slower kernels once, although its wall and device time share them."""
    timed = (change for change in changes if change.case.is_call_time and not change.retired)
    ordered = sorted(timed, key=lambda change: change.case.metric == Metric.GPU_TIME)
    shapes = {(change.case.workload, change.case.params): change for change in ordered}
    return _largest_first(k for change in shapes.values() for k in slower_kernels(change))


def slower_in_history(timeline: Timeline) -> Iterator[KernelVerdict]:
    """Yield the kernels that got slower between neighbouring versions, each with any fix."""
    for case, track in timeline.tracks.items():
        is_traced = timeline.is_step(case) or any(point.is_program for point in track)
        if case.metric == Metric.GPU_TIME and is_traced and not timeline.is_retired(case):
            judge, sound = Judge(timeline, case), [point for point in track if point.samples]
            for at, (then, now) in enumerate(itertools.pairwise(sound)):
                for slower in slower_among(filter(None, [judge(then, now)])):
                    totals = filter(None, (judge(then, later) for later in sound[at + 2 :]))
                    fixes = (total.after for total in totals if _is_undone(slower.group, total))
                    yield slower._replace(fixed_in=next(fixes, None))


def _attribution(
    then: Point, now: Point, times: tuple[float, float] | None = None
) -> Attribution | None:
    if not all(any(reading.kernels for reading in side.readings) for side in (then, now)):
        return None
    before, after = map(_typical, deciding(then, now)[:2])
    return attribute(before, after, times) if before and after else None


def _typical(reading: Reading) -> list[Kernel]:
    """Average each kernel's samples as the judge does those of the whole."""
    kernels = (replace(k, seconds=trimmed_mean(k.samples or [k.seconds])) for k in reading.kernels)
    return [kernel for kernel in kernels if kernel.launches or kernel.seconds]


def _may_be_overlap(group: Group) -> bool:
    """Return True if its code is the same, or is unknown and each launch gained little."""
    old, new = code_of(group.before), code_of(group.after)
    return old == new if old and new else group.gain < _OVERLAP * group.launches


def _narrowed(reading: Reading, kernels: Iterable[Kernel]) -> Reading:
    """Return the reading with each process's time in these kernels as its samples."""
    samples = tuple(map(sum, zip(*(kernel.samples for kernel in kernels), strict=False)))
    return reading._replace(samples=samples or (0.0,))


def _is_undone(group: Group, total: Change) -> bool:
    """Return True if under half of the gain is left, in these kernels or in their successors."""
    if not (whole := attribution_of(total)):
        return False
    old = {family_of(kernel.name) for kernel in group.before}
    split = (like_for_like(kind) for kind in whole.kinds if kind.kind is group.kind)
    heirs = (heir for kept, rest in split for heir in (*kept, rest) if heir.families & old)
    return sum(heir.gain for heir in heirs) < group.gain / 2


def _largest_first(found: Iterable[KernelVerdict]) -> list[KernelVerdict]:
    return sorted(found, key=lambda slower: -slower.share)
