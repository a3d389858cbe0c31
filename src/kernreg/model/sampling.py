"""The settings by which a workload chooses how many calls make one sample."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kernreg.stats import trimmed_mean


@dataclass(frozen=True)
class Sampling:
    """How one process turns calls into its one sample."""

    seconds: float = 0.025
    """Sampling stops after this long, provided that `min_calls` calls were made."""
    noise: float = 0.01
    """Sampling stops sooner if the standard error is within this share of the value."""
    min_calls: int = 10
    average: Callable[[Sequence[float]], float] = trimmed_mean

    def __post_init__(self) -> None:
        if not (0 <= self.seconds < math.inf and self.noise >= 0 and self.min_calls >= 1):
            raise ValueError("Sampling needs finite seconds >= 0, noise >= 0 and min_calls >= 1.")
