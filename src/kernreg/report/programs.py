"""A whole program in words: which part of it was counted, and what became of its kernels."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from kernreg.model.kernels import by_short_name, family_of
from kernreg.model.measurement import Kernel
from kernreg.model.programs import Counted, ProgramFacts
from kernreg.report import kernels
from kernreg.report.steps import group_names, percent
from kernreg.report.units import duration, factor, signed_duration
from kernreg.text import clipped, counted, some
from kernreg.verdict.attribution import Attribution, Group, like_for_like, name_and_sizes
from kernreg.verdict.changes import Change, Shift, Verdict
from kernreg.verdict.shifts import deciding
from kernreg.verdict.traces import KernelVerdict

_COUNTED = {
    Counted.RUN: "the whole run",
    Counted.ITERATION: "one iteration of the program's main loop",
    Counted.LOOPS: "all of the program's loops together",
    Counted.LAUNCHES: "everything from the first launch to the last, since no loop stands out",
    Counted.RANGES: "what was launched between cudaProfilerStart and cudaProfilerStop",
}
# A smaller difference between two amounts of work is not worth a sentence.
_LEAST_WORK = 0.01
_MOST_ROWS, _LONGEST_ARGUMENTS = 8, 40
_WORD = re.compile(r"[^<>(),\s][^<>(),]*")


def facts_of(change: Change) -> tuple[ProgramFacts, ProgramFacts] | None:
    """Return the facts of both sides, if the change is between two times of a program."""
    if not (change.then and change.then.is_program and change.now.is_program):
        return None
    old, new = (reading.program for reading in deciding(change.then, change.now)[:2])
    return (old, new) if old and new else None


def scope(change: Change) -> Iterator[str]:
    """Yield sentences on the part of the program that the change's times are of."""
    if not (change.then and (facts := facts_of(change))):
        return
    old, new = facts
    yield f"The times are of {_both(_COUNTED[old.counted], _COUNTED[new.counted], ', and then ')}."
    if old.iterations and new.iterations:
        ran = _both(f"{old.iterations:,.0f}", f"{new.iterations:,.0f}")
        differ = ", so the sides did different amounts of work"
        more = abs(new.iterations / old.iterations - 1) > _LEAST_WORK
        yield f"Iterations counted: {ran}{differ if more else ''}."
    work = deciding(change.then, change.now)[1].work
    is_regrouped = new.iterations and not (old.launches_vary or new.launches_vary)
    if abs(work - 1) > _LEAST_WORK and old.counted is new.counted and not is_regrouped:
        yield (
            f"The sides did different amounts of work, {factor(work)} as much in "
            f"{change.after.label}, so they are compared launch by launch."
        )
    if (most := max(old.processes, new.processes)) > 1:
        yield f"The device time is the sum over {most:.0f} processes or GPUs."
    if old.left_out_seconds or new.left_out_seconds:
        left_out = _both(duration(old.left_out_seconds), duration(new.left_out_seconds))
        yield f"The kernels outside that part, such as those of start-up, took {left_out}."
    if new.counted is not Counted.RUN or old.counted is not Counted.RUN:
        took = _both(duration(old.run_seconds), duration(new.run_seconds))
        yield f"A whole run took {took}, which does not decide."


def moved(shift: Shift) -> str:
    """Return, for example, "1.20 ms → 1.30 ms, 1.083× (1.051× to 1.116×)"."""
    values = f"{duration(shift.before)} → {duration(shift.after)}"
    if not (shift.ratio and shift.interval):
        return values
    return f"{values}, {factor(shift.ratio)} ({' to '.join(map(factor, shift.interval))})"


def by_kind(whole: Attribution) -> str:
    kinds = (group for group in whole.kinds if whole.matters(group.gain))
    said = (f"{g.kind} {signed_duration(g.gain)} ({percent(whole.share(g.gain))})" for g in kinds)
    return f"By kind of kernel: {', '.join(said)}."


def kernel_lines(verdicts: Sequence[KernelVerdict], *, in_full: bool) -> Iterator[str]:
    """Yield a tally, and a line for each kernel that may have changed, the largest change first."""
    counts = Counter(kernel.shift.verdict for kernel in verdicts)
    tally = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in Verdict if counts[verdict])
    yield f"Kernels: {tally or 'none has a counterpart on the other side'}."
    changed = (Verdict.WORSE, Verdict.BETTER)
    rows = [k for k in verdicts if in_full or k.shift.verdict in changed or k.shift.suspect]
    rows.sort(key=lambda kernel: -abs(kernel.share))
    shown = (
        rows if in_full else [kernel for kernel in rows if not kernel.is_negligible][:_MOST_ROWS]
    )
    for kernel in shown:
        yield f"  {_row(kernel, name_among(kernel.group, verdicts))}"
    if rest := rows[len(shown) :]:
        share = percent(sum(kernel.share for kernel in rest))
        yield f"  --all also lists {counted(len(rest), 'smaller change')}, together {share}."


