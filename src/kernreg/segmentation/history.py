"""The results of one case, and their positions: logarithms, in which 0.01 is about 1%."""

import itertools
import math
from collections.abc import Sequence
from statistics import median, median_low
from typing import NamedTuple

_NEGLIGIBLE, _HUGE = 1e-18, 1e300
# An interval that is wider than usual shows a disturbed run. This share of the excess counts as
# the result's standard error, up to a limit that still lets a large step show.
_WIDTH_WEIGHT, _LARGEST_WIDTH_ERROR = 0.7, 0.1
# The largest spike of a history is ignored as untypical, and one more for each 100 results.
_RESULTS_PER_RARE_SPIKE = 100


class History(NamedTuple):
    """The results of one case on one machine that have a value, oldest first."""

    values: Sequence[float]
    widths: Sequence[float]
    """The width of asv's 99% interval for each value, or 0 if it is unknown."""
    unit: str
    """Histories of one unit together tell how noisy the machine is."""
    threshold: float | None
    """The share from the config's `regressions_thresholds`, which replaces the usual 5%."""
    higher_is_better: bool


def positions_of(history: History) -> list[float]:
    """Return the values on a logarithmic scale that also takes zero. Higher is worse."""
    values, scale = history.values, _NEGLIGIBLE
    if values and min(values) <= 0 <= max(values):
        # Ratios mean nothing around zero, so the scale is linear up to the typical jump.
        jumps = [abs(new - old) for old, new in itertools.pairwise(values) if new != old]
        scale = min(max(scale, median_low(jumps or [0])), _HUGE)
    sign = -1 if history.higher_is_better else 1
    return [sign * math.asinh(max(-_HUGE, min(value / scale, _HUGE))) for value in values]


def width_variances_of(history: History) -> list[float]:
    """Return the variance that each result has because its interval is unusually wide."""
    shares = [
        width / abs(value) if 0 < width < abs(value) else float(width > 0)
        for value, width in zip(history.values, history.widths, strict=True)
    ]
    usual = median([share for share in shares if share] or [0])
    errors = (_WIDTH_WEIGHT * max(0, share - usual) for share in shares)
    return [min(error, _LARGEST_WIDTH_ERROR) ** 2 for error in errors]


def spikes_of(positions: Sequence[float]) -> list[float]:
    """Return how far each result lies outside its two neighbours, sorted, without the largest.

    Noise goes up and down again, so it makes spikes. Steps and a steady creep make none.
    """
    triples = zip(positions, positions[1:], positions[2:], strict=False)
    spikes = sorted(
        min(abs(middle - before), abs(middle - after))
        if (middle > before) == (middle > after)
        else 0.0
        for before, middle, after in triples
    )
    return spikes[: -1 - len(positions) // _RESULTS_PER_RARE_SPIKE]
