"""Why a case changed, as far as the stored results show."""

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


class Place(StrEnum):
    DEVICE = "device"
    HOST = "host"


_PLACES: dict[str, Place] = {Metric.GPU_TIME: Place.DEVICE, Metric.HOST_TIME: Place.HOST}


@dataclass(frozen=True)
class Cause:
    place: Place | None = None
    times: Mapping[Place, tuple[float, float]] = field(default_factory=dict)
    """Of the same shape, before and after."""
    kernels: tuple[KernelChange, ...] = ()
    """Those that came, went, or have a part in the change; the largest part first."""
    conditions: _Differences = field(default_factory=dict)
    """What changed besides the library."""
    disturbances: tuple[Disturbance, ...] = ()
    counts: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """What one call asks more of the host than it did."""
    without_code: tuple[Revision, ...] = ()
    """Of a change on the device, the sides whose machine code is not all known."""
    attribution: Attribution | None = None
    """How the change of an engine's step is made up."""


def cause_of(change: Change) -> Cause:
    if not change.then:
        return Cause()
    if not all(change.case in side.details() for side in (change.then, change.now)):
        return Cause(conditions=_changed(dict(change.then.machine), dict(change.now.machine)))
    sides = change.then.details(), change.now.details()
    then, now = (side[change.case] for side in sides)
    cause = Cause(
        conditions=_differences(then.conditions, now.conditions),
        disturbances=tuple(sorted({*then.reported_disturbances, *now.reported_disturbances})),
    )
    metric = change.case.metric
    if not change.shift or change.shift.verdict is Verdict.SAME:
        return cause
    if not (change.case.is_wall_time or metric in _PLACES):
        return cause
    if whole := attribution_of(change):
        return _attributed(cause, whole)

    pairs = {at: pair for name, at in _PLACES.items() if (pair := measured_pair(change, name))}
    times = {where: (one.value, other.value) for where, (one, other) in pairs.items()}
    if change.shift.control and Place.HOST in pairs:
        case = _sibling(change, Metric.HOST_TIME)
        one, other = (_scaled(case, side, change.shift.control) for side in sides)
        times[Place.HOST] = one, other
    place = _PLACES.get(metric) or _place_of(change.shift.after - change.shift.before, times)
    grown = ((name, then.counts.get(name, count), count) for name, count in now.counts.items())
    counts = {name: (before, after) for name, before, after in grown if after > before}
    cause = replace(cause, place=place, times=times, counts=counts)
    if place is not Place.DEVICE:
        return cause
    ends = zip((change.then.revision, change.after), pairs[place], strict=True)
    without_code = tuple(revision for revision, each in ends if not code_of(each.kernels))
    return replace(cause, kernels=_kernel_changes(*pairs[place]), without_code=without_code)


def measured_pair(change: Change, metric: str) -> tuple[Measurement, Measurement] | None:
    """This metric of the change's shape, before and after, if both have a value."""
    sibling = _sibling(change, metric)
    one, other = (side and side.details().get(sibling) for side in (change.then, change.now))
    if one and other and one.samples and other.samples and one.version == other.version:
        return one, other
    return None


def same_code(change: Change) -> bool | None:
    """Whether both sides launch the same machine code in the same sizes, if that is known."""
    codes = [code_of(each.kernels) for each in measured_pair(change, Metric.GPU_TIME) or ()]
    return codes[0] == codes[1] if codes and all(codes) else None


def same_output(then: Point | None, now: Point) -> bool | None:
    """Whether both give the same bits. None unless both are repeatable, and had equal inputs."""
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
    return replace(cause, place=place, kernels=kernels, attribution=whole)


def _sibling(change: Change, metric: str) -> Case:
    return Case(f"{change.case.workload}.{metric}", change.case.params)


def _scaled(case: Case, among: Measurements, seconds: float) -> float:
    control, samples = control_of(case, among[case], among), among[case].samples
    return trimmed_mean(control.scaled(samples, seconds)) if control else median(samples)


def _place_of(gain: float, times: Mapping[Place, tuple[float, float]]) -> Place | None:
    """Of a change in wall time: the device, if its own change is half of that or more."""
    if Place.DEVICE not in times or not gain:
        return None
    before, after = times[Place.DEVICE]
    return Place.DEVICE if (after - before) / gain >= 0.5 else Place.HOST


def _kernel_changes(then: Measurement, now: Measurement) -> tuple[KernelChange, ...]:
    least = PART * abs(now.value - then.value)
    changes = paired(then.kernels, now.kernels)
    parts = (c for c in changes if not (c.before and c.after) or abs(c.gain) >= least)
    return tuple(sorted(parts, key=lambda change: -abs(change.gain)))


def _differences(then: Conditions, now: Conditions) -> _Differences:
    versions = {name: now.versions.get(name, old) for name, old in then.versions.items()}
    return _changed(
        {**then.versions, **then.env, "CPU": then.cpu}, {**versions, **now.env, "CPU": now.cpu}
    )


def _changed(then: Mapping[str, str], now: Mapping[str, str]) -> _Differences:
    pairs = ((name, (then.get(name), now.get(name))) for name in {**then, **now})
    return {name: pair for name, pair in pairs if pair[0] != pair[1]}
