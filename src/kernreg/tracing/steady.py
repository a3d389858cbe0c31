"""Finding the steady state in a sequence of launches.

A loop shows as a kernel that recurs at an even distance. The main loop is the one that covers most
launches, unless it only tunes a kernel for a later loop. If other loops weigh as much, as in a
benchmark of several functions, the steady state runs from the first of them to the end.
"""

import heapq
import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kernreg.model.kernels import family_of
from kernreg.model.measurement import Kernel

# These make inputs and weights, or flush a cache. Repeating them is no sign of a steady state.
_SETTING_UP = re.compile(r"^Mem(cpy|set)|distribution_|FillFunctor|direct_copy")
# A kernel is in a loop once it has recurred at the same distance this often.
_LEAST_REPEATS = 3
# A loop that is broken off now and then makes a good main loop only if it also runs this long.
_LONG_STREAK = 10
_MOST_LOOPS, _MOST_COMPANIONS = 1000, 64
# A benchmark gives each function the same number of calls, or else the same time. A loop that has
# this share of the main loop's calls, or of its time, is thus no start-up.
_LIKE_CALLS, _LIKE_TIME = 0.75, 0.2


class Part(NamedTuple):
    """A stretch of launches. Its places count only the kernels that are not `is_setting_up`."""

    first: int
    end: int
    marks: frozenset[int] = frozenset()
    """If it is one loop, these are the numbers of the kernels that begin an iteration."""


@dataclass(slots=True)
class _Loop:
    """All times that one kernel, or one family, has recurred at one distance."""

    key: int | str
    family: str
    distance: int
    companions: frozenset[str]
    """The families that one of its iterations launches, or the last of them if it is long."""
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


def steady_part(kernels: Sequence[Kernel], launches: Iterable[tuple[int, int]]) -> Part | None:
    """Take the number and the nanoseconds of each launch. Return None if no loop stands out."""
    families = ["" if is_setting_up(kernel) else family_of(kernel.name) for kernel in kernels]
    loops, born, died, count = _loops(families, launches)
    tuning = [loop for loop in loops if any(_tunes_for(loop, other, died) for other in loops)]
    if not (loops := [loop for loop in loops if loop not in tuning]):
        return None
    # Of loops within loops, such as the layers of a step, the outermost is the main one.
    most = max(loop.launches for loop in loops)
    large = (loop for loop in loops if 2 * loop.launches > most)
    main = max(large, key=lambda loop: (loop.is_steady, loop.distance, loop.launches, -loop.first))

    if rivals := [loop for loop in loops if _is_rival(loop, main, died)]:
        first = min(loop.first for loop in (main, *rivals))
        part = Part(min(born[loop.key] for loop in loops if loop.last > first), count + 1)
    else:
        marks = (number for number, family in enumerate(families) if main.key in (number, family))
        part = Part(main.first, main.last, frozenset(marks))
    tuned = max((loop.last for loop in tuning if loop.last <= part.first), default=0)
    return part if 2 * (part.end - part.first) >= count - tuned else None


def _loops(
    families: Sequence[str], launches: Iterable[tuple[int, int]]
) -> tuple[list[_Loop], dict[int | str, int], dict[int | str, int], int]:
    """Return the largest loops, each kernel's and family's first and last place, and the count."""
    loops: dict[tuple[int | str, int], _Loop] = {}
    born: dict[int | str, int] = {}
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
                born[key], seen[key] = place, (place, 0, 0, elapsed)
                continue
            previous, distance, streak, then = seen[key]
            streak = streak + 1 if place - previous == distance else 0
            seen[key] = place, place - previous, streak, elapsed
            if streak:
                if not (loop := loops.get((key, distance))):
                    companions = frozenset([*recent][-distance:])
                    loop = _Loop(key, family, distance, companions, previous, then)
                    loops[key, distance] = loop
                loop.last, loop.ended = place, elapsed
                loop.launches += distance
                loop.nanoseconds += elapsed - then
                if streak > loop.longest_streak:
                    loop.longest_streak = streak
    real = (loop for loop in loops.values() if loop.longest_streak >= _LEAST_REPEATS)
    largest = heapq.nlargest(_MOST_LOOPS, real, key=lambda loop: loop.launches)
    return largest, born, {key: own[0] for key, own in seen.items()}, place


def _tunes_for(loop: _Loop, other: _Loop, died: dict[int | str, int]) -> bool:
    """Return True if the loop tries out a kernel that a later and wider loop goes on to use."""
    is_later = loop.last <= other.first and other.last - other.distance <= died[loop.family]
    return is_later and other.distance > loop.distance


def _is_rival(loop: _Loop, main: _Loop, died: dict[int | str, int]) -> bool:
    """Return True if the loop does work of its own outside the main one, and much of it."""
    in_main = {name for name in loop.companions if died[name] >= main.last - main.distance}
    is_apart = loop.last <= main.first or loop.first >= main.last
    # An earlier loop of a kernel that the main loop also launches is its warm-up or its tuning.
    is_before = loop.first < main.first - main.distance
    if is_before and loop.family in in_main:
        return False
    if not (is_before or is_apart or loop.last > main.last + main.distance):
        return False
    if is_apart and loop.nanoseconds >= _LIKE_TIME * (main.ended - main.began):
        return True
    is_warm_up = is_before and in_main
    return not is_warm_up and loop.longest_streak >= _LIKE_CALLS * main.longest_streak
