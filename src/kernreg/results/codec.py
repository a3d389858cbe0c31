"""A record as JSON. It is asv's format 2 with one more key, "kernreg", which asv ignores."""

import itertools
import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from asv_runner.statistics import compute_stats
from packaging.version import Version

from kernreg import limits
from kernreg.errors import Unreadable
from kernreg.model.measurement import Build, Case, Conditions, Measurement, Outcome, Params, Timer
from kernreg.model.overrides import Overrides
from kernreg.model.record import Record, Result
from kernreg.model.revision import HASH, Kind, Revision
from kernreg.model.series import Series
from kernreg.model.specs import axes_of
from kernreg.privacy import scrub, scrub_name, scrub_tree
from kernreg.results import notes
from kernreg.results.notes import Json, text
from kernreg.system.documents import MISSHAPEN, REMEDY, parse_stored
from kernreg.system.files import read_text, require_format
from kernreg.text import clipped

# Format 1 records no runs, and keeps one result for each case. The same code reads both.
FORMAT = 2
ASV_FORMAT = 2
_STATS = ("ci_99_a", "ci_99_b", "q_25", "q_75", "number", "repeat")
_COLUMNS = (
    *("result", "params", "version", "started_at", "duration"),
    *(f"stats_{name}" for name in _STATS),
    "samples",
)
# These keys of a note hold fixed words, which the scrubber must not change.
_ENUMERATED = ("outcome", "taken", "fault", "checked", "disturbances")


def encode(record: Record) -> Json:
    """Return the record as scrubbed JSON. Every results file, journal and export is made here."""
    by_benchmark: dict[str, dict[Params, Measurement]] = defaultdict(dict)
    for case, result in record.measurements.items():
        by_benchmark[case.benchmark][_names(case.params)] = result
    conditions: list[Conditions] = []
    for _, result in (*record.measurements.items(), *record.superseded):
        if result.conditions not in conditions:
            conditions.append(result.conditions)
    tracebacks = list(dict.fromkeys(m.traceback for _, m in record.results if m.traceback))

    def note(result: Measurement) -> Any:
        return scrub_tree(notes.note_json(result, conditions, tracebacks), keep=_ENUMERATED)

    rows, notes_by_benchmark = {}, {}
    for benchmark, measured in sorted(by_benchmark.items()):
        # asv stores a full grid. Combinations that were never measured are holes in it.
        axes = axes_of(measured)
        cells = [measured.get(params) for params in itertools.product(*axes)]
        rows[benchmark] = _row(axes, cells)
        notes_by_benchmark[benchmark] = [cell and note(cell) for cell in cells]

    revision, series = record.revision, record.series
    name = (
        {"subject": scrub(revision.subject)} if revision.is_commit else {"release": revision.name}
    )
    optional = {
        "superseded": [
            {"benchmark": case.benchmark, "params": _names(case.params), "version": result.version}
            | {"samples": result.samples, **note(result)}
            | ({"standalone": True} if case.standalone else {})
            for case, result in record.superseded
        ],
        "standalone": sorted({case.benchmark for case in record.measurements if case.standalone}),
        "tracebacks": scrub_tree(list(map(notes.traceback_json, tracebacks))),
    }
    # A build names patterns of a wheel's files, which the scrubber would take for folders.
    listed = scrub_tree(list(map(notes.conditions_json, conditions)), keep=["run", "build"])
    ours = {"format": FORMAT, "library": revision.library, **name, "conditions": listed}
    return {
        "version": ASV_FORMAT,
        "commit_hash": revision.commit,
        "date": milliseconds(revision.date),
        "env_name": series.env_name,
        "params": {**series.machine, "python": series.python, **series.settings},
        "python": series.python,
        "requirements": {},
        "env_vars": {},
        "result_columns": _COLUMNS,
        "results": rows,
        "kernreg": {**ours, "notes": notes_by_benchmark, **notes.without_empty(optional)},
    }


def as_text(record: Record) -> str:
    return json.dumps(encode(record)) + "\n"


