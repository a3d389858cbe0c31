"""The test of whether two stretches of one history differ by more than its noise.

The constants were chosen on the published history of NumPy's benchmarks.
"""

import itertools
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from kernreg.segmentation.history import History, positions_of, spikes_of
from kernreg.stats import critical_t

_USUAL_THRESHOLD, _LOWEST_THRESHOLD = 0.05, 0.001
# A step must exceed the threshold by this margin, which shrinks slowly as more results show it.
_MARGIN = 0.01
# No result is taken to have a smaller standard deviation than this.
_NOISE_FLOOR = 0.007
# In a quiet history, the threshold holds back most false steps, so the t test can be lenient.
_QUIET_SCATTER, _QUIET_MACHINE_SCATTER = 0.05, 0.025
# To allow for multiple tests, the lenient alpha is per 100 results, and the strict one per result.
_QUIET_ALPHA, _NOISY_ALPHA = 0.1, 0.001
# The prior estimate of the scatter counts as this many degrees of freedom.
_PRIOR_WEIGHT = 8
# A stretch is noise if a run of spikes is more likely than this to explain it. That keeps a count
# which is 0 or 1 at random from showing steps.
_SPIKE_RUN_ALPHA = 1e-6
# In normal noise, the mean spike is about this many standard deviations.
_MEAN_SPIKE = 0.5
# It takes this many histories, of this many results each, to tell how noisy a machine is.
_FEWEST_HISTORIES, _FEWEST_RESULTS = 10, 7


class Stretch(NamedTuple):
    """Consecutive results of one history."""

    start: int
    stop: int
    length: int
    positions: list[float]
    median: float
    mean: float
    width_variance: float
    """The sum of the variances that its results have because of their wide intervals."""

    @classmethod
    def of(cls, start: int, positions: list[float], width_variance: float) -> "Stretch":
        ordered, length = sorted(positions), len(positions)
        middle = (ordered[length // 2] + ordered[(length - 1) // 2]) / 2
        mean = sum(ordered) / length
        return cls(start, start + length, length, ordered, middle, mean, width_variance)

    def merged(self, later: "Stretch") -> "Stretch":
        width_variance = self.width_variance + later.width_variance
        return Stretch.of(self.start, self.positions + later.positions, width_variance)


class Noise(NamedTuple):
    """What is known of the noise of one history."""

    smallest: float
    """The smallest change that is reported, as a difference of positions."""
    spikes: Sequence[float]
    length: int
    noise_floor: float
    scatter: float = 0.0
    critical_value: float = 0.0

    @classmethod
    def of(cls, history: History, spikes: Sequence[float], machine_scatter: float) -> "Noise":
        threshold = _USUAL_THRESHOLD if history.threshold is None else history.threshold
        smallest, length = max(math.log1p(threshold), _LOWEST_THRESHOLD), len(history.values)
        # The machine's noise does not affect a metric that mostly repeats exactly, such as a count.
        repeats = sum(old == new for old, new in itertools.pairwise(history.values))
        noise_floor = max(_NOISE_FLOOR, machine_scatter if 2 * repeats < length - 1 else 0)
        # The first estimate errs on the low side, because merging cannot be undone.
        scatter = _scatter_of(spikes) / 2
        return cls(smallest, spikes, length, noise_floor).fitted(scatter, len(spikes))

    def fitted(self, scatter: float, degrees_of_freedom: int) -> "Noise":
        """Return a copy with a new estimate of the standard deviation of one result."""
        quiet = scatter <= _QUIET_SCATTER and self.noise_floor <= _QUIET_MACHINE_SCATTER
        alpha = _QUIET_ALPHA / max(1, self.length / 100) if quiet else _NOISY_ALPHA / self.length
        critical_value = critical_t(alpha, degrees_of_freedom + _PRIOR_WEIGHT)
        return self._replace(scatter=max(scatter, self.noise_floor), critical_value=critical_value)

    def half_width(self, one: Stretch, other: Stretch) -> float:
        return self.critical_value * math.sqrt(self._variance(one) + self._variance(other))

    def differ(self, one: Stretch, other: Stretch) -> bool:
        return self.distance(one, other) >= 1

    def distance(self, one: Stretch, other: Stretch) -> float:
        """Return the difference between two stretches, scaled so that 1 or more is a step."""
        # An outlier moves a mean, and chance moves a median of counts, so both must differ.
        size = min(abs(one.median - other.median), abs(one.mean - other.mean))
        shorter = min(one.length, other.length)
        least = self.smallest + _MARGIN / shorter**0.25
        distance = size / math.hypot(least, self.half_width(one, other))
        if distance >= 1 and self._spike_rate(size) ** shorter > _SPIKE_RUN_ALPHA:
            return math.nextafter(1, 0)  # Such neighbours are merged, but last of all.
        return distance

    def _spike_rate(self, size: float) -> float:
        return (len(self.spikes) - bisect_left(self.spikes, size)) / self.length

    def _variance(self, stretch: Stretch) -> float:
        return (self.scatter**2 + stretch.width_variance / stretch.length) / stretch.length


def _scatter_of(spikes: Sequence[float]) -> float:
    """Estimate the standard deviation of the noise that makes these spikes."""
    return sum(spikes) / max(1, len(spikes)) / _MEAN_SPIKE


def machine_scatters(histories: Sequence[History]) -> dict[str, float]:
    """Return the scatter of the typical history, for each unit that has enough histories."""
    scatters = defaultdict(list)
    for history in histories:
        if len(history.values) >= _FEWEST_RESULTS:
            scatters[history.unit].append(_scatter_of(spikes_of(positions_of(history))))
    return {
        unit: median(found) for unit, found in scatters.items() if len(found) >= _FEWEST_HISTORIES
    }
