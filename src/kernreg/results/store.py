"""One library's folder of results, laid out as asv expects it."""

import itertools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernreg.errors import KernregError
from kernreg.files import locked, remove_drafts, write_text
from kernreg.history import commits
from kernreg.history.commits import Commit, read_commits, spliced, write_commits
from kernreg.history.ranges import Edition, History
from kernreg.history.releases import Release
from kernreg.history.repository import Repository
from kernreg.library import Library
from kernreg.measure.catalog import Catalog
from kernreg.progress import remark
from kernreg.results.codec import Unreadable, encode, parse
from kernreg.results.definitions import (
    Definition,
    definitions_of,
    parse_definitions,
    read_definitions,
)
from kernreg.results.record import Record, Series
from kernreg.workspace import Workspace

_DEFINITIONS, _MACHINE = "benchmarks.json", "machine.json"
_ASIDE = ".damaged"


class Store:
    def __init__(self, folder: Path, library: str = "") -> None:
        """With the name of its history, it takes another's results for foreign."""
        self.folder = folder
        self._library = library
        self.commit_list = folder / commits.FILE_NAME

    @classmethod
    def of(cls, workspace: Workspace, library: Library) -> "Store":
        return cls(workspace.results_of(library), library.name)

    def path(self, edition: Edition, series: Series) -> Path:
        return self.folder / series.machine_name / f"{edition.commit[:8]}-{series.env_name}.json"

    def paths(self) -> list[Path]:
        found = self.folder.glob("*/*.json")
        return sorted(path for path in found if path.name != _MACHINE)

    def read(self, path: Path) -> Record | None:
        """None if the file is gone, or is no record of this history. It is then set aside."""
        with suppress(FileNotFoundError):
            content = path.read_bytes()
            try:
                record = parse(content, path)
                if self._library in ("", owner := record.edition.library):
                    if path.name == self.path(record.edition, record.series).name:
                        return record
                elif owner == self.folder.name:
                    raise KernregError(f"{self.folder} is not {self._library}'s. Fix results_dir.")
                fault = f"{path} holds results of {record.edition} on {record.series}"
            except Unreadable as error:
                fault = str(error)
            with locked(self.folder):
                if path.read_bytes() == content:  # or another run has mended it
                    _set_aside(path, fault)
        return None

    def each(self) -> Iterator[tuple[Path, Record]]:
        """All records. It also names the files that were set aside before."""
        if aside := sorted(self.folder.glob(f"*/*{_ASIDE}")):
            remark(f"Set aside, and left out: {', '.join(map(str, aside))}. Mend or delete each.")
        return ((path, record) for path in self.paths() if (record := self.read(path)))

    def records(self) -> list[Record]:
        """Oldest first."""
        rank = ranking(self.line())
        return sorted((r for _, r in self.each()), key=lambda record: rank(record.edition))

    def all_of(self, edition: Edition) -> list[Record]:
        """In every series."""
        paths = sorted(self.folder.glob(f"*/{edition.commit[:8]}-*.json"))
        return [r for r in map(self.read, paths) if r and r.edition.commit == edition.commit]

    def get(self, edition: Edition, series: Series) -> Record:
        """The stored record, or an empty one."""
        if not (record := self.read(path := self.path(edition, series))):
            return Record(edition, series, {})
        if record.edition.commit != edition.commit:
            raise KernregError(
                f"{path} is of {record.edition.commit}, whose hash starts like that of "
                f"{edition.commit}. Move it away, or leave out the other."
            )
        return replace(record, edition=edition)

    def mend(self) -> None:
        """Leave only what asv can read, for it would pass over the rest or stop at it."""
        machines = {path.with_name(_MACHINE): record.series for path, record in self.each()}
        for path, series in machines.items():
            with locked(self.folder), suppress(OSError):  # results may be read-only
                _describe(path, series)
        for path in set(self.folder.glob(f"*/{_MACHINE}")) - machines.keys():
            try:
                json.loads(path.read_bytes())
            except ValueError:
                _set_aside(path, f"{path} is damaged")

    def line(self) -> list[Commit]:
        """The commits of the tracked branch, measured or not. Empty for releases."""
        return read_commits(self.commit_list, self._library or self.folder.name)

    def prepare(self, catalog: Catalog, history: History | Repository) -> None:
        """Before a run: write what its results will need to be read."""
        self.define(catalog)
        if isinstance(history, Repository):
            self.follow(history)

    def follow(self, repository: Repository) -> None:
        """Bring the list of commits up to date."""
        self.extend_line(self.line_of(repository))

    def line_of(self, repository: Repository) -> list[Commit]:
        seen = repository.line(repository.branch)
        remedy = "Run `git fetch --unshallow` in it." if repository.is_shallow else ""
        self.require_related(seen, repository, remedy)
        return seen

    def require_related(self, seen: Sequence[Commit], source: object, remedy: str = "") -> None:
        """Another repository's commits would take the place of the stored ones."""
        if self.paths() and (listed := self.line()) and not {*seen} & {*listed}:
            raise KernregError(
                f"{source} shares no commit with the history in {self.folder}. "
                + (remedy or "Take the repository that was measured, or move that folder away.")
            )

    def extend_line(self, seen: Sequence[Commit]) -> None:
        with locked(self.folder):
            write_commits(self.commit_list, spliced(self.line(), seen))

    def name_strays(self) -> None:
        """Say which measured commits a history leaves out."""
        listed = {commit.label for commit in self.line()}
        if strays := {path.name[:8] for path in self.paths()} - listed:
            remark(
                f"Left out of {self._library}, for not being on its tracked branch: {len(strays)} "
                f"of the measured commits, such as {min(strays)}. Each run lists that branch anew."
            )

    def admit(self, series: Series) -> None:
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
            stored = self.get(record.edition, record.series)
            if not stored.measurements or stored.series != record.series:
                self.admit(record.series)
            merged = stored.merged(record)
            if merged != stored:
                self.replace(merged)
        return merged != stored

    def replace(self, record: Record) -> None:
        path = self.path(record.edition, record.series)
        with locked(self.folder):
            _describe(path.with_name(_MACHINE), record.series)
            write_text(path, json.dumps(encode(record)) + "\n", durable=True)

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
        with locked(self.folder):
            remove_drafts(self.folder)
            _write(self.folder / _DEFINITIONS, {**definitions_of(catalog), "version": 2})


