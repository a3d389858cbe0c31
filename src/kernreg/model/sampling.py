"""A workload's say in how many calls make a sample."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

# The share of values that is cut from each end.
TRIM = 0.2


def trimmed_mean(values: Sequence[float]) -> float:
    """Like a median it ignores outliers, and unlike one it sees between a timer's ticks."""
    cut = int(TRIM * len(values))
    return statistics.fmean(sorted(values)[cut : len(values) - cut])


def kept_count(count: int) -> int:
    """How many of this many values a trimmed mean keeps."""
    return count - 2 * int(TRIM * count)


def winsorised(values: Sequence[float]) -> list[float]:
    """With those that a trimmed mean cuts drawn in to the rest. Their spread gives its error."""
    cut, ordered = int(TRIM * len(values)), sorted(values)
    return [ordered[cut]] * cut + ordered[cut : len(values) - cut] + [ordered[-1 - cut]] * cut


@dataclass(frozen=True)
class Sampling:
    """How one process turns calls into its one sample."""

    seconds: float = 0.025
    """Calls end after this long, once there are `min_calls`."""
    noise: float = 0.01
    """They end sooner if the standard error is within this share of the value."""
    min_calls: int = 10
    average: Callable[[Sequence[float]], float] = trimmed_mean

    def __post_init__(self) -> None:
        if not (0 <= self.seconds < math.inf and self.noise >= 0 and self.min_calls >= 1):
            raise ValueError("Sampling needs finite seconds >= 0, noise >= 0 and min_calls >= 1.")
