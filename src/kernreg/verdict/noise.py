"""How far each metric moves when the code does not. docs/verdicts.md gives the reasons.

Spreads and changes are differences of logarithms, so 0.01 is about 1%.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median, median_low
from typing import NamedTuple

from kernreg.model.measurement import Case, Metric
from kernreg.model.sampling import kept_count, trimmed_mean, winsorised
from kernreg.model.timeline import Point, Timeline
from kernreg.model.units import parse_unit

# A few processes can agree by luck, so the usual spread counts for this many samples beside
# theirs. It never lowers their spread.
_USUAL_SAMPLES = 2
# A median of a few samples has about this many times the variance of their mean.
_MEDIAN_VARIANCE = 1.5
# The share of plain asv's own interval that tells how far a result may be off.
_WIDTH_WEIGHT = 0.04
# An interval tells of a disturbance by what it exceeds this many usual ones. All that counts as
# error, up to a share which still lets a large step show.
_USUAL_WIDTHS, _MOST_DOUBT = 6, 0.05
# Where the typical case scatters by more than this, none is taken for quiet.
_NOISY_MACHINE = 0.025
_HUGE, _LEAST_THRESHOLD = 1e300, 0.001
# A call does not follow its control exactly. This share of a scaling counts as its error.
_MISMATCH = 0.05
# A host seldom swings further. A slower control may be the doing of the library.
_WIDEST_SWING = math.log(2)


class Reading(NamedTuple):
    """One run of one case: where it lies, and the standard error of that."""

    position: float
    error: float


@dataclass(frozen=True)
class Noise:
    smallest: float
    """A smaller change is never reported."""
    margin: float
    """A case is the same once a change of this size is ruled out."""
    process: float = 0.0
    """The usual spread between processes."""
    run: float = 0.001
    """The usual spread between runs, which all the processes of one run share."""
    widest: float = 1.0
    """A history that jumps about by more than this many standard errors has really changed."""
    known_as: int = 8
    """The usual spreads count for this many points beside those of a history."""
    jitter: float = 0.0
    """In the metric's unit. It adds to both spreads, and so tells on small values."""
    drifts: bool = False
    """Whatever spreads a run's processes also moves whole runs, by as much again."""
    run_bias: tuple[float, float] = (0.0, 0.0)
    """How far a lone run can be off with no sign of it: a share, and at most this amount."""
    outliers: bool = False
    """A run is one process, so now and then one lands far from the rest."""
    quiet: float = 0.0
    """A series with outliers is quiet if its typical jump is within this many standard errors."""
    negligible: float = 1e-18
    """Values below this count as zero."""
    control: float = 0.0
    """If set, times are read as they would be beside a control of these seconds, on this `cpu`."""
    cpu: str = ""
    usual_width: float = math.inf
    """Of plain asv's intervals in this history, as a share of the value."""
    higher_is_better: bool = False

    def covers(self, point: Point) -> bool:
        if not self.control:
            return bool(point.samples)
        return self._on_its_cpu(point) and self._scaling(point) <= _WIDEST_SWING

    def leaps(self, earlier: Point, point: Point) -> bool:
        """Whether it is slower by more than a swing of the host, both as measured and as scaled."""
        least = min(point.value, self.value(point))
        return self._on_its_cpu(point) and least > math.exp(_WIDEST_SWING) * self.value(earlier)

    def value(self, point: Point) -> float:
        return trimmed_mean(self._samples(point)) if self.control else point.value

    def position(self, value: float) -> float:
        """A logarithm that can also take zero and negative values. Higher is worse."""
        position = math.asinh(max(-_HUGE, min(value / self.negligible, _HUGE)))
        return -position if self.higher_is_better else position

    def read(self, point: Point, *, interleaved: bool = False) -> Reading:
        """Interleaved versions share their run, and with it that run's offset."""
        value, count = self.value(point), len(point.samples)
        if not self.process:
            width = self._share(point.width, value)
            doubt = min(max(0, width - _USUAL_WIDTHS * self.usual_width), _MOST_DOUBT)
            return Reading(self.position(value), math.hypot(self.run, _WIDTH_WEIGHT * width, doubt))
        positions = list(map(self.position, self._samples(point)))
        squares = _squares_of_trimmed(positions) if self.control else _squares(positions)
        jitter = self._share(self.jitter, value)
        usual = _USUAL_SAMPLES * (self.process**2 + (jitter / 2) ** 2)
        spread = max((squares + usual) / (count - 1 + _USUAL_SAMPLES), squares / max(1, count - 1))
        variance = (1 if self.control else _MEDIAN_VARIANCE) * spread / count
        variance += (_MISMATCH * self._scaling(point)) ** 2
        if not interleaved:
            variance += self.run**2 + jitter**2 + self.drifts * spread
        return Reading(self.position(value), math.sqrt(variance))

    def degrees_of_freedom(self, point: Point) -> int:
        """Of its own spread. A lone sample has none, and gets the usual one."""
        count = len(point.samples)
        return max(1, (kept_count(count) if self.control else count) - 1)

    def run_bias_at(self, position: float) -> float:
        share, amount = self.run_bias
        value = abs(math.sinh(position)) * self.negligible
        return share if amount >= share * value else amount / value

    def margin_at(self, value: float) -> float:
        return max(self.margin, 5 * self._share(self.jitter, value))

    def _on_its_cpu(self, point: Point) -> bool:
        return point.control is not None and point.control.cpu == self.cpu

    def _samples(self, point: Point) -> tuple[float, ...]:
        control = point.control if self.control else None
        return control.scaled(point.samples, self.control) if control else point.samples

    def _scaling(self, point: Point) -> float:
        control = point.control if self.control else None
        return abs(math.log(control.value / self.control)) if control else 0.0

    def _share(self, amount: float, value: float) -> float:
        return amount / max(abs(value), amount, self.negligible)


