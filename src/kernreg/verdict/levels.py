"""A history as a few flat levels, with a step between two only where noise cannot explain it."""

import heapq
import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median, median_low
from typing import NamedTuple

from kernreg.verdict.noise import Noise, Reading
from kernreg.verdict.student import critical

# The chance that a series with no step shows one, and that any of its family does.
_FALSE_STEP, _ANY_FALSE_STEP = 0.001, 0.0025
# The false steps of a quiet series come of outliers, which the smallest change holds down and the
# t test cannot.
_FALSE_STEP_IF_QUIET = 0.05
# A level that is gone again within this many points is an outlier, unless it is this far out.
_BRIEF, _FAR_OUT = 2, math.log(1.5)
_FAR_OUT_IF_OLDEST = math.log(1.25)
# A residual counts for at most this many standard errors, so one wild point cannot hide a step.
_WILDEST = 35
# Half of all normal values lie within this. Two such jumps steady a short history's typical one.
_HALF = 0.6745
_FEWEST_TO_CREEP, _ONE_WAY = 5, 0.9
# From this many jumps on, a series with outliers is as noisy as it looks, however noisy that is.
_LONG = 8


class Level(NamedTuple):
    start: int
    stop: int
    position: float
    """The median of its points."""
    variance: float
    """Of that position, as the noise model expects it."""
    positions: list[float]
    """Of its points, in order of size."""

    @classmethod
    def of(cls, readings: Sequence[Reading], start: int, stop: int) -> "Level":
        positions = sorted(each.position for each in readings[start:stop])
        variance = sum(each.error**2 for each in readings[start:stop]) / len(positions) ** 2
        return cls(start, stop, median(positions), variance, positions)

    def joined(self, later: "Level") -> "Level":
        positions = sorted(self.positions + later.positions)
        own, others, count = len(self.positions), len(later.positions), len(positions)
        variance = (self.variance * own**2 + later.variance * others**2) / count**2
        return Level(self.start, later.stop, median(positions), variance, positions)


@dataclass(frozen=True)
class StepThreshold:
    """What it takes for two levels of one series to differ."""

    smallest: float
    run_bias: float
    """A level of one point must differ by this much more; one of two points, by half of it."""
    chance: float
    scatter: float
    """How much this series scatters, as a multiple of what the noise model expects."""
    degrees_of_freedom: int
    shared_chance: float = 1.0
    """This series' part of the chance that any in its family shows a false step."""

    @cached_property
    def _errors(self) -> float:
        return critical(self.chance, self.degrees_of_freedom) * self.scatter

    @cached_property
    def _strictness(self) -> float:
        least = min(self.chance, self.shared_chance)
        return critical(least, self.degrees_of_freedom) * self.scatter / self._errors

    def half_width(self, one: Level, other: Level) -> float:
        """Half the width of the interval of their difference."""
        return self._errors * math.sqrt(one.variance + other.variance)

    def distance(self, one: Level, other: Level) -> float:
        """From 1 on, it is a step."""
        smallest = self.smallest + self.run_bias / min(len(one.positions), len(other.positions))
        noise = self._strictness * self.half_width(one, other)
        return abs(one.position - other.position) / max(smallest, noise)


def find_levels(
    readings: Sequence[Reading], noise: Noise, among: int = 1, new_code: Collection[int] = ()
) -> tuple[list[Level], StepThreshold]:
    """Starts with many short levels, and joins levels until all that are left differ.

    The first estimate of the scatter comes from the jumps between neighbours. Each joining then
    shows more of it, which may join more levels. The chance of a false step is shared `among` that
    many series. A move at a place with `new_code` may well be real, so it is no sign of scatter.
    """
    moves = [
        (after.position - before.position) / math.hypot(before.error, after.error)
        for before, after in itertools.pairwise(readings)
    ]
    jumps = [abs(move) for at, move in enumerate(moves, 1) if at not in new_code]
    creeps = _one_way(moves)
    typical = median_low([*jumps, _HALF, _HALF]) / _HALF
    widest = math.inf if noise.outliers and len(jumps) >= _LONG else noise.widest
    typical = 1.0 if creeps else min(max(1.0, typical), widest)
    quiet = typical <= noise.quiet
    run_bias = noise.run_bias_at(min((each.position for each in readings), default=0))
    chance = (_FALSE_STEP_IF_QUIET if quiet else _FALSE_STEP) / max(1, len(moves))
    shared = 1.0 if noise.outliers else _ANY_FALSE_STEP / among / max(1, len(moves))

    def fitted(deviations: Sequence[float], degrees_of_freedom: int) -> StepThreshold:
        squares = math.fsum(each * each for each in deviations)
        total = noise.known_as + degrees_of_freedom
        scatter = math.sqrt((noise.known_as + squares) / total)
        if not quiet:  # the model must not make a noisy series look steady
            scatter = max(scatter, math.sqrt(squares / max(1, degrees_of_freedom)))
        if not noise.outliers:
            scatter = min(scatter, noise.widest)
        return StepThreshold(noise.smallest, run_bias, chance, scatter, total, shared)

    # Jumps far beyond the typical one may be steps.
    small = [jump for jump in jumps if jump <= 3 * typical]
    threshold = fitted(small, len(small))
    levels = _join(list(_flat_runs(readings, noise.smallest / 2)), threshold)
    while not creeps:
        count = len(levels)
        if noise.outliers:
            levels = _absorb_outliers(levels, threshold)
        starts = {*(level.start for level in levels), *new_code}
        residuals = [min(each, max(_WILDEST, 3 * typical)) for each in _residuals(readings, starts)]
        threshold = fitted(residuals, len(readings) - len(starts))
        levels = _join(levels, threshold)
        if len(levels) == count:
            break
    return levels, threshold