def asv_value(measurement: Measurement | None) -> float | None:
    """asv writes NaN for a case that did not run, and None for one that failed."""
    if measurement is None or measurement.outcome is Outcome.SKIPPED:
        return math.nan
    return measurement.value if measurement.outcome is Outcome.OK else None


def milliseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def _row(axes: list[list[str]], cells: list[Measurement | None]) -> list[Any]:
    samples = [list(cell.samples) if cell and cell.samples else None for cell in cells]
    stats: list[Json] = [compute_stats(values, 1)[1] if values else {} for values in samples]
    newest = max(filter(None, cells), key=lambda cell: cell.taken)
    known = [list(map(asv_value, cells)), axes, newest.version, milliseconds(newest.taken), None]
    return [*known, *([cell.get(name) for cell in stats] for name in _STATS), samples]


def parse(content: str, source: object) -> Record:
    document = parse_stored(content, source)
    try:
        return _decode(document, source)
    except (*MISSHAPEN, OSError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise Unreadable(
            f"{source} is damaged, or is not a results file of kernreg ({clipped(cause)}). {REMEDY}"
        ) from None


def read_record(path: Path) -> Record:
    return parse(read_text(path, limits.STORED_FILE), path)


def _decode(document: Json, source: object) -> Record:
    ours = document["kernreg"]
    if not isinstance(ours["format"], int) or ours["format"] < 1:
        raise ValueError("its format is unknown")
    require_format(max(ours["format"], FORMAT), FORMAT, source)
    if document["version"] != ASV_FORMAT or document["results"].keys() != ours["notes"].keys():
        raise ValueError("asv's part does not match kernreg's")
    conditions = list(map(notes.conditions_from, ours["conditions"]))
    tracebacks = list(map(notes.traceback_from, ours.get("tracebacks", ())))
    read_note = partial(notes.measurement_from, conditions=conditions, tracebacks=tracebacks)
    measurements, standalone = {}, set(map(text, ours.get("standalone", ())))
    for benchmark, cell_notes in ours["notes"].items():
        row = dict(zip(document["result_columns"], document["results"][benchmark], strict=True))
        grid, version = itertools.product(*map(_names, row["params"])), text(row["version"])
        for params, note, samples in zip(grid, cell_notes, row["samples"], strict=True):
            if note is not None or samples:
                measurement = read_note(note, version, samples or ())
                measurements[Case(benchmark, params, benchmark in standalone)] = measurement

    machine = {name: text(value) for name, value in document["params"].items()}
    timer, build = Timer(machine.pop("timer")), Build(machine.pop("build", Build.WHEEL))
    python, stack = machine.pop("python"), machine.pop("stack", "")
    overrides = Overrides.parse(machine.pop("with", ""))
    series = Series(machine, python, timer, build, stack, overrides)
    if not series.machine_name:
        raise ValueError("its machine has no name")
    superseded = tuple(_superseded(entry, read_note) for entry in ours.get("superseded", ()))
    return Record(_revision(document), series, measurements, superseded)


def _superseded(entry: Json, read_note: Callable[..., Measurement]) -> Result:
    case = Case(text(entry["benchmark"]), _names(entry["params"]), bool(entry.get("standalone")))
    return case, read_note(entry, text(entry["version"]), entry["samples"])


def _names(values: Iterable[Any]) -> tuple[str, ...]:
    """Scrub a case's values. An old file may hold a path, which then gets its present name."""
    return tuple(scrub_name(text(value)) for value in values)


def _revision(document: Json) -> Revision:
    ours, date = document["kernreg"], datetime.fromtimestamp(document["date"] / 1000, UTC)
    library, commit = text(ours["library"]), document["commit_hash"]
    if "release" in ours:
        return Revision(library, Kind.RELEASE, str(Version(ours["release"])), date)
    if not HASH.fullmatch(commit):
        raise ValueError("its commit_hash is not a full hash")
    return Revision(library, Kind.COMMIT, commit, date, text(ours["subject"]))
