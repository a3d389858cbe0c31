"""One library's folder of results, laid out as asv expects it."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.errors import KernregError, Unreadable
from kernreg.model.catalog import Catalog
from kernreg.model.caveats import Caveats
from kernreg.model.measurement import HOST_PREFIX, engine_workloads
from kernreg.model.record import Record
from kernreg.model.revision import Revision
from kernreg.model.series import Series, Stack, StacksBySeries
from kernreg.results import journal
from kernreg.results.branch import Branch, ranking
from kernreg.results.codec import as_text
from kernreg.results.definitions import FILE_NAME, BenchmarkList, scrubbed
from kernreg.system.documents import read_stored
from kernreg.system.files import locked, remove_drafts, write_text

_MACHINE = "machine.json"


class Store:
    """Reads and writes results. Reading changes no file, and `caveats` names each damaged one."""

    def __init__(self, folder: Path, library: str = "") -> None:
        """If `library` names a history, the results of any other count as damaged files."""
        self.folder, self._library = folder, library
        self.use_catalog(Catalog(library))
        self.branch = Branch(folder, library or folder.name)
        self._damaged: dict[Path, str] = {}
        self._journalled: set[Path] = set()

    @classmethod
    def of(cls, library: Library) -> "Store":
        return cls(Workspace.of(library).results_of(library), library.name)

    def use_catalog(self, catalog: Catalog) -> Catalog:
        """Read results under these workloads' names and versions. Return the completed catalog."""
        self.benchmarks = BenchmarkList(self.folder, catalog)
        self.catalog = self.benchmarks.catalog
        return self.catalog

    def path(self, revision: Revision, series: Series) -> Path:
        return self.folder / series.machine_name / f"{revision.commit[:8]}-{series.env_name}.json"

    def paths(self) -> list[Path]:
        found = self.folder.glob("*/*.json")
        return sorted(path for path in found if path.name != _MACHINE)

    def read(self, path: Path) -> Record | None:
        """Return None if the file is gone, damaged, or a record of another history."""
        try:
            return self._load(path)
        except (Unreadable, OSError) as error:
            if path.exists() or path.is_symlink():
                self._damaged[path] = str(error)
            return None

    def read_all(self) -> Iterator[tuple[Path, Record]]:
        return ((path, record) for path in self.paths() if (record := self.read(path)))

    def caveats(self) -> Caveats:
        """Return the errors in the files that have been read so far."""
        caveats = Caveats(list(self._damaged.values()))
        with caveats.collecting_errors():
            self.benchmarks.check()
        return caveats

    def all_of(self, revision: Revision, machine: str = "*") -> list[Record | None]:
        """Return a revision's records in every series, with None for each unreadable file."""
        return list(map(self.read, self.folder.glob(f"{machine}/{revision.commit[:8]}-*.json")))

    def stacks(self, library: Library) -> StacksBySeries:
        stacks: dict[Series, list[Stack]] = defaultdict(list)
        for _, record in self.read_all():
            known = stacks[record.series]
            known += [stack for stack in host_stacks(record, library) if stack not in known]
        return dict(stacks)

    def records(self) -> list[Record]:
        """Return all records, oldest first."""
        commits, tags = self.branch.commits(), {tag: tag for tag in self.branch.tags()}
        rank = ranking([*tags, *commits])
        records = filter(None, map(self.read, self.paths()))
        tagged = (replace(r, revision=tags.get(r.revision, r.revision)) for r in records)
        return sorted(tagged, key=lambda record: rank(record.revision))

    def get(self, revision: Revision, series: Series) -> Record:
        """Return the stored record, or an empty one. Raise Unreadable if the file is damaged."""
        if not (path := self.path(revision, series)).exists():
            return Record(revision, series, {})
        record = self._load(path)
        if record.revision.commit != revision.commit:
            raise KernregError(
                f"{path} holds results of {record.revision.commit}, whose hash starts like "
                f"{revision.commit}. Move it away, or leave out the other."
            )
        return replace(record, revision=revision)

    def prepare_for_asv(self) -> None:
        """Fold the journals in, and refuse damaged files, which asv would silently skip."""
        self.fold_journals()
        for path in {path.with_name(_MACHINE) for path, _ in self.read_all()}:
            try:
                named = isinstance(read_stored(path)["machine"], str)
            except (Unreadable, OSError, LookupError, TypeError):
                named = False
            if not named:
                self._damaged[path] = f"{path} is missing or damaged. Any run writes it again."
        self.caveats().raise_errors()
        if self.benchmarks.path.exists():  # asv publishes the list, so it must be scrubbed.
            self._write_list(read_stored(self.benchmarks.path))

    def describe_machines(self) -> None:
        """Write each `machine.json` that is missing or disagrees with the results beside it."""
        for machine in dict.fromkeys(path.parent.name for path in self.paths()):
            if series := self._series_of(machine):
                with locked(self.folder):
                    _describe(self.folder / machine / _MACHINE, series)

    def check_machine(self, series: Series) -> None:
        """Refuse to store results under a machine's name that other hardware already has."""
        stored = self._series_of(series.machine_name)
        if stored and stored.machine != series.machine:
            then, now = _hardware(stored), _hardware(series)
            raise KernregError(
                f"{self.folder / series.machine_name} has results of {then}, and cannot take "
                f"those of {now}. Measure them under another name, with --machine."
            )

    def add(self, record: Record) -> bool:
        """Merge a record into its file. Return True if that changed anything."""
        with locked(self.folder):
            stored = self.get(record.revision, record.series)
            if not stored.measurements or stored.series != record.series:
                self.check_machine(record.series)
            merged = self.benchmarks.claim(stored.merged(self.benchmarks.claim(record)))
            if merged != stored:
                self.replace(merged)
        return merged != stored

    def append(self, record: Record) -> None:
        """Add a record to the journal, at a constant cost. Call `fold_journals` afterwards."""
        path = self.path(record.revision, record.series)
        with locked(self.folder):
            # The first record goes into the file itself, which checks that the file accepts it.
            if not (path in self._journalled and path.exists() and journal.append(path, record)):
                self.add(record)
                self._journalled.add(path)

    def fold_journals(self) -> None:
        """Fold each journal into its file, which is all that asv reads."""
        for journal_path in sorted(self.folder.glob(f"*/*{journal.SUFFIX}")):
            with locked(self.folder):
                if record := self.read(path := journal_path.with_suffix(".json")):
                    self.replace(record, path)

    def replace(self, record: Record, path: Path | None = None) -> None:
        path = path or self.path(record.revision, record.series)
        with locked(self.folder):
            _describe(path.with_name(_MACHINE), record.series)
            write_text(path, as_text(record), durable=True)
            path.with_suffix(journal.SUFFIX).unlink(missing_ok=True)

    def write_benchmark_list(self) -> None:
        """Write `benchmarks.json`, and put the matching results into asv's columns."""
        self.benchmarks.check()
        with locked(self.folder):
            remove_drafts(self.folder)
            self.fold_journals()
            self.describe_machines()
            self.use_catalog(self.catalog)  # Another run may have listed more shapes.
            self._write_list(self.benchmarks.document())

    def _write_list(self, document: Mapping[str, Any]) -> None:
        """asv matches results to its list by name, so the files are rewritten if that changes."""
        path, document = self.benchmarks.path, scrubbed(document)
        if not path.exists() or read_stored(path) != document:
            with locked(self.folder):
                for file, record in self.read_all():
                    if as_text(record).encode() != file.read_bytes():
                        self.replace(record)
                _write(path, document)

    def _load(self, path: Path) -> Record:
        record = journal.read(path)
        owner = record.revision.library
        is_ours = self._library in ("", owner)
        if is_ours and path.name == self.path(record.revision, record.series).name:
            return self.benchmarks.claim(record)
        if not is_ours and owner == self.folder.name:
            raise KernregError(f"{self.folder} holds another library's results. Fix results_dir.")
        raise Unreadable(
            f"{path} holds results of {record.revision} on {record.series}. Move it away."
        )

    def _series_of(self, machine: str) -> Series | None:
        """Return the series of the machine's first readable file."""
        paths = (path for path in self.paths() if path.parent.name == machine)
        return next((record.series for record in map(self.read, paths) if record), None)


