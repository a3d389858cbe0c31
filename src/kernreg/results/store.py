"""One library's folder of results, laid out as asv expects it."""

import fcntl
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernreg.errors import KernregError
from kernreg.files import write_text
from kernreg.history import commits
from kernreg.history.commits import Commit, read_commits, spliced, write_commits
from kernreg.history.ranges import Edition, History
from kernreg.history.releases import Release
from kernreg.history.repository import Repository
from kernreg.library import Library
from kernreg.measure.catalog import Catalog
from kernreg.results.codec import decode, encode
from kernreg.results.definitions import (
    Definition,
    definitions_of,
    parse_definitions,
    read_definitions,
)
from kernreg.results.record import Record, Series
from kernreg.workspace import Workspace

_DEFINITIONS = "benchmarks.json"


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.commit_list = folder / commits.FILE_NAME

    def path(self, edition: Edition, series: Series) -> Path:
        return self.folder / series.machine_name / f"{edition.commit[:8]}-{series.env_name}.json"

    def paths(self) -> list[Path]:
        found = self.folder.glob("*/*.json")
        return sorted(path for path in found if path.name != "machine.json")

    def records(self) -> list[Record]:
        """Oldest first."""
        rank = ranking(self.line())
        return sorted(map(read_record, self.paths()), key=lambda record: rank(record.edition))

    def get(self, edition: Edition, series: Series) -> Record:
        """The stored record, or an empty one."""
        if not (path := self.path(edition, series)).exists():
            return Record(edition, series, {})
        record = read_record(path)
        if record.edition.commit != edition.commit:
            raise KernregError(
                f"{path} is of {record.edition.commit}, whose hash starts like that of "
                f"{edition.commit}. Move it away, or leave out the other."
            )
        return replace(record, edition=edition)

    def line(self) -> list[Commit]:
        """The commits of the tracked branch, measured or not. Empty for releases."""
        return read_commits(self.commit_list, self.folder.name)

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
        with self._lock():
            write_commits(self.commit_list, spliced(self.line(), seen))

    def strays(self) -> list[str]:
        """The short hashes of the measured commits that are not on the tracked branch."""
        listed = {commit.label for commit in self.line()}
        return sorted({path.name[:8] for path in self.paths()} - listed)

    def add(self, record: Record) -> bool:
        """Merge a record with what is stored. True if that changed anything."""
        with self._lock():
            stored = self.get(record.edition, record.series)
            merged = stored.merged(record)
            if merged != stored:
                self.replace(merged)
        return merged != stored

    def replace(self, record: Record) -> None:
        path = self.path(record.edition, record.series)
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


def history_file(workspace: Workspace, library: Library) -> Path:
    if library.of_commits:
        return Store(workspace.results_of(library)).commit_list
    return library.release_list


def stored_history(workspace: Workspace, library: Library) -> History:
    """It needs neither an index nor a repository."""
    return History.read(history_file(workspace, library), library.name)


def ranking(line: Sequence[Commit]) -> Callable[[Edition], Any]:
    """A key to sort by. Commits that are not on the line come first."""
    ranks = {each.commit: rank for rank, each in enumerate(line)}
    return lambda each: each.version if isinstance(each, Release) else ranks.get(each.commit, -1)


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
