"""The stopping rule: make calls until their times are steady and precise, or time is up."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from kernreg.model.sampling import Sampling
from kernreg.stats import standard_error, trimmed_mean

_Call = TypeVar("_Call")

# Fewer calls than this can look precise by chance, and fewer seconds can look steady.
_ENOUGH_CALLS = 32
_ENOUGH_SECONDS = 0.005
# A difference between early and late calls is drift when it exceeds this many standard errors.
_DRIFT = 3
_SHORTEST_HALF = 5
# No batch begins after this share of the time, when starting its trace would use up the rest.
_LAST_START = 2 / 3


def collect(
    batch: Callable[[Iterator[int]], Sequence[_Call]],
    measures: Sequence[Callable[[_Call], float]],
    sampling: Sampling,
) -> Sequence[_Call]:
    """Make calls until all `measures` of them are precise, and return those after the warm-up.

    `batch` makes one call for each turn that it is given. The rule is applied between batches,
    because a trace can be read only once it has ended.
    """
    began = time.perf_counter()
    calls: list[_Call] = []

    def needs_more(made: int, share: float = 1) -> bool:
        return made < sampling.min_calls or time.perf_counter() - began < share * sampling.seconds

    def turns(made: int) -> Iterator[int]:
        for turn in range(max(_ENOUGH_CALLS, made)):
            if not needs_more(made + turn):
                return
            yield turn

    while True:
        calls += batch(turns(len(calls)))
        series = [list(map(measure, calls)) for measure in measures]
        start = max(warm_up_length(values, sampling.noise) for values in series)
        precise = len(calls) - start >= max(_ENOUGH_CALLS, sampling.min_calls) and all(
            standard_error(values[start:]) <= sampling.noise * trimmed_mean(values[start:])
            for values in series
        )
        settled = precise and time.perf_counter() - began >= _ENOUGH_SECONDS
        if settled or not needs_more(len(calls), _LAST_START):
            return calls[start:]


def warm_up_length(values: Sequence[float], noise: float) -> int:
    """Return how many values to drop. The earlier half is dropped for as long as it is slower."""
    start = 0
    while (half := (len(values) - start) // 2) >= _SHORTEST_HALF:
        early, late = values[start : start + half], values[start + half :]
        level = trimmed_mean(late)
        margin = _DRIFT * math.sqrt(2) * standard_error(late)
        if trimmed_mean(early) - level <= max(margin, noise * level):
            break
        start += half
    return start
