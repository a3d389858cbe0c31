"""One library's folder of results, laid out as asv expects it."""

import fcntl
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kernreg.errors import KernregError
from kernreg.files import write_text
from kernreg.history.releases import Release
from kernreg.measure.catalog import Catalog
from kernreg.results.codec import decode, encode
from kernreg.results.definitions import (
    Definition,
    definitions_of,
    parse_definitions,
    read_definitions,
)
from kernreg.results.record import Record, Series

_DEFINITIONS = "benchmarks.json"


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, release: Release, series: Series) -> Path:
        return self.folder / series.machine_name / f"{release.commit[:8]}-{series.env_name}.json"

    def paths(self) -> list[Path]:
        found = self.folder.glob("*/*.json")
        return sorted(path for path in found if path.name != "machine.json")

    def records(self) -> list[Record]:
        """Lowest version first."""
        return sorted(map(read_record, self.paths()), key=lambda record: record.release.version)

    def get(self, release: Release, series: Series) -> Record:
        """The stored record, or an empty one."""
        path = self.path(release, series)
        return read_record(path) if path.exists() else Record(release, series, {})

    def add(self, record: Record) -> bool:
        """Merge a record with what is stored. True if that changed anything."""
        with self._lock():
            stored = self.get(record.release, record.series)
            merged = stored.merged(record)
            if merged != stored:
                self.replace(merged)
        return merged != stored

    def replace(self, record: Record) -> None:
        path = self.path(record.release, record.series)
        _write(path.with_name("machine.json"), {**record.series.machine, "version": 1})
        write_text(path, json.dumps(encode(record)) + "\n")

    def definitions(self) -> dict[str, Definition]:
        return read_definitions(self.folder / _DEFINITIONS)

    def check(self, catalog: Catalog) -> None:
        """Refuse a workload whose parameters no longer mean what the stored ones do."""
        stored = self.definitions()
        for name, now in parse_definitions(definitions_of(catalog)).items():
            then = stored.get(name, now)
            if then.version == now.version and then.param_names != now.param_names:
                raise KernregError(
                    f"{name.rpartition('.')[0]} has other param_names than its stored results. "
                    "Raise its `version`."
                )

    def define(self, catalog: Catalog) -> None:
        """Write asv's list of benchmarks."""
        self.check(catalog)
        _write(self.folder / _DEFINITIONS, {**definitions_of(catalog), "version": 2})

    @contextmanager
    def _lock(self) -> Iterator[None]:
        """Locks the folder itself, which leaves no lock file among committed results."""
        self.folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def parse(text: str | bytes, source: object) -> Record:
    try:
        return decode(json.loads(text), source)
    except (LookupError, TypeError, ValueError):
        raise KernregError(
            f"{source} is damaged, or is not a results file of kernreg. Restore it or move it away."
        ) from None


def read_record(path: Path) -> Record:
    return parse(path.read_bytes(), path)


def _write(path: Path, document: Mapping[str, Any]) -> None:
    """In asv's own layout, so that a file is the same whichever of the two wrote it."""
    write_text(path, json.dumps(document, indent=4, sort_keys=True))
