"""A measurement's note in a results file: what asv has no column for.

Reading raises one of `documents.MISSHAPEN` for a value of the wrong type, and keeps unknown keys.
"""

import json
import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from kernreg import limits
from kernreg.errors import Fault
from kernreg.model.measurement import Conditions, Disturbance, Kernel, Measurement, Outcome
from kernreg.system.documents import excess_in, parse_date

Json = dict[str, Any]

_OPTIONAL = ("reason", "kernels", "percentiles", "facts", "disturbances", "provisional", "fault")
_OF_A_NOTE = frozenset(("outcome", "taken", "conditions", *_OPTIONAL))
_OF_A_KERNEL = frozenset(("name", "launches", "seconds"))
_OF_CONDITIONS = frozenset(("build", "versions", "env", "cpu", "build_log", "workloads"))


def note_json(measurement: Measurement, conditions: list[Conditions]) -> Json:
    optional = {
        "reason": measurement.reason,
        "kernels": [kernel_json(kernel) | {**kernel.extra} for kernel in measurement.kernels],
        "percentiles": list(measurement.percentiles),
        "facts": dict(measurement.facts),
        "disturbances": [each.name.lower() for each in measurement.disturbances],
        "provisional": measurement.provisional,
        "fault": measurement.fault is not Fault.LIBRARY and measurement.fault,
    }
    return {
        "outcome": measurement.outcome,
        "taken": measurement.taken.isoformat(),
        "conditions": conditions.index(measurement.conditions),
        **{key: value for key, value in optional.items() if value},
        **measurement.extra,
    }


def kernel_json(kernel: Kernel) -> Json:
    return {"name": kernel.name, "launches": kernel.launches, "seconds": kernel.seconds}


def conditions_json(conditions: Conditions) -> Json:
    return {
        "build": conditions.build,
        "versions": conditions.versions,
        "env": conditions.env,
        "cpu": conditions.cpu,
        **({"build_log": conditions.build_log} if conditions.build_log else {}),
        **({"workloads": conditions.workloads} if conditions.workloads else {}),
        **conditions.extra,
    }


def measurement_from(
    note: Json, version: str, samples: Iterable[Any], conditions: list[Conditions]
) -> Measurement:
    outcome, percentiles = Outcome(note["outcome"]), _numbers(note.get("percentiles", ()))
    if (outcome is Outcome.OK) != bool(samples):
        raise ValueError("only an outcome of ok has samples")
    if len(percentiles) not in (0, 3):
        raise ValueError("there are three percentiles")
    facts = note.get("facts", {})
    return Measurement(
        outcome=outcome,
        version=version,
        taken=parse_date(note["taken"]),
        samples=_numbers(samples),
        reason=text(note.get("reason", "")),
        kernels=tuple(map(_kernel, note.get("kernels", ()))),
        percentiles=percentiles,
        facts=dict(zip(facts, _numbers(facts.values()), strict=True)),
        conditions=conditions[note["conditions"]],
        disturbances=tuple(Disturbance[name.upper()] for name in note.get("disturbances", ())),
        provisional=bool(note.get("provisional")),
        fault=Fault(note.get("fault", Fault.LIBRARY)),
        extra=unknown(note, _OF_A_NOTE),
    )


def conditions_from(fields: Json) -> Conditions:
    versions, env = (
        {name: text(value) for name, value in fields.get(key, {}).items()}
        for key in ("versions", "env")
    )
    texts = {key: text(fields.get(key, "")) for key in ("build", "cpu", "build_log", "workloads")}
    return Conditions(versions=versions, env=env, extra=unknown(fields, _OF_CONDITIONS), **texts)


def unknown(fields: Mapping[str, Any], known: Collection[str]) -> Json:
    others = {key: value for key, value in fields.items() if key not in known}
    if others and excess_in(json.dumps(others)):
        raise ValueError(f"it is nested more than {limits.NESTING} deep")
    return others


def text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{type(value).__name__} stands in place of text")
    return value


def _kernel(fields: Json) -> Kernel:
    launches, seconds = _numbers((fields["launches"], fields["seconds"]))
    return Kernel(text(fields["name"]), int(launches), seconds, unknown(fields, _OF_A_KERNEL))


def _numbers(values: Iterable[Any]) -> tuple[float, ...]:
    if not all(map(math.isfinite, values := tuple(values))):
        raise ValueError("a number is not finite")
    return tuple(map(float, values))
