"""The small chart beside a finding. It needs no script."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile
from statistics import median

from kernreg.model.control import Control
from kernreg.model.measurement import Outcome
from kernreg.model.revision import Revision
from kernreg.model.timeline import Point

_POINTS_EACH_WAY = 20
# The height stands for at least this share of the values, so that a small step looks small.
_LEAST_SPAN = 0.75

Spot = tuple[float, float]


@dataclass(frozen=True)
class Sparkline:
    """From the top left of a box that is 100 wide and 30 high."""

    line: list[Spot]
    gaps: list[Spot]
    """Where there is no value."""
    step: Spot

    @classmethod
    def of(cls, track: Sequence[Point], step: Revision) -> "Sparkline":
        # Releases from before the kernel existed are left out.
        track = list(dropwhile(lambda point: point.outcome is Outcome.SKIPPED, track))
        at = next(at for at, point in enumerate(track) if point.revision == step)
        shown = track[max(0, at - _POINTS_EACH_WAY) : at + _POINTS_EACH_WAY + 1]
        reference = _control(track[at])

        def value(point: Point) -> float:
            """Times are corrected to the speed that the CPU had at the step."""
            if reference and (control := _control(point)) and control.cpu == reference.cpu:
                return median(control.scaled(point.samples, reference.value))
            return point.value

        values = [value(point) for point in shown if point.samples] or [0.0]
        middle = (min(values) + max(values)) / 2
        span = max(max(values) - min(values), _LEAST_SPAN * abs(middle)) or 1

        def spot(place: int, point: Point) -> Spot:
            height = (value(point) - middle) / span if point.samples else 0.5
            return round(100 * place / max(1, len(shown) - 1), 1), round(15 - 30 * height, 1)

        spots = [(point, spot(place, point)) for place, point in enumerate(shown)]
        return cls(
            [at for point, at in spots if point.samples],
            [at for point, at in spots if not point.samples],
            next(at for point, at in spots if point.revision == step),
        )


def _control(point: Point) -> Control | None:
    return point.readings[0].control if point.samples and point.readings else None
