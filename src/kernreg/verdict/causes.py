"""Why a case changed, as far as the stored results show."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

from kernreg.model.kernels import by_short_name
from kernreg.model.measurement import Case, Conditions, Disturbance, Kernel, Measurement, Metric
from kernreg.verdict.changes import Change

# A kernel has a part in a change if it accounts for this share of it.
_PART = 0.1


class Place(StrEnum):
    DEVICE = "device"
    HOST = "host"


_PLACES: dict[str, Place] = {Metric.GPU_TIME: Place.DEVICE, Metric.HOST_TIME: Place.HOST}


class KernelChange(NamedTuple):
    before: Kernel | None
    after: Kernel | None

    @property
    def gain(self) -> float:
        """In seconds."""
        then, now = (kernel.seconds if kernel else 0.0 for kernel in self)
        return now - then


@dataclass(frozen=True)
class Cause:
    place: Place | None = None
    times: Mapping[Place, tuple[float, float]] = field(default_factory=dict)
    """Of the same shape, before and after."""
    kernels: tuple[KernelChange, ...] = ()
    """Those that came, went, or have a part in the change; the largest part first."""
    conditions: Mapping[str, tuple[str | None, str | None]] = field(default_factory=dict)
    """What changed besides the library."""
    disturbances: tuple[Disturbance, ...] = ()


def cause_of(change: Change) -> Cause:
    if not change.then or change.case not in change.now.details():
        return Cause()
    sides = change.then.details(), change.now.details()
    then, now = (side[change.case] for side in sides)
    cause = Cause(
        conditions=dict(_differences(then.conditions, now.conditions)),
        disturbances=tuple(sorted({*then.disturbances, *now.disturbances})),
    )
    metric = change.case.metric
    if not change.shift or not (change.case.is_wall_time or metric in _PLACES):
        return cause

    pairs: dict[Place, tuple[Measurement, Measurement]] = {}
    for name, where in _PLACES.items():
        sibling = Case(f"{change.case.workload}.{name}", change.case.params)
        one, other = (side.get(sibling) for side in sides)
        if one and other and one.samples and other.samples and one.version == other.version:
            pairs[where] = one, other
    times = {where: (one.value, other.value) for where, (one, other) in pairs.items()}
    place = _PLACES.get(metric) or _place_of(now.value - then.value, times)
    kernels = _kernel_changes(*pairs[place]) if place is Place.DEVICE else ()
    return replace(cause, place=place, times=times, kernels=kernels)


def _place_of(gain: float, times: Mapping[Place, tuple[float, float]]) -> Place | None:
    """Of a change in wall time: the device, if its own change is half of that or more."""
    if Place.DEVICE not in times or not gain:
        return None
    before, after = times[Place.DEVICE]
    return Place.DEVICE if (after - before) / gain >= 0.5 else Place.HOST


def _kernel_changes(then: Measurement, now: Measurement) -> tuple[KernelChange, ...]:
    before, after = by_short_name(then.kernels), by_short_name(now.kernels)
    least = _PART * abs(now.value - then.value)
    changes = (KernelChange(before.get(name), after.get(name)) for name in {**before, **after})
    parts = (c for c in changes if not (c.before and c.after) or abs(c.gain) >= least)
    return tuple(sorted(parts, key=lambda change: -abs(change.gain)))


def _differences(
    then: Conditions, now: Conditions
) -> Iterator[tuple[str, tuple[str | None, str | None]]]:
    pairs = {
        **{name: (old, now.versions.get(name, old)) for name, old in then.versions.items()},
        **{name: (then.env.get(name), now.env.get(name)) for name in {**then.env, **now.env}},
        "CPU": (then.cpu, now.cpu),
    }
    return ((name, pair) for name, pair in pairs.items() if pair[0] != pair[1])