def history_file(workspace: Workspace, library: Library) -> Path:
    if library.of_commits:
        return Store.of(workspace, library).commit_list
    return library.release_list


def stored_history(workspace: Workspace, library: Library) -> History:
    """It needs neither an index nor a repository."""
    return History.read(history_file(workspace, library), library.name)


def ranking(line: Sequence[Commit]) -> Callable[[Edition], Any]:
    """A key to sort by. Commits that are not on the line come first."""
    ranks = {each.commit: rank for rank, each in enumerate(line)}
    return lambda each: each.version if isinstance(each, Release) else ranks.get(each.commit, -1)


def _set_aside(path: Path, fault: str) -> None:
    names = (f"{path.name}{f'.{n}' if n else ''}{_ASIDE}" for n in itertools.count())
    aside = next(each for each in map(path.with_name, names) if not each.exists())
    try:
        path.rename(aside)
        remark(f"{fault}. It is set aside as {aside.name}, and a run measures its cases again.")
    except OSError as error:
        remark(f"{fault}. It is left out, and cannot be set aside: {error.strerror}.")


def _hardware(series: Series) -> str:
    return ", ".join(value for key, value in series.machine.items() if key != "machine")


def _describe(path: Path, series: Series) -> None:
    _write(path, {**series.machine, "version": 1})


def _write(path: Path, document: Mapping[str, Any]) -> None:
    """In asv's own layout, and only if that changes the file."""
    text = json.dumps(document, indent=4, sort_keys=True)
    if not (path.exists() and path.read_bytes() == text.encode()):
        write_text(path, text, durable=True)