def orphans(workspace: Workspace) -> dict[str, str]:
    """Return a note on each folder of results that belongs to no library, by folder name."""
    claimed = workspace.history_names()
    folders = (path.parent for path in sorted(workspace.results.glob(f"*/{FILE_NAME}")))
    return {
        folder.name: f"No library claims the results in {folder}. They count again once a folder "
        "in benchmarks/ has that name."
        for folder in folders
        if folder.name not in claimed and Store(folder).paths()
    }


def host_stacks(record: Record, library: Library) -> list[Stack]:
    """Return the host's versions of torch and triton with which the record was measured."""
    replaced = library.replaced(record.revision) | record.series.overrides.replaced
    pinned = record.series.overrides.pinned
    engines = engine_workloads(record.measurements)
    stacks = dict.fromkeys(
        result.conditions.stack(HOST_PREFIX)
        or (() if pinned or case.workload in engines else result.conditions.stack())
        for case, result in record.measurements.items()
    )
    hosts = ({name: v for name, v in stack if name not in replaced} for stack in stacks)
    return list(filter(None, hosts))


def _hardware(series: Series) -> str:
    return ", ".join(value for key, value in series.machine.items() if key != "machine")


def _describe(path: Path, series: Series) -> None:
    _write(path, {**series.machine, "version": 1})


def _write(path: Path, document: Mapping[str, Any]) -> None:
    """Write JSON in asv's own layout, unless the file already holds exactly that."""
    text = json.dumps(document, indent=4, sort_keys=True)
    if not (path.exists() and path.read_bytes() == text.encode()):
        write_text(path, text, durable=True)
