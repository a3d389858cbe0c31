"""The control call beside a host or wall time, by which times are put at one speed of the host."""

from collections.abc import Mapping
from statistics import median
from typing import NamedTuple

from kernreg.model.measurement import Case, Count, Measurement, Measurements, Metric

# With more launches than this, the driver's queue fills and the host waits for the device.
_QUEUE = 1000


class Control(NamedTuple):
    seconds: tuple[float, ...]
    """Beside each sample."""
    waiting: float
    """The part of a sample that is spent waiting for the device, which no host would shorten."""
    cpu: str
    """Another model divides its time differently between the call and the control."""

    @property
    def value(self) -> float:
        return median(self.seconds)

    def scaled(self, samples: tuple[float, ...], control: float) -> tuple[float, ...]:
        """As they would be on a host where the control takes this long."""
        pairs = zip(samples, self.seconds, strict=True)
        return tuple(s + max(0, s - self.waiting) * (control / own - 1) for s, own in pairs)


def waits_for_device(counts: Mapping[str, int]) -> bool:
    """Whether a call does so before it returns. One that was not watched may."""
    return counts.get(Count.SYNCHRONISATIONS, 1) > 0 or counts.get(Count.LAUNCHES, 0) > _QUEUE


def control_of(case: Case, own: Measurement, among: Measurements) -> Control | None:
    """Return None if no control was taken, or if the call waits for a time that is not known."""

    def sibling(metric: Metric) -> float | None:
        other = among.get(Case(f"{case.workload}.{metric}", case.params))
        return other.value if other and other.samples else None

    if not own.controls:
        return None
    blocks = waits_for_device(own.counts)
    waiting = sibling(Metric.GPU_TIME) if blocks or case.is_wall_time else 0.0
    if waiting and not blocks and (host := sibling(Metric.HOST_TIME)):
        # The device starts while the host still launches. The truth lies between these two.
        waiting = (waiting + min(waiting, max(0, own.value - host))) / 2
    return None if waiting is None else Control(own.controls, waiting, own.conditions.cpu)
