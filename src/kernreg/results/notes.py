"""A measurement's note in a results file, which holds what asv has no column for.

Reading raises one of `documents.MISSHAPEN` if a value is missing or has the wrong type.
"""

import math
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

from kernreg.errors import Fault
from kernreg.model.cures import cure_for
from kernreg.model.measurement import (
    Checked,
    Conditions,
    Digests,
    Disturbance,
    Frame,
    Kernel,
    LaunchConfig,
    Measurement,
    Outcome,
    Purpose,
    Run,
)
from kernreg.system.documents import parse_date

Json = dict[str, Any]
Tracebacks = list[tuple[Frame, ...]]


def note_json(
    measurement: Measurement, conditions: list[Conditions], tracebacks: Tracebacks
) -> Json:
    """Many results share their conditions and traceback, so a note holds only their indices."""
    optional = {
        "reason": measurement.reason,
        "kernels": list(map(kernel_json, measurement.kernels)),
        "percentiles": list(measurement.percentiles),
        "facts": dict(measurement.facts),
        "disturbances": [cause.name.lower() for cause in measurement.disturbances],
        "provisional": measurement.provisional,
        "fault": measurement.fault is not Fault.LIBRARY and measurement.fault,
        "controls": [float(f"{seconds:.5g}") for seconds in measurement.controls],
        "counts": dict(measurement.counts),
        "digests": measurement.digests and measurement.digests._asdict(),
        "checked": measurement.checked is not Checked.REFERENCE and measurement.checked,
        "taken_on": measurement.taken_on,
        "unit": measurement.unit,
    }
    frames = measurement.traceback
    return {
        "outcome": measurement.outcome,
        "taken": measurement.taken.isoformat(),
        "conditions": conditions.index(measurement.conditions),
        **without_empty(optional),
        **({"traceback": tracebacks.index(frames)} if frames else {}),
    }


def without_empty(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value}


def kernel_json(kernel: Kernel) -> Json:
    config = kernel.config._asdict() if kernel.config else {}
    fields = {"name": kernel.name, "launches": kernel.launches, "seconds": kernel.seconds, **config}
    return fields | without_empty({"samples": list(kernel.samples)})


def conditions_json(conditions: Conditions) -> Json:
    optional = {
        "build_log": conditions.build_log,
        "workloads": conditions.workloads,
        "run": conditions.run.id and asdict(conditions.run),
    }
    required = {key: getattr(conditions, key) for key in ("build", "versions", "env", "cpu")}
    return required | without_empty(optional)


def measurement_from(
    note: Json,
    version: str,
    samples: Iterable[Any],
    conditions: list[Conditions],
    tracebacks: Tracebacks,
) -> Measurement:
    outcome, percentiles = Outcome(note["outcome"]), _numbers(note.get("percentiles", ()))
    if (outcome is Outcome.OK) != bool(samples):
        raise ValueError("a result must have samples if and only if it is ok")
    if len(percentiles) not in (0, 3):
        raise ValueError("a result must have three percentiles or none")
    facts, counts, digests = (note.get(key, {}) for key in ("facts", "counts", "digests"))
    samples, controls = _numbers(samples), _numbers(note.get("controls", ()))
    if min(controls, default=1) <= 0:
        raise ValueError("a control's time must be above zero")
    measurement = Measurement(
        outcome=outcome,
        version=version,
        taken=parse_date(note["taken"]),
        samples=samples,
        reason=text(note.get("reason", "")),
        kernels=tuple(map(kernel_from, note.get("kernels", ()))),
        percentiles=percentiles,
        facts=dict(zip(facts, _numbers(facts.values()), strict=True)),
        conditions=conditions[note["conditions"]],
        disturbances=tuple(Disturbance[name.upper()] for name in note.get("disturbances", ())),
        provisional=bool(note.get("provisional")),
        fault=Fault(note.get("fault", Fault.LIBRARY)),
        # Samples that were appended without controls leave the stored controls unusable.
        controls=controls if len(controls) == len(samples) else (),
        counts=dict(zip(counts, _integers(counts.values()), strict=True)),
        digests=Digests(*(text(digests[key]) for key in Digests._fields)) if digests else None,
        checked=Checked(note.get("checked", Checked.REFERENCE)),
        taken_on=text(note.get("taken_on", "")),
        traceback=tracebacks[note["traceback"]] if "traceback" in note else (),
        unit=text(note.get("unit", "")),
    )
    # A stored failure may blame the library for an error that is now known to be the machine's.
    blamed = outcome is Outcome.FAILED and measurement.fault is not Fault.MACHINE
    if blamed and (cure := cure_for(measurement.reason)):
        reason = f"{measurement.reason.rstrip('.')}. {cure}."
        return replace(measurement, reason=reason, fault=Fault.MACHINE, provisional=True)
    return measurement


def traceback_json(frames: Iterable[Frame]) -> list[Json]:
    return [frame._asdict() for frame in frames]


def traceback_from(frames: Iterable[Json]) -> tuple[Frame, ...]:
    return tuple(
        Frame(text(f["file"]), int(f["line"]), *(text(f[key]) for key in Frame._fields[2:]))
        for f in frames
    )


def conditions_from(fields: Json) -> Conditions:
    versions, env = (
        {name: text(value) for name, value in fields.get(key, {}).items()}
        for key in ("versions", "env")
    )
    texts = {key: text(fields.get(key, "")) for key in ("build", "cpu", "build_log", "workloads")}
    run = Run()
    if stored := fields.get("run"):
        run = Run(
            text(stored["id"]), Purpose(stored["purpose"]), tuple(map(text, stored["versions"]))
        )
    return Conditions(versions=versions, env=env, run=run, **texts)


def text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{type(value).__name__} was found where text was expected")
    return value


def kernel_from(fields: Json) -> Kernel:
    launches, seconds = _numbers((fields["launches"], fields["seconds"]))
    config = _config(fields) if "code" in fields else None
    samples = _numbers(fields.get("samples", ()))
    launches = int(launches) if launches.is_integer() else launches
    return Kernel(text(fields["name"]), launches, seconds, config, samples)


def _config(fields: Json) -> LaunchConfig:
    code, *sizes, grid, block = (fields[key] for key in LaunchConfig._fields)
    return LaunchConfig._make((text(code), *_integers(sizes), _integers(grid), _integers(block)))


def _integers(values: Iterable[Any]) -> tuple[int, ...]:
    return tuple(map(int, _numbers(values)))


def _numbers(values: Iterable[Any]) -> tuple[float, ...]:
    if not all(map(math.isfinite, values := tuple(values))):
        raise ValueError("a number is not finite")
    return tuple(map(float, values))
