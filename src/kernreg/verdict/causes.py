"""Why a case changed, as far as the stored results show."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from statistics import median

from kernreg.model.control import control_of
from kernreg.model.kernels import code_of
from kernreg.model.measurement import (
    Case,
    Conditions,
    Disturbance,
    Measurement,
    Measurements,
    Metric,
)
from kernreg.model.revision import Revision
from kernreg.model.timeline import Point
from kernreg.stats import trimmed_mean
from kernreg.verdict.attribution import PART, Attribution, KernelChange, paired
from kernreg.verdict.changes import Change, Verdict
from kernreg.verdict.traces import attribution_of

_Differences = Mapping[str, tuple[str | None, str | None]]
# The packages that compile or supply kernels, the driver, and environment variables.
_MAKES_CODE = re.compile(r"^torch$|triton|nvidia|cuda|kernel|flash|gemm|^driver$|^[A-Z0-9]+_")


class Place(StrEnum):
    DEVICE = "device"
    HOST = "host"


_PLACES: dict[str, Place] = {Metric.GPU_TIME: Place.DEVICE, Metric.HOST_TIME: Place.HOST}


@dataclass(frozen=True)
class Cause:
    places: tuple[Place, ...] = ()
    """Where the time changed, the device first."""
    times: Mapping[Place, tuple[float, float]] = field(default_factory=dict)
    """The device and host time of the same shape, before and after."""
    kernels: tuple[KernelChange, ...] = ()
    """The kernels that came, went, or have a part in the change, the largest part first."""
    conditions: _Differences = field(default_factory=dict)
    """The packages, variables and hardware that changed besides the library."""
    disturbances: tuple[Disturbance, ...] = ()
    counts: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """The counts of the host's work in one call that grew."""
    without_code: tuple[Revision, ...] = ()
    """The sides of a change on the device whose machine code is not all known."""
    attribution: Attribution | None = None
    """How the change of a step or a program is split among its kernels."""

    @property
    def has_new_code(self) -> bool:
        """Whether a kernel with a part in the change has other machine code than it had."""
        codes = ({k.config.code for k in pair if k and k.config} for pair in self.kernels)
        return any(len(pair - {""}) > 1 for pair in codes)

    @property
    def suspects(self) -> _Differences:
        """The conditions that could be the cause. Few of them can give a kernel new code."""
        changed = self.conditions.items()
        return {
            name: pair
            for name, pair in changed
            if _MAKES_CODE.search(name) or not self.has_new_code
        }


def place_of(change: Change) -> Place | None:
    """A change of wall time is on the device if device time accounts for half of it or more."""
    if not change.shift or change.shift.verdict is Verdict.SAME:
        return None
    if not change.case.is_wall_time:
        return _PLACES.get(change.case.metric)
    device, gain = measured_pair(change, Metric.GPU_TIME), change.shift.gain
    if not (device and gain):
        return None
    return Place.DEVICE if (device[1].value - device[0].value) / gain >= 0.5 else Place.HOST


def cause_of(change: Change) -> Cause:
    """Return the cause of one case. `Finding.cause_of` adds what the finding's others show."""
    if not change.then:
        return Cause()
    sides = change.then.details(), change.now.details()
    if not all(change.case in side for side in sides):
        return Cause(conditions=_changed(dict(change.then.machine), dict(change.now.machine)))
    then, now = (side[change.case] for side in sides)
    cause = Cause(
        conditions=_differences(then.conditions, now.conditions),
        disturbances=tuple(sorted({*then.reported_disturbances, *now.reported_disturbances})),
    )
    is_time = change.case.is_wall_time or change.case.metric in _PLACES
    if not (change.shift and is_time) or change.shift.verdict is Verdict.SAME:
        return cause
    if whole := attribution_of(change):
        return _attributed(cause, whole)

    pairs = {at: pair for name, at in _PLACES.items() if (pair := measured_pair(change, name))}
    times = {where: (old.value, new.value) for where, (old, new) in pairs.items()}
    if change.shift.control and Place.HOST in pairs:
        case = _sibling(change, Metric.HOST_TIME)
        old, new = (_scaled(case, side, change.shift.control) for side in sides)
        times[Place.HOST] = old, new
    counts = {name: (then.counts.get(name, count), count) for name, count in now.counts.items()}
    counts = {name: pair for name, pair in counts.items() if pair[1] > pair[0]}
    place = place_of(change)
    cause = replace(cause, places=(place,) if place else (), times=times, counts=counts)
    if place is not Place.DEVICE:
        return cause
    ends = zip((change.then.revision, change.after), pairs[place], strict=True)
    without_code = tuple(revision for revision, result in ends if not code_of(result.kernels))
    return replace(cause, kernels=_kernel_changes(*pairs[place]), without_code=without_code)


def measured_pair(change: Change, metric: str) -> tuple[Measurement, Measurement] | None:
    """Return this metric of the change's shape, before and after, if both have a value."""
    sibling = _sibling(change, metric)
    old, new = (side and side.details().get(sibling) for side in (change.then, change.now))
    if old and new and old.samples and new.samples and old.version == new.version:
        return old, new
    return None


def same_code(change: Change) -> bool | None:
    """Return whether both sides launch the same machine code in the same sizes, if it is known."""
    codes = [code_of(result.kernels) for result in measured_pair(change, Metric.GPU_TIME) or ()]
    return codes[0] == codes[1] if codes and all(codes) else None


def same_output(then: Point | None, now: Point) -> bool | None:
    """Return whether both give the same bits, if both are repeatable and had equal inputs."""
    if then and then.digests and now.digests and then.digests.reference == now.digests.reference:
        return then.digests.output == now.digests.output
    return None


def other_reference(change: Change) -> bool:
    then, now = change.then and change.then.digests, change.now.digests
    return bool(then and now and then.reference != now.reference)


def _attributed(cause: Cause, whole: Attribution) -> Cause:
    changes = (change for group in whole.kinds for change in group.changes)
    kernels = tuple(c for c in changes if not all(c) or whole.matters(c.gain))
    on_device = 2 * abs(whole.off_device) <= abs(whole.after - whole.before)
    place = Place.DEVICE if on_device else Place.HOST
    return replace(cause, places=(place,), kernels=kernels, attribution=whole)


def _sibling(change: Change, metric: str) -> Case:
    return Case(f"{change.case.workload}.{metric}", change.case.params)


def _scaled(case: Case, among: Measurements, seconds: float) -> float:
    control, samples = control_of(case, among[case], among), among[case].samples
    return trimmed_mean(control.scaled(samples, seconds)) if control else median(samples)


def _kernel_changes(then: Measurement, now: Measurement) -> tuple[KernelChange, ...]:
    least = PART * abs(now.value - then.value)
    parts = (c for c in paired(then.kernels, now.kernels) if not all(c) or abs(c.gain) >= least)
    return tuple(sorted(parts, key=lambda change: -abs(change.gain)))


def _differences(then: Conditions, now: Conditions) -> _Differences:
    versions = {name: now.versions.get(name, old) for name, old in then.versions.items()}
    return _changed(
        {**then.versions, **then.env, "CPU": then.cpu}, {**versions, **now.env, "CPU": now.cpu}
    )


def _changed(then: Mapping[str, str], now: Mapping[str, str]) -> _Differences:
    pairs = ((name, (then.get(name), now.get(name))) for name in {**then, **now})
    return {name: pair for name, pair in pairs if pair[0] != pair[1]}
