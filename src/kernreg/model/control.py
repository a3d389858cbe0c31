"""Correcting host and wall times for the speed of the CPU.

A host's speed varies by up to a factor of two, for milliseconds or for minutes. So a fixed piece of
work, the control, is timed after each call, and the call's time is scaled by it.
"""

from collections.abc import Mapping
from statistics import median
from typing import NamedTuple

from kernreg.model.measurement import Case, Count, Measurement, Measurements, Metric

# With more launches than this, the driver's queue fills and the host waits for the device.
_LAUNCH_QUEUE = 1000


class Control(NamedTuple):
    seconds: tuple[float, ...]
    """The control's time beside each sample."""
    waiting: float
    """The seconds of a sample that are spent waiting for the GPU, and so are not scaled."""
    cpu: str
    """The CPU's model. On another model the control has another ratio to the call."""

    @property
    def value(self) -> float:
        return median(self.seconds)

    def scaled(self, samples: tuple[float, ...], control: float) -> tuple[float, ...]:
        """Return the samples as they would be on a host whose control takes this many seconds."""
        pairs = zip(samples, self.seconds, strict=True)
        return tuple(s + max(0, s - self.waiting) * (control / actual - 1) for s, actual in pairs)


def waits_for_device(counts: Mapping[str, int]) -> bool:
    """Whether a call waits for the GPU before it returns. Without counts, assume that it does."""
    return (
        counts.get(Count.SYNCHRONISATIONS, 1) > 0 or counts.get(Count.LAUNCHES, 0) > _LAUNCH_QUEUE
    )


def control_of(case: Case, result: Measurement, among: Measurements) -> Control | None:
    """Return None if no control was timed, or if the time spent waiting for the GPU is unknown."""

    def sibling(metric: Metric) -> float | None:
        other = among.get(Case(f"{case.workload}.{metric}", case.params))
        return other.value if other and other.samples else None

    if not result.controls:
        return None
    blocks = waits_for_device(result.counts)
    waiting = sibling(Metric.GPU_TIME) if blocks or case.is_wall_time else 0.0
    if waiting and not blocks and (host := sibling(Metric.HOST_TIME)):
        # The GPU starts while the host is still launching. So the wait is at most the device time,
        # and at least the wall time less the host time. Take the middle.
        waiting = (waiting + min(waiting, max(0, result.value - host))) / 2
    return None if waiting is None else Control(result.controls, waiting, result.conditions.cpu)
