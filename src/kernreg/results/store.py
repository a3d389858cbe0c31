"""One library's folder of results, laid out as asv expects it."""

import itertools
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
    """Reading changes no file."""

    def __init__(self, folder: Path, library: str = "") -> None:
        """With the name of its history, it takes another's results for foreign."""
        self.folder, self._library = folder, library
        self.use_catalog(Catalog(library))
        self.branch = Branch(folder, library or folder.name)
        self._damaged: dict[Path, str] = {}
        self._begun: set[Path] = set()

    @classmethod
    def of(cls, library: Library) -> "Store":
        return cls(Workspace.of(library).results_of(library), library.name)

    def use_catalog(self, catalog: Catalog) -> Catalog:
        """Have it say what a result is named, and which version counts."""
        self.benchmarks = BenchmarkList(self.folder, catalog)
        self.catalog = self.benchmarks.catalog
        return self.catalog

    def path(self, revision: Revision, series: Series) -> Path:
        return self.folder / series.machine_name / f"{revision.commit[:8]}-{series.env_name}.json"

    def paths(self) -> list[Path]:
        found = self.folder.glob("*/*.json")
        return sorted(path for path in found if path.name != _MACHINE)

    def read(self, path: Path) -> Record | None:
        """None if the file is gone, or is no record of this history. `caveats` then names it."""
        try:
            return self.benchmarks.claim(self._as_stored(path))
        except (Unreadable, OSError) as error:
            if path.exists() or path.is_symlink():
                self._damaged[path] = str(error)
            return None

    def read_all(self) -> Iterator[tuple[Path, Record]]:
        return ((path, record) for path in self.paths() if (record := self.read(path)))

    def caveats(self) -> Caveats:
        """Of the files that were read so far."""
        caveats = Caveats(list(self._damaged.values()))
        with caveats.collecting_errors():
            self.benchmarks.check()
        return caveats

    def all_of(self, revision: Revision, machine: str = "*") -> list[Record | None]:
        """In every series. None stands for a file that cannot be read, and so not added to."""
        return list(map(self.read, self.folder.glob(f"{machine}/{revision.commit[:8]}-*.json")))

    def stacks(self, library: Library) -> StacksBySeries:
        stacks: dict[Series, list[Stack]] = defaultdict(list)
        for _, record in self.read_all():
            known = stacks[record.series]
            known += [each for each in host_stacks(record, library) if each not in known]
        return dict(stacks)

    def records(self) -> list[Record]:
        """Oldest first."""
        commits, tags = self.branch.commits(), {each: each for each in self.branch.tags()}
        rank = ranking([*tags, *commits])
        records = (
            replace(r, revision=tags.get(r.revision, r.revision)) for _, r in self.read_all()
        )
        return sorted(records, key=lambda record: rank(record.revision))

    def get(self, revision: Revision, series: Series) -> Record:
        """The stored record, or an empty one. Raises Unreadable."""
        if not (path := self.path(revision, series)).exists():
            return Record(revision, series, {})
        record = self.benchmarks.claim(self._as_stored(path))
        if record.revision.commit != revision.commit:
            raise KernregError(
                f"{path} is of {record.revision.commit}, whose hash starts like that of "
                f"{revision.commit}. Move it away, or leave out the other."
            )
        return replace(record, revision=revision)

    def prepare_for_asv(self) -> None:
        """Before asv reads the folder, for it would pass over what it cannot read."""
        self.fold_journals()
        for path in {path.with_name(_MACHINE) for path, _ in self.read_all()}:
            try:
                named = isinstance(read_stored(path)["machine"], str)
            except (Unreadable, OSError, LookupError, TypeError):
                named = False
            if not named:
                self._damaged[path] = f"{path} is missing or damaged. Any run writes it again."
        self.caveats().raise_errors()
        if self.benchmarks.path.exists():  # An older kernreg may have written it unscrubbed.
            self._write_list(read_stored(self.benchmarks.path))

    def describe_machines(self) -> None:
        """Write each `machine.json` that does not say what its results do."""
        for folder, paths in itertools.groupby(self.paths(), lambda path: path.parent):
            if record := next(filter(None, map(self.read, paths)), None):
                with locked(self.folder):
                    _describe(folder / _MACHINE, record.series)

    def check_machine(self, series: Series) -> None:
        """Refuse a machine whose name the results of other hardware have."""
        paths = (path for path in self.paths() if path.parent.name == series.machine_name)
        stored = next(filter(None, map(self.read, paths)), None)
        if stored and stored.series.machine != series.machine:
            then, now = (_hardware(each) for each in (stored.series, series))
            raise KernregError(
                f"{self.folder / series.machine_name} has results of {then}, and cannot take "
                f"those of {now}. Measure them under another name, with --machine."
            )

    def add(self, record: Record) -> bool:
        """Merge a record with what is stored. True if that changed anything."""
        with locked(self.folder):
            stored = self.get(record.revision, record.series)
            if not stored.measurements or stored.series != record.series:
                self.check_machine(record.series)
            merged = self.benchmarks.claim(stored.merged(self.benchmarks.claim(record)))
            if merged != stored:
                self.replace(merged)
        return merged != stored

    def append(self, record: Record) -> None:
        """Add a record by way of the journal. Call `fold_journals` when the run ends."""
        path = self.path(record.revision, record.series)
        with locked(self.folder):
            # The first one shows that the file can take it.
            if not (path in self._begun and path.exists() and journal.append(path, record)):
                self.add(record)
                self._begun.add(path)

    def fold_journals(self) -> None:
        """Fold each journal into its file, which is all that asv reads."""
        for own in sorted(self.folder.glob(f"*/*{journal.SUFFIX}")):
            with locked(self.folder):
                if record := self.read(path := own.with_suffix(".json")):
                    self.replace(record, path)

    def replace(self, record: Record, path: Path | None = None) -> None:
        path = path or self.path(record.revision, record.series)
        with locked(self.folder):
            _describe(path.with_name(_MACHINE), record.series)
            write_text(path, as_text(record), durable=True)
            path.with_suffix(journal.SUFFIX).unlink(missing_ok=True)

    def write_benchmark_list(self) -> None:
        """Write asv's list of benchmarks, and give asv's columns the results that go with it."""
        self.benchmarks.check()
        with locked(self.folder):
            remove_drafts(self.folder)
            self.fold_journals()
            self.describe_machines()
            self.use_catalog(self.catalog)  # another run may have listed more shapes
            self._write_list(self.benchmarks.document())

    def _write_list(self, document: Mapping[str, Any]) -> None:
        """asv matches results to its list by name, so they are brought up to date with it."""
        path, document = self.benchmarks.path, scrubbed(document)
        if not path.exists() or read_stored(path) != document:
            with locked(self.folder):
                for file, record in self.read_all():
                    if as_text(record).encode() != file.read_bytes():
                        self.replace(record)
                _write(path, document)

    def _as_stored(self, path: Path) -> Record:
        record = journal.read(path)
        if self._library in ("", owner := record.revision.library):
            if path.name == self.path(record.revision, record.series).name:
                return record
        elif owner == self.folder.name:
            raise KernregError(f"{self.folder} is not {self._library}'s. Fix results_dir.")
        raise Unreadable(
            f"{path} holds results of {record.revision} on {record.series}. Move it away."
        )


