"""The small chart beside a finding. It needs no script."""

from collections.abc import Sequence
from itertools import dropwhile
from statistics import median
from typing import NamedTuple

from kernreg.model.control import Control
from kernreg.model.measurement import Outcome
from kernreg.model.revision import Revision
from kernreg.model.timeline import Point

_POINTS_EACH_WAY = 20
# The height stands for at least this share of the values, so that a small step looks small.
_LEAST_SPAN = 0.75

# A position from the top left of a box that is 100 wide and 30 high.
Spot = tuple[float, float]


class Sparkline(NamedTuple):
    line: list[Spot]
    gaps: list[Spot]
    """The versions that have no value."""
    step: Spot


def sparkline_of(track: Sequence[Point], step: Revision) -> Sparkline:
    # Releases from before the kernel existed are left out.
    track = list(dropwhile(lambda point: point.outcome is Outcome.SKIPPED, track))
    at = [point.revision for point in track].index(step)
    shown = track[max(0, at - _POINTS_EACH_WAY) : at + _POINTS_EACH_WAY + 1]
    values = {p.revision: _corrected(p, _control(track[at])) for p in shown if p.samples}
    low, high = min(values.values(), default=0), max(values.values(), default=0)
    middle = (low + high) / 2
    span = max(high - low, _LEAST_SPAN * abs(middle)) or 1

    spots = {}
    for place, point in enumerate(shown):
        height = (values[point.revision] - middle) / span if point.samples else 0.5
        across = place / max(1, len(shown) - 1)
        spots[point.revision] = round(100 * across, 1), round(15 - 30 * height, 1)
    gaps = [spot for revision, spot in spots.items() if revision not in values]
    return Sparkline([spots[revision] for revision in values], gaps, spots[step])


def _corrected(point: Point, reference: Control | None) -> float:
    """Correct a time to the speed that the CPU had when the reference was taken."""
    if reference and (control := _control(point)) and control.cpu == reference.cpu:
        return median(control.scaled(point.samples, reference.value))
    return point.value


def _control(point: Point) -> Control | None:
    return point.readings[0].control if point.samples and point.readings else None
