"""Trimmed means, Yuen's test between two of them, and Student's t distribution.

scipy has all of this, but it would be most of a bundle for an offline host.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

# The share of values that a trimmed mean cuts from each end.
_TRIM = 0.2
# Beyond this, Student's distribution hardly changes, and its series only gets longer.
_MOST_DEGREES_OF_FREEDOM = 100
# The noise floor is knowledge from other runs, and counts as this many degrees of freedom.
_PRIOR_WEIGHT = 2


class Estimate(NamedTuple):
    """A value with its standard error."""

    value: float
    error: float
    degrees_of_freedom: int

    def minus(self, other: "Estimate") -> "Estimate":
        """Return the difference of two independent estimates, with Welch's degrees of freedom."""
        error = math.hypot(self.error, other.error)
        shares = ((side.error / error) ** 4 / side.degrees_of_freedom for side in (self, other))
        return Estimate(self.value - other.value, error, round(1 / sum(shares)))

    def half_width(self, alpha: float) -> float:
        """Return half the width of the interval that misses the true value at the rate `alpha`."""
        return critical_t(alpha, self.degrees_of_freedom) * self.error


def trimmed_mean(values: Sequence[float]) -> float:
    """A trimmed mean ignores outliers as a median does, but resolves less than a timer's tick."""
    kept = _trimmed(values)
    return math.fsum(kept) / len(kept)


def standard_error(values: Sequence[float]) -> float:
    """Return Yuen's standard error of the trimmed mean, which is 0 for a single value."""
    kept = _trimmed(values)
    winsorised = kept + [kept[0], kept[-1]] * ((len(values) - len(kept)) // 2)
    mean = math.fsum(winsorised) / len(values)
    squares = math.fsum((value - mean) ** 2 for value in winsorised)
    return math.sqrt(squares / max(1, len(kept) * (len(kept) - 1)))


def estimate(samples: Sequence[float], noise_floor: float) -> Estimate:
    """Return the trimmed mean of independent samples.

    A few samples can agree by luck, so their spread is never taken to be under `noise_floor`.
    """
    error = max(standard_error(samples), noise_floor / math.sqrt(len(samples)))
    return Estimate(trimmed_mean(samples), error, len(_trimmed(samples)) - 1 + _PRIOR_WEIGHT)


def _trimmed(values: Sequence[float]) -> list[float]:
    cut = int(_TRIM * len(values))
    return sorted(values)[cut : len(values) - cut]


def p_value(t: float, degrees_of_freedom: int) -> float:
    """Return the chance that Student's t lies further from zero than `t`, on either side."""
    angle = math.atan(abs(t) / math.sqrt(degrees_of_freedom))
    odd = degrees_of_freedom % 2
    term, total = math.cos(angle) if odd else 1.0, 0.0
    for power in range(odd, degrees_of_freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    within = math.sin(angle) * total
    return 1 - ((angle + within) * 2 / math.pi if odd else within)


def critical_t(alpha: float, degrees_of_freedom: int) -> float:
    """Return the t whose two-sided p-value is `alpha`."""
    return _critical_t(alpha, min(degrees_of_freedom, _MOST_DEGREES_OF_FREEDOM))


@cache
def _critical_t(alpha: float, degrees_of_freedom: int) -> float:
    low, high = 0.0, 1e9
    while high - low > 1e-6 * high:
        middle = (low + high) / 2
        low, high = (middle, high) if p_value(middle, degrees_of_freedom) > alpha else (low, middle)
    return high
