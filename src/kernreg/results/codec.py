"""A record as JSON: asv's format 2, with one more key, "kernreg", which asv passes over."""

import itertools
import json
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from asv_runner.statistics import compute_stats
from packaging.version import Version

from kernreg.errors import KernregError
from kernreg.files import require_format
from kernreg.history.commits import HASH, Commit
from kernreg.history.ranges import Edition
from kernreg.history.releases import Release
from kernreg.records import (
    Build,
    Case,
    Conditions,
    Disturbance,
    Kernel,
    Measurement,
    Outcome,
    Timer,
)
from kernreg.results.record import Record, Series

FORMAT = 1
ASV_FORMAT = 2
_STATS = ("ci_99_a", "ci_99_b", "q_25", "q_75", "number", "repeat")
_COLUMNS = (
    *("result", "params", "version", "started_at", "duration"),
    *(f"stats_{name}" for name in _STATS),
    "samples",
)

Json = dict[str, Any]


class Unreadable(KernregError):
    """A file is no record. One of a later format is another error."""


def encode(record: Record) -> Json:
    by_benchmark: dict[str, dict[tuple[str, ...], Measurement]] = defaultdict(dict)
    conditions: list[Conditions] = []
    for case, each in record.measurements.items():
        by_benchmark[case.benchmark][case.params] = each
        if each.conditions not in conditions:
            conditions.append(each.conditions)

    rows, notes = {}, {}
    for benchmark, measured in sorted(by_benchmark.items()):
        # asv stores a full grid. Combinations that were never measured are holes in it.
        axes = [list(dict.fromkeys(values)) for values in zip(*measured, strict=True)]
        cells = [measured.get(params) for params in itertools.product(*axes)]
        rows[benchmark] = _row(axes, cells)
        notes[benchmark] = [cell and _note(cell, conditions) for cell in cells]

    edition, series = record.edition, record.series
    return {
        "version": ASV_FORMAT,
        "commit_hash": edition.commit,
        "date": milliseconds(edition.date),
        "env_name": series.env_name,
        "params": {**series.machine, "python": series.python, **series.settings},
        "python": series.python,
        "requirements": {},
        "env_vars": {},
        "result_columns": _COLUMNS,
        "results": rows,
        "kernreg": {
            "format": FORMAT,
            "library": edition.library,
            **_identity(edition),
            "conditions": list(map(_conditions, conditions)),
            "notes": notes,
        },
    }


def asv_value(measurement: Measurement | None) -> float | None:
    """asv writes NaN for a case that did not run, and None for one that failed."""
    if measurement is None or measurement.outcome is Outcome.SKIPPED:
        return math.nan
    return measurement.value if measurement.outcome is Outcome.OK else None


def milliseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def _identity(edition: Edition) -> Json:
    if isinstance(edition, Release):
        return {"release": edition.name}
    return {"subject": edition.subject}


def _conditions(conditions: Conditions) -> Json:
    return {key: value for key, value in asdict(conditions).items() if value or key != "build_log"}


def _row(axes: list[list[str]], cells: list[Measurement | None]) -> list[Any]:
    samples = [list(cell.samples) if cell and cell.samples else None for cell in cells]
    stats: list[Json] = [_stats(tuple(each)) if each else {} for each in samples]
    newest = max(filter(None, cells), key=lambda cell: cell.taken)
    return [
        [asv_value(cell) for cell in cells],
        axes,
        newest.version,
        milliseconds(newest.taken),
        None,
        *([each.get(name) for each in stats] for name in _STATS),
        samples,
    ]


@lru_cache(4096)
def _stats(samples: tuple[float, ...]) -> Json:
    """Cached, because a run writes a file again after each shape."""
    return dict(compute_stats(list(samples), 1)[1])


def _note(measurement: Measurement, conditions: list[Conditions]) -> Json:
    optional = {
        "reason": measurement.reason,
        "kernels": [asdict(kernel) for kernel in measurement.kernels],
        "percentiles": list(measurement.percentiles),
        "facts": dict(measurement.facts),
        "disturbances": [each.name.lower() for each in measurement.disturbances],
        "provisional": measurement.provisional,
    }
    return {
        "outcome": measurement.outcome,
        "taken": measurement.taken.isoformat(),
        "conditions": conditions.index(measurement.conditions),
        **{key: value for key, value in optional.items() if value},
    }


def parse(text: str | bytes, source: object) -> Record:
    try:
        return decode(json.loads(text), source)
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        ArithmeticError,
        OSError,
        RecursionError,
    ):
        raise Unreadable(f"{source} is damaged, or is not a results file of kernreg") from None


def read_record(path: Path) -> Record:
    return parse(path.read_bytes(), path)


def decode(document: Json, source: object) -> Record:
    """Raises LookupError, TypeError or ValueError if the document is not one of these."""
    ours = document["kernreg"]
    if not isinstance(ours["format"], int) or ours["format"] < FORMAT:
        raise ValueError("there is no such format")
    require_format(ours["format"], FORMAT, source)
    conditions = [Conditions(**each) for each in ours["conditions"]]
    measurements = {}
    for benchmark, notes in ours["notes"].items():
        row = dict(zip(document["result_columns"], document["results"][benchmark], strict=True))
        grid = itertools.product(*row["params"])
        for params, note, samples in zip(grid, notes, row["samples"], strict=True):
            if note:
                measurement = _measurement(note, row["version"], samples or (), conditions)
                measurements[Case(benchmark, params)] = measurement

    machine = dict(document["params"])
    timer, build = Timer(machine.pop("timer")), Build(machine.pop("build", Build.WHEEL))
    series = Series(machine, machine.pop("python"), timer, build)
    if not all(isinstance(each, str) for each in (series.machine_name, *machine.values())):
        raise TypeError("a machine's fields are text")
    return Record(_edition(document), series, measurements)


def _edition(document: Json) -> Edition:
    ours, date = document["kernreg"], datetime.fromtimestamp(document["date"] / 1000, UTC)
    if "release" in ours:
        return Release(ours["library"], Version(ours["release"]), date)
    if not HASH.fullmatch(document["commit_hash"]):
        raise ValueError("a commit goes by its hash")
    return Commit(ours["library"], document["commit_hash"], date, str(ours["subject"]))


def _measurement(
    note: Mapping[str, Any], version: str, samples: Any, conditions: list[Conditions]
) -> Measurement:
    outcome = Outcome(note["outcome"])
    if (outcome is Outcome.OK) != bool(samples):
        raise ValueError("only an outcome of ok has samples")
    if not all(map(math.isfinite, samples)):
        raise ValueError("a sample is a finite number")
    return Measurement(
        outcome=outcome,
        version=version,
        taken=datetime.fromisoformat(note["taken"]).astimezone(UTC),
        samples=tuple(map(float, samples)),
        reason=str(note.get("reason", "")),
        kernels=tuple(Kernel(**kernel) for kernel in note.get("kernels", ())),
        percentiles=tuple(map(float, note.get("percentiles", ()))),
        facts=note.get("facts", {}),
        conditions=conditions[note["conditions"]],
        disturbances=tuple(Disturbance[name.upper()] for name in note.get("disturbances", ())),
        provisional=note.get("provisional", False),
    )
