"""Find the steady state in a sequence of launches.

A loop shows as a kernel that recurs with a constant period. Loops that only autotune a kernel for
a later loop are set aside. Among those that cover over half as many launches as the largest, the
main loop is the one with the longest period. If other loops do comparable work, as in a benchmark
of several functions, the steady state runs from the first of them to the end. Periods and places
are counted in launches, without the kernels that only set up inputs.
"""

import heapq
import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kernreg.model.kernels import family_of
from kernreg.model.measurement import Kernel

# These kernels make inputs or flush a cache. Repeating them is no sign of a steady state.
_SETTING_UP = re.compile(r"^Mem(cpy|set)|distribution_|FillFunctor|direct_copy")
# A kernel is in a loop once it has recurred with the same period this often.
_LEAST_REPEATS = 3
# An interrupted loop counts as steady only if it once runs for this many iterations in a row.
_LONG_STREAK = 10
_MOST_LOOPS, _MOST_COMPANIONS = 1000, 64
# A benchmark gives each function the same number of calls, or else the same time. So a loop with
# this share of the main loop's calls, or of its time, is more than start-up.
_LIKE_CALLS, _LIKE_TIME = 0.75, 0.2


class Stretch(NamedTuple):
    """The launches from the place `first` up to the place `end`."""

    first: int
    end: int
    marks: frozenset[int] = frozenset()
    """For a single loop, these are the numbers of the kernels that begin an iteration."""


@dataclass(slots=True)
class _Loop:
    """All recurrences of one kernel or family with one period."""

    key: int | str
    family: str
    period: int
    companions: frozenset[str]
    """The families that one iteration launches. For a long iteration, only the last are kept."""
    first: int
    began: int
    last: int = 0
    ended: int = 0
    """`began` and `ended` are the nanoseconds of device time up to its first and last place."""
    launches: int = 0
    nanoseconds: int = 0
    longest_streak: int = 0

    @property
    def is_steady(self) -> bool:
        return self.longest_streak >= _LONG_STREAK or self.launches == self.last - self.first


def is_setting_up(kernel: Kernel) -> bool:
    return bool(_SETTING_UP.search(kernel.name))


def steady_stretch(
    kernels: Sequence[Kernel], launches: Iterable[tuple[int, int]]
) -> Stretch | None:
    """`launches` gives each kernel's number and nanoseconds. Return None if no loop stands out."""
    families = ["" if is_setting_up(kernel) else family_of(kernel.name) for kernel in kernels]
    loops, first_seen, last_seen, count = _loops(families, launches)
    tuning = [loop for loop in loops if any(_tunes_for(loop, other, last_seen) for other in loops)]
    if not (loops := [loop for loop in loops if loop not in tuning]):
        return None
    # Of loops within loops, such as the layers of a step, the outermost is the main one.
    most = max(loop.launches for loop in loops)
    large = (loop for loop in loops if 2 * loop.launches > most)
    main = max(large, key=lambda loop: (loop.is_steady, loop.period, loop.launches, -loop.first))

    if rivals := [loop for loop in loops if _is_rival(loop, main, last_seen)]:
        first = min(loop.first for loop in (main, *rivals))
        stretch = Stretch(
            min(first_seen[loop.key] for loop in loops if loop.last > first), count + 1
        )
    else:
        marks = (number for number, family in enumerate(families) if main.key in (number, family))
        stretch = Stretch(main.first, main.last, frozenset(marks))
    # The steady state must hold half of all launches that come after the autotuning.
    tuned = max((loop.last for loop in tuning if loop.last <= stretch.first), default=0)
    return stretch if 2 * (stretch.end - stretch.first) >= count - tuned else None


def _loops(
    families: Sequence[str], launches: Iterable[tuple[int, int]]
) -> tuple[list[_Loop], dict[int | str, int], dict[int | str, int], int]:
    """Return the largest loops, each kernel's and family's first and last place, and the count."""
    loops: dict[tuple[int | str, int], _Loop] = {}
    first_seen: dict[int | str, int] = {}
    # For each kernel and family: its last place, period and streak, and the device time until then.
    seen: dict[int | str, tuple[int, int, int, int]] = {}
    recent: deque[str] = deque(maxlen=_MOST_COMPANIONS)
    place = elapsed = 0
    for number, nanoseconds in launches:
        elapsed += nanoseconds
        if not (family := families[number]):
            continue
        place += 1
        recent.append(family)
        for key in (number, family):
            if key not in seen:
                first_seen[key], seen[key] = place, (place, 0, 0, elapsed)
                continue
            previous, period, streak, then = seen[key]
            streak = streak + 1 if place - previous == period else 0
            seen[key] = place, place - previous, streak, elapsed
            if streak:
                if not (loop := loops.get((key, period))):
                    companions = frozenset([*recent][-period:])
                    loop = _Loop(key, family, period, companions, previous, then)
                    loops[key, period] = loop
                loop.last, loop.ended = place, elapsed
                loop.launches += period
                loop.nanoseconds += elapsed - then
                loop.longest_streak = max(loop.longest_streak, streak)
    real = (loop for loop in loops.values() if loop.longest_streak >= _LEAST_REPEATS)
    largest = heapq.nlargest(_MOST_LOOPS, real, key=lambda loop: loop.launches)
    return largest, first_seen, {key: state[0] for key, state in seen.items()}, place


def _tunes_for(loop: _Loop, other: _Loop, last_seen: dict[int | str, int]) -> bool:
    """Return True if the loop tries out a kernel that a later and wider loop goes on to use."""
    is_later = loop.last <= other.first and other.last - other.period <= last_seen[loop.family]
    return is_later and other.period > loop.period


def _is_rival(loop: _Loop, main: _Loop, last_seen: dict[int | str, int]) -> bool:
    """Return True if the loop does other work than the main loop, and a comparable amount."""
    in_main = {name for name in loop.companions if last_seen[name] >= main.last - main.period}
    is_apart = loop.last <= main.first or loop.first >= main.last
    # An earlier loop of a kernel that the main loop also launches is its warm-up or its tuning.
    is_before = loop.first < main.first - main.period
    if is_before and loop.family in in_main:
        return False
    if not (is_before or is_apart or loop.last > main.last + main.period):
        return False
    if is_apart and loop.nanoseconds >= _LIKE_TIME * (main.ended - main.began):
        return True
    is_warm_up = is_before and in_main
    return not is_warm_up and loop.longest_streak >= _LIKE_CALLS * main.longest_streak