def _one_way(moves: Sequence[float]) -> bool:
    """Noise goes to and fro. A history that does not, even without its largest move, creeps."""
    rest = sorted(moves, key=abs)[:-1]
    return len(moves) >= _FEWEST_TO_CREEP and all(
        abs(sum(each)) > _ONE_WAY * sum(map(abs, each)) for each in (moves, rest)
    )


def _flat_runs(readings: Sequence[Reading], band: float) -> Iterator[Level]:
    """Points within so narrow a band would be joined anyway, and this is much quicker."""
    start, low, high = 0, math.inf, -math.inf
    for at, (position, _) in enumerate(readings):
        low, high = min(low, position), max(high, position)
        if high - low > band:
            yield Level.of(readings, start, at)
            start, low, high = at, position, position
    if readings:
        yield Level.of(readings, start, len(readings))


def _residuals(readings: Sequence[Reading], starts: Collection[int]) -> Iterator[float]:
    """From the median of each stretch."""
    for start, stop in itertools.pairwise([*sorted(starts), len(readings)]):
        middle = median(position for position, _ in readings[start:stop])
        for position, error in readings[start:stop]:
            yield abs(position - middle) / error


def _join(levels: Sequence[Level], threshold: StepThreshold) -> list[Level]:
    """Always the two neighbours that differ least."""
    starting = {level.start: level for level in levels}
    stopping = {level.stop: level for level in levels}
    queue: list[tuple[float, int, int, int]] = []

    def consider(boundary: int) -> None:
        if boundary in starting and boundary in stopping:
            left, right = stopping[boundary], starting[boundary]
            if (distance := threshold.distance(left, right)) < 1:
                heapq.heappush(queue, (distance, left.start, boundary, right.stop))

    for level in levels:
        consider(level.start)
    while queue:
        _, start, boundary, stop = heapq.heappop(queue)
        left, right = stopping.get(boundary), starting.get(boundary)
        if left and right and (left.start, right.stop) == (start, stop):
            del stopping[boundary], starting[boundary]
            starting[start] = stopping[stop] = left.joined(right)
            consider(start)
            consider(stop)
    return sorted(starting.values(), key=lambda level: level.start)


def _absorb_outliers(levels: Sequence[Level], threshold: StepThreshold) -> list[Level]:
    """The newest level is never one: nothing shows yet that it will pass."""
    kept = list(levels[:1])
    for level, following in itertools.zip_longest(levels[1:], levels[2:]):
        previous = kept[-1]
        if _false_start(previous, level, following) or _blip(previous, level, following, threshold):
            kept[-1] = previous.joined(level)
        else:
            kept.append(level)
    return kept


def _false_start(first: Level, level: Level, following: Level | None) -> bool:
    rise = level.position - first.position
    # Outliers are mostly slow, so a fast start is believed from two points on.
    brief = first.stop <= (1 if rise > 0 else _BRIEF)
    outlasted = following is not None or len(level.positions) > _BRIEF
    return brief and outlasted and abs(rise) < _FAR_OUT_IF_OLDEST


def _blip(previous: Level, level: Level, following: Level | None, threshold: StepThreshold) -> bool:
    if following is None or len(level.positions) > _BRIEF:
        return False
    rise, fall = (level.position - each.position for each in (previous, following))
    # If it ends on a lasting level that is nearer than the old one, it was the start of that.
    lasts = len(following.positions) > _BRIEF and threshold.distance(previous, following) >= 1
    if rise * fall <= 0 or (lasts and abs(fall) < abs(rise)):
        return False
    lone_dip = rise < 0 and len(level.positions) == 1
    return lone_dip or min(abs(rise), abs(fall)) < _FAR_OUT