def orphans(workspace: Workspace) -> dict[str, str]:
    """A note on each folder of results that no library has, by its name."""
    own = workspace.history_names()
    folders = (path.parent for path in sorted(workspace.results.glob(f"*/{FILE_NAME}")))
    return {
        folder.name: f"No library claims the results in {folder}. They count again once a folder "
        "in benchmarks/ has that name."
        for folder in folders
        if folder.name not in own and Store(folder).paths()
    }


def host_stacks(record: Record, library: Library) -> list[Stack]:
    """Of those that it was measured on, what was the host's. None, if nothing was."""
    replaced = library.replaced(record.revision) | record.series.overrides.replaced
    pinned = record.series.overrides.pinned
    engines = engine_workloads(record.measurements)
    stacks = dict.fromkeys(
        result.conditions.stack(HOST_PREFIX)
        or (() if pinned or case.workload in engines else result.conditions.stack())
        for case, result in record.measurements.items()
    )
    own = ({name: version for name, version in each if name not in replaced} for each in stacks)
    return list(filter(None, own))


def _hardware(series: Series) -> str:
    return ", ".join(value for key, value in series.machine.items() if key != "machine")


def _describe(path: Path, series: Series) -> None:
    _write(path, {**series.machine, "version": 1})


def _write(path: Path, document: Mapping[str, Any]) -> None:
    """In asv's own layout, and only if that changes the file."""
    text = json.dumps(document, indent=4, sort_keys=True)
    if not (path.exists() and path.read_bytes() == text.encode()):
        write_text(path, text, durable=True)
