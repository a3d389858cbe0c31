"""Bottom-up segmentation: neighbouring levels are merged until all that are left differ."""

import heapq
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median_high, median_low

from kernreg.segmentation.history import History, positions_of, spikes_of, width_variances_of
from kernreg.segmentation.noise import Noise, Stretch, machine_scatters

# An excursion of one or two results is an outlier, unless it reaches 1.75×. The oldest result has
# a neighbour on one side only, so it is an outlier only within 1.25×.
_BRIEF, _FAR_OUT, _FAR_OUT_IF_OLDEST = 2, math.log(1.75), math.log(1.25)
# Residuals are capped at the greater of these, so that an outlier cannot hide a step.
_LARGEST_RESIDUAL, _LARGEST_RESIDUAL_IN_SCATTERS = 0.15, 8


@dataclass(frozen=True, eq=False)
class Level:
    """A stretch of results with one value. Levels are compared by identity."""

    value: float
    """The median, in the metric's unit."""
    position: float
    """The median on a log-like scale, on which higher is worse."""
    smallest: float
    """The smallest change that is reported, on that scale."""
    _stretch: Stretch = field(repr=False)
    _noise: Noise = field(repr=False)

    def half_width(self, other: "Level") -> float:
        """Return half the width of the interval of the difference between the two positions."""
        return self._noise.half_width(self._stretch, other._stretch)

    def differs_from(self, other: "Level") -> bool:
        """Return True if there is a step between this level and another of the same history."""
        return self._noise.differ(self._stretch, other._stretch)


def segment(histories: Sequence[History]) -> list[list[Level]]:
    """Return the level of each result, given all histories of one machine and environment."""
    scatters = machine_scatters(histories)
    return [_levels_of(history, scatters.get(history.unit, 0)) for history in histories]


def _levels_of(history: History, machine_scatter: float) -> list[Level]:
    positions = positions_of(history)
    noise = Noise.of(history, spikes_of(positions), machine_scatter)
    stretches = _merge(list(_flat_runs(positions, width_variances_of(history), noise)), noise)
    limit = max(_LARGEST_RESIDUAL, _LARGEST_RESIDUAL_IN_SCATTERS * noise.scatter)
    # Each round of merging shows more of the scatter, which may merge further stretches.
    previous_count = 0
    while len(stretches) != previous_count:
        previous_count, stretches = len(stretches), _absorb_outliers(stretches, noise)
        squares = sum(
            min(abs(position - stretch.median), limit) ** 2
            for stretch in stretches
            for position in stretch.positions
        )
        degrees_of_freedom = len(positions) - len(stretches)
        noise = noise.fitted(math.sqrt(squares / max(1, degrees_of_freedom)), degrees_of_freedom)
        stretches = _merge(stretches, noise)
    levels: list[Level] = []
    for stretch in stretches:
        values = history.values[stretch.start : stretch.stop]
        value = median_low(values) / 2 + median_high(values) / 2  # Their sum could overflow.
        levels += [Level(value, stretch.median, noise.smallest, stretch, noise)] * stretch.length
    return levels


def _flat_runs(positions: list[float], variances: list[float], noise: Noise) -> Iterator[Stretch]:
    """Group results that lie so close together that they would be merged anyway, to save time."""
    starts, low, high = [], -math.inf, math.inf
    for index, position in enumerate(positions):
        low, high = min(low, position), max(high, position)
        if high - low > noise.smallest / 2:
            starts.append(index)
            low = high = position
    for start, stop in itertools.pairwise([*starts, len(positions)]):
        yield Stretch.of(start, positions[start:stop], sum(variances[start:stop]))


def _merge(stretches: Sequence[Stretch], noise: Noise) -> list[Stretch]:
    """Merge the two neighbours that differ least, for as long as any do not differ."""
    by_start = {stretch.start: stretch for stretch in stretches}
    by_stop = {stretch.stop: stretch for stretch in stretches}
    queue: list[tuple[float, int, int, int]] = []

    def consider(boundary: int) -> None:
        left, right = by_stop.get(boundary), by_start.get(boundary)
        if left and right and (distance := noise.distance(left, right)) < 1:
            heapq.heappush(queue, (distance, left.start, boundary, right.stop))

    for stretch in stretches:
        consider(stretch.start)
    while queue:
        _, start, boundary, stop = heapq.heappop(queue)
        left, right = by_stop.get(boundary), by_start.get(boundary)
        if left and right and (left.start, right.stop) == (start, stop):
            del by_stop[boundary], by_start[boundary]
            by_start[start] = by_stop[stop] = left.merged(right)
            consider(start)
            consider(stop)
    return [by_start[start] for start in sorted(by_start)]


def _absorb_outliers(stretches: Sequence[Stretch], noise: Noise) -> list[Stretch]:
    """Merge outliers into a neighbour. The newest stretch is no outlier, since it may yet last."""
    kept = list(stretches[:1])
    for following in stretches[1:]:
        suspect, lasts = kept[-1], following.length > _BRIEF
        fall = suspect.median - following.median
        if len(kept) == 1:
            if suspect.length == 1 and lasts and abs(fall) < _FAR_OUT_IF_OLDEST:
                following = kept.pop().merged(following)
        elif suspect.length <= _BRIEF and (rise := suspect.median - kept[-2].median) * fall > 0:
            previous = kept[-2]
            begins_step = lasts and abs(fall) < abs(rise) and noise.differ(previous, following)
            if min(abs(rise), abs(fall)) < _FAR_OUT and not begins_step:
                kept[-2:] = [previous.merged(suspect)]
            elif rise < 0 and suspect.length == 1 and not begins_step:
                # The end of a lone dip would be a regression that no commit ever fixes. Its value
                # is left out, since it would swamp the mean.
                kept[-2:] = [previous.merged(Stretch.of(suspect.start, [previous.median], 0))]
        kept.append(following)
    return kept
