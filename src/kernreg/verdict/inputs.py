"""What each stored result brings to a comparison with any other."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

from kernreg.model.timeline import Point, distinct, new_code_in
from kernreg.verdict.levels import StepThreshold, find_levels
from kernreg.verdict.noise import Noise
from kernreg.verdict.student import critical

# The chance that a report on unchanged code has any `worse` or `better`. Its cases share it.
FALSE_REPORT = 0.05
# For a case by itself: what makes it suspect, and what clears it.
ALONE = 0.05
# In a longer history, no one point tells on the scatter.
_SHORT = 30


class ComparisonInputs(NamedTuple):
    """With two of these, a page can judge a pair that nobody has compared before."""

    position: float
    error: float
    smallest: float
    """The least change that counts."""
    run_bias: float
    """What comes on top of that, if this is the lower of the two."""
    margin: float
    """The change to rule out, if this is the base."""
    sure: float
    """The standard errors that prove a change, if this is the head."""
    suspect: float
    """And those that raise a doubt."""


def thresholds(track: Sequence[Point], noise: Noise) -> Callable[[str], StepThreshold]:
    """For the name of a head, how much the history scatters from run to run."""
    valued = distinct(filter(noise.covers, track))
    readings = list(map(noise.read, valued))
    if len(valued) > _SHORT:
        whole = find_levels(readings, noise, new_code=new_code_in(valued))[1]
        return lambda head: whole

    def without(head: str) -> StepThreshold:
        """With its own point in a short history, a change would count as that history's noise."""
        kept = [point.revision.name != head for point in valued]
        new_code = new_code_in(compress(valued, kept))
        return find_levels(list(compress(readings, kept)), noise, new_code=new_code)[1]

    return without


def comparison_inputs(
    track: Sequence[Point], noise: Noise, tests: int
) -> Iterator[ComparisonInputs | None]:
    """One for each point, in a report of `tests` cases. None where `noise` covers no value."""
    threshold_for = thresholds(track, noise)
    for point in track:
        if not noise.covers(point):
            yield None
            continue
        (position, error), threshold = noise.read(point), threshold_for(point.revision.name)
        yield ComparisonInputs(
            position,
            error,
            noise.smallest,
            noise.run_bias_at(position),
            noise.margin_at(noise.value(point)),
            critical(FALSE_REPORT / tests, threshold.degrees_of_freedom) * threshold.scatter,
            critical(ALONE, threshold.degrees_of_freedom) * threshold.scatter,
        )