def lone_lines(whole: Attribution, *, in_full: bool) -> Iterator[str]:
    """Yield the kernels that only one side launches, and those that it launches more or less."""
    rests = [like_for_like(kind, by_size=True)[1] for kind in whole.kinds]
    old = by_short_name((kernel for kind in whole.kinds for kernel in kind.before), family_of)
    new = by_short_name((kernel for kind in whole.kinds for kernel in kind.after), family_of)
    other_count = {name for rest in rests for name in rest.families} & old.keys() & new.keys()
    lists = {
        "Vanished": [f"{n} ({kernels.cost(k)})" for n, k in _longest(old) if n not in new],
        "New": [f"{n} ({kernels.cost(k)})" for n, k in _longest(new) if n not in old],
        "Launched more or less often": [
            f"{name} ({kernels.cost(old[name])} → {kernels.cost(kernel)})"
            for name, kernel in _longest(new)
            if name in other_count
        ],
    }
    for title, names in lists.items():
        if names:
            yield f"{title}: {some(names, len(names) if in_full else 3)}."


def code_line(verdicts: Sequence[KernelVerdict]) -> str:
    """Say how many of the kernels that both sides launch have other machine code."""
    kept = [k.group for k in verdicts if _families(k.group.before) == _families(k.group.after)]
    codes = [
        [{k.config.code for k in side if k.config} for side in (g.before, g.after)] for g in kept
    ]
    known = [(old, new) for old, new in codes if old and new and "" not in old | new]
    unknown = sum(any(pair) for pair in codes) - len(known)
    changed = sum(old != new for old, new in known)
    said = [f"it has changed in {changed:,} of {counted(len(known), 'kernel')}"] if known else []
    said += [f"that of {counted(unknown, 'kernel')} is not known"] if unknown else []
    return f"Machine code: {', and '.join(said) or 'no kernel is on both sides'}."


def name_among(group: Group, verdicts: Sequence[KernelVerdict]) -> str:
    """Name a group. One instance of several also gets the arguments and the grid that differ."""
    name, own = group_names(group), group.after[0]
    if len({*map(name_and_sizes, group.after)}) > 1 or len(group.families) > 1:
        return name
    alike = [k for other in verdicts for k in other.group.after if family_of(k.name) == name]
    if len(words := [_WORD.findall(other) for other in {own.name, *(k.name for k in alike)}]) > 1:
        first, last = (_common_length([own[::way] for own in words]) for way in (1, -1))
        differing = _WORD.findall(own.name)[first : -last or None]
        name += f"<{clipped(', '.join(differing), _LONGEST_ARGUMENTS)}>"
    if own.config and any(k.name == own.name and k not in group.after for k in alike):
        name += f" (grid {kernels.extents(own.config.grid)})"
    return name


def _common_length(lists: Sequence[Sequence[str]]) -> int:
    columns = zip(*lists, strict=False)
    return len(list(itertools.takewhile(lambda column: len({*column}) == 1, columns)))


def _row(kernel: KernelVerdict, name: str) -> str:
    group = kernel.group
    old, new = group.changes[0]
    how = ""
    if old and new and len(group.families) == 1:
        needs_no_cause = kernel.shift.verdict is Verdict.SAME and kernels.is_unchanged(old, new)
        how = "" if needs_no_cause else kernels.how(old, new)
    has_moved = kernel.shift.verdict is Verdict.WORSE and not kernel.is_own
    share = f"{percent(kernel.share)} of the device time"
    said = f"{kernel.shift.verdict}  {name}: {moved(kernel.shift)}, {share}{how}."
    return f"{said} Other kernels got faster by about as much." if has_moved else said


def _families(own: Sequence[Kernel]) -> set[str]:
    return {family_of(kernel.name) for kernel in own}


def _longest(named: dict[str, Kernel]) -> list[tuple[str, Kernel]]:
    return sorted(named.items(), key=lambda item: -item[1].seconds)


def _both(old: str, new: str, joint: str = " → ") -> str:
    return old if old == new else f"{old}{joint}{new}"