def _squares(values: Sequence[float]) -> float:
    mean = math.fsum(values) / len(values)
    return math.fsum((each - mean) ** 2 for each in values)


def _squares_of_trimmed(values: Sequence[float]) -> float:
    """Yuen's: those of values whose plain mean would vary as the trimmed mean of these does."""
    count, kept = len(values), kept_count(len(values))
    return _squares(winsorised(values)) * count * (count - 1) / max(1, kept * (kept - 1))


_OF_HOSTS = (0.55, 100e-6)
DEVICE = Noise(smallest=0.01, margin=0.02, process=0.002, run=0.002, widest=5, jitter=0.035e-6)
HOST = Noise(
    smallest=0.05, margin=0.25, process=0.03, run=0.02, widest=3, drifts=True, run_bias=_OF_HOSTS
)
CONTROLLED = Noise(smallest=0.05, margin=0.15, process=0.025, run=0.008, widest=3, known_as=24)
FIRST_CALL = Noise(smallest=0.2, margin=0.4, process=0.05, run=0.06, widest=2, drifts=True)
MEMORY = Noise(smallest=0.01, margin=0.02, process=0.001, negligible=1)
# Another order of summation changes the error a little, and that is no news.
ERROR = Noise(smallest=math.log(2), margin=1, process=0.01, widest=100, negligible=1e-6)
# Plain asv takes all of a result's samples in one or two processes, so they say little.
PLAIN_ASV = Noise(
    smallest=0.05,
    margin=0.2,
    run=0.007,
    widest=20,
    run_bias=(0.0175, math.inf),
    outliers=True,
    quiet=7,
)

_BY_METRIC: dict[str, Noise] = {
    Metric.GPU_TIME: DEVICE,
    Metric.FIRST_CALL: FIRST_CALL,
    Metric.PEAK_MEMORY: MEMORY,
    Metric.ERROR: ERROR,
}


def noise_in(timeline: Timeline, case: Case) -> Noise:
    """Of plain asv's results, only device time may have each sample from a process of its own."""
    points = timeline.tracks.get(case, ()) if case.metric == Metric.GPU_TIME else ()
    independent = not timeline.plain or any(len(point.samples) > 1 for point in points)
    noise = _BY_METRIC.get(case.metric, HOST) if independent else _of_plain_asv(timeline, case)
    if (unit := parse_unit(timeline.definitions[case.benchmark].unit)).is_time:
        noise = replace(noise, run_bias=(noise.run_bias[0], noise.run_bias[1] / unit.scale))
    if (threshold := timeline.thresholds.get(case)) is not None:
        smallest = max(math.log1p(threshold), _LEAST_THRESHOLD)
        noise = replace(noise, smallest=smallest, margin=max(noise.margin, 2 * smallest))
    return replace(noise, higher_is_better=timeline.definitions[case.benchmark].higher_is_better)


def _of_plain_asv(timeline: Timeline, case: Case) -> Noise:
    scatter = timeline.scatters.get(timeline.definitions[case.benchmark].unit, 0)
    noise = replace(PLAIN_ASV, run=scatter, quiet=0) if scatter > _NOISY_MACHINE else PLAIN_ASV
    points = [point for point in timeline.tracks.get(case, ()) if point.samples]
    if widths := [point.width / abs(point.value) for point in points if point.value]:
        noise = replace(noise, usual_width=median(widths))
    values = [point.value for point in points]
    if values[1:] and min(values) <= 0 <= max(values):
        # Around zero, ratios say nothing.
        jump = median_low(abs(after - before) for before, after in itertools.pairwise(values))
        noise = replace(noise, negligible=max(noise.negligible, min(jump, _HUGE)))
    return noise


def controlled(points: Iterable[Point], newest: Point) -> Noise | None:
    """At the usual speed of the host of `newest`, among these. None if that has no control."""
    if not newest.control:
        return None
    cpu = newest.control.cpu
    controls = [p.control.value for p in points if p.control and p.control.cpu == cpu]
    return replace(CONTROLLED, control=median_low(controls or [newest.control.value]), cpu=cpu)
