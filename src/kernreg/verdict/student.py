"""Student's t distribution, for whole degrees of freedom. scipy would be most of a bundle."""

import math
from functools import cache

# Beyond this the distribution hardly changes, and the series below only gets longer.
_MOST_DEGREES = 100


def tail(t: float, degrees_of_freedom: int) -> float:
    """The chance of a value further from zero than `t`, on either side."""
    angle = math.atan(abs(t) / math.sqrt(degrees_of_freedom))
    odd = degrees_of_freedom % 2
    term, total = math.cos(angle) if odd else 1.0, 0.0
    for power in range(odd, degrees_of_freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    within = math.sin(angle) * total
    return 1 - ((angle + within) * 2 / math.pi if odd else within)


def critical(chance: float, degrees_of_freedom: int) -> float:
    """The `t` whose tail is this chance."""
    return _critical(chance, min(degrees_of_freedom, _MOST_DEGREES))


@cache
def _critical(chance: float, degrees_of_freedom: int) -> float:
    low, high = 0.0, 1e9
    while high - low > 1e-6 * high:
        middle = (low + high) / 2
        low, high = (middle, high) if tail(middle, degrees_of_freedom) > chance else (low, middle)
    return high
