"""One library's folder of results, laid out as asv expects it."""

import itertools
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernreg.documents import read_stored
from kernreg.errors import KernregError, Unreadable
from kernreg.files import locked, remove_drafts, write_text
from kernreg.history import commits
from kernreg.history.commits import Commit, read_commits, spliced, write_commits
from kernreg.history.ranges import Edition, History
from kernreg.history.releases import Release
from kernreg.history.repository import Repository
from kernreg.library import Library
from kernreg.records import Case
from kernreg.results.caveats import Caveats
from kernreg.results.codec import encode, read_record
from kernreg.results.definitions import (
    Definition,
    Workloads,
    definitions_of,
    parse_definitions,
    present_name,
    read_definitions,
)
from kernreg.results.record import Record, Series, Stack, Stacks
from kernreg.workspace import Workspace

_DEFINITIONS, _MACHINE = "benchmarks.json", "machine.json"
# Earlier versions gave this ending to a file that they could not read.
_ASIDE = ".damaged"


class Store:
    """Reading changes no file."""

    def __init__(self, folder: Path, library: str = "", workloads: Workloads | None = None) -> None:
        """With the name of its history, it takes another's results for foreign."""
        self.folder = folder
        self._library = library
        self.workloads = workloads or {}
        """Where they are known, they say what a result is named and which version counts."""
        self.commit_list = folder / commits.FILE_NAME
        self._damaged: dict[Path, str] = {}

    @classmethod
    def of(
        cls, workspace: Workspace, library: Library, workloads: Workloads | None = None
    ) -> "Store":
        return cls(workspace.results_of(library), library.name, workloads)

    def path(self, edition: Edition, series: Series) -> Path:
        return self.folder / series.machine_name / f"{edition.commit[:8]}-{series.env_name}.json"

    def paths(self) -> list[Path]:
        found = self.folder.glob("*/*.json")
        return sorted(path for path in found if path.name != _MACHINE)

    def read(self, path: Path) -> Record | None:
        """None if the file is gone, or is no record of this history. `caveats` then names it."""
        try:
            return self._as_stored(path).claimed_by(self.workloads)
        except (Unreadable, OSError) as error:
            if path.exists() or path.is_symlink():
                self._damaged[path] = str(error)
            return None

    def each(self) -> Iterator[tuple[Path, Record]]:
        return ((path, record) for path in self.paths() if (record := self.read(path)))

    def caveats(self) -> Caveats:
        """Of the files that were read so far."""
        caveats = Caveats(list(self._damaged.values()))
        with caveats.going_on():
            self.check(self.workloads)
        for path in sorted(self.folder.glob(f"*/*.json*{_ASIDE}")):
            own = path.with_name(f"{path.name.partition('.json')[0]}.json")
            if own.exists():
                caveats.notes.append(f"{path} is left out, for {own.name} has taken its place.")
            elif own.name != _MACHINE:
                caveats.doubts.append(f"{path} is left out. Rename it to {own.name}, or delete it.")
        return caveats

    def is_whole(self, edition: Edition, machine: str) -> bool:
        """Whether its files can be read, and so added to."""
        return all(map(self.read, (self.folder / machine).glob(f"{edition.commit[:8]}-*.json")))

    def stacks(self, library: Library) -> Stacks:
        stacks: dict[Series, list[Stack]] = defaultdict(list)
        for _, record in self.each():
            known = stacks[record.series]
            known += [each for each in record.host_stacks(library) if each not in known]
        return dict(stacks)

    def records(self) -> list[Record]:
        """Oldest first."""
        rank = ranking(self.line())
        return sorted((r for _, r in self.each()), key=lambda record: rank(record.edition))

    def all_of(self, edition: Edition) -> list[Record]:
        """In every series."""
        paths = sorted(self.folder.glob(f"*/{edition.commit[:8]}-*.json"))
        return [r for r in map(self.read, paths) if r and r.edition.commit == edition.commit]

    def get(self, edition: Edition, series: Series) -> Record:
        """The stored record, or an empty one. Raises Unreadable."""
        if not (path := self.path(edition, series)).exists():
            return Record(edition, series, {})
        record = self._as_stored(path).claimed_by(self.workloads)
        if record.edition.commit != edition.commit:
            raise KernregError(
                f"{path} is of {record.edition.commit}, whose hash starts like that of "
                f"{edition.commit}. Move it away, or leave out the other."
            )
        return replace(record, edition=edition)

    def require_whole(self) -> None:
        """Before asv reads the folder, for it would pass over what it cannot read."""
        for path in {path.with_name(_MACHINE) for path, _ in self.each()}:
            try:
                named = isinstance(read_stored(path)["machine"], str)
            except (Unreadable, OSError, LookupError, TypeError):
                named = False
            if not named:
                self._damaged[path] = f"{path} is missing or damaged. Any run writes it again."
        self.caveats().require_none()

    def describe_machines(self) -> None:
        """Write each `machine.json` that does not say what its results do."""
        for folder, paths in itertools.groupby(self.paths(), lambda path: path.parent):
            if record := next(filter(None, map(self.read, paths)), None):
                with locked(self.folder):
                    _describe(folder / _MACHINE, record.series)

    def line(self) -> list[Commit]:
        """The commits of the tracked branch, measured or not. Empty for releases."""
        return read_commits(self.commit_list, self._library or self.folder.name)

    def prepare(self, workloads: Workloads, history: History | Repository) -> None:
        """Before a run: write what its results will need to be read."""
        self.define(workloads)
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

    def strays(self) -> list[str]:
        """A note on the measured commits that a history leaves out, if there are any."""
        listed = {commit.label for commit in self.line()}
        if strays := {path.name[:8] for path in self.paths()} - listed:
            return [
                f"Left out of {self._library}, for not being on its tracked branch: {len(strays)} "
                f"of the measured commits, such as {min(strays)}. Each run lists that branch anew."
            ]
        return []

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
            merged = stored.merged(record).claimed_by(self.workloads)
            if merged != stored:
                self.replace(merged)
        return merged != stored

    def replace(self, record: Record) -> None:
        path = self.path(record.edition, record.series)
        with locked(self.folder):
            _describe(path.with_name(_MACHINE), record.series)
            write_text(path, json.dumps(encode(record)) + "\n", durable=True)

    def definitions(self) -> dict[str, Definition]:
        """As the last run wrote them."""
        return read_definitions(self.folder / _DEFINITIONS)

    def present_definitions(self) -> dict[str, Definition]:
        """As the workloads are now, but that a stored value keeps the parameter that it had."""
        stored = self.definitions()
        if not self.workloads:
            return stored
        present = parse_definitions(definitions_of(self.workloads))
        return present | self._clashing(self.workloads)

    def check(self, workloads: Workloads) -> None:
        """Refuse a workload whose parameters no longer mean what the stored ones do."""
        for name in self._clashing(workloads):
            raise KernregError(
                f"{Case(name).workload} has other param_names than its stored results. "
                "Raise its `version`."
            )

    def define(self, workloads: Workloads) -> None:
        """Write asv's list of benchmarks, and give asv's columns the results that go with it."""
        self.check(workloads)
        self.workloads, path = workloads, self.folder / _DEFINITIONS
        document = {**definitions_of(workloads), "version": 2}
        with locked(self.folder):
            remove_drafts(self.folder)
            self.describe_machines()
            if not path.exists() or read_stored(path) != document:
                for file, record in self.each():
                    if record != self._as_stored(file):
                        self.replace(record)
                _write(path, document)

    def _clashing(self, workloads: Workloads) -> dict[str, Definition]:
        """The stored definitions of a present version, whose parameters had other names."""
        clashing = {}
        for name, then in self.definitions().items():
            case = present_name(Case(name), workloads)
            spec = workloads.get(case.workload)
            if spec and then.version == spec.version and then.param_names != spec.param_names:
                clashing[case.benchmark] = then
        return clashing

    def _as_stored(self, path: Path) -> Record:
        record = read_record(path)
        if self._library in ("", owner := record.edition.library):
            if path.name == self.path(record.edition, record.series).name:
                return record
        elif owner == self.folder.name:
            raise KernregError(f"{self.folder} is not {self._library}'s. Fix results_dir.")
        raise Unreadable(
            f"{path} holds results of {record.edition} on {record.series}. Move it away."
        )


def orphans(workspace: Workspace) -> dict[str, str]:
    """A note on each folder of results that no library has, by its name."""
    own = workspace.history_names()
    folders = (path.parent for path in sorted(workspace.results.glob(f"*/{_DEFINITIONS}")))
    return {
        folder.name: f"No library claims the results in {folder}. They count again once a folder "
        "in benchmarks/ has that name."
        for folder in folders
        if folder.name not in own and Store(folder).paths()
    }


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


def _hardware(series: Series) -> str:
    return ", ".join(value for key, value in series.machine.items() if key != "machine")


def _describe(path: Path, series: Series) -> None:
    _write(path, {**series.machine, "version": 1})


def _write(path: Path, document: Mapping[str, Any]) -> None:
    """In asv's own layout, and only if that changes the file."""
    text = json.dumps(document, indent=4, sort_keys=True)
    if not (path.exists() and path.read_bytes() == text.encode()):
        write_text(path, text, durable=True)
