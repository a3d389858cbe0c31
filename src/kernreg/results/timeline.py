"""A series of results case by case, small enough to hold for thousands of commits."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from kernreg.addresses import home_page, is_remote, without_logins
from kernreg.errors import KernregError
from kernreg.history.commits import Commit
from kernreg.history.ranges import Edition
from kernreg.library import Library
from kernreg.records import Case, Disturbance, Measurement, Outcome
from kernreg.results.codec import read_record
from kernreg.results.definitions import Definition
from kernreg.results.record import Record, Series
from kernreg.results.store import Store, ranking

# Of how many results files the details stay in memory.
_MOST_DETAILS = 64


@dataclass(frozen=True, eq=False)
class Revision:
    """A release or a commit, as one series has measured it."""

    name: str
    """A version, or a full hash."""
    details: Callable[[], Mapping[Case, Measurement]] = dict
    """Gives the kernels, reasons and conditions. Stock asv stores none."""
    subject: str = ""
    link: str = ""
    """Of a commit's page."""

    @classmethod
    def of(cls, record: Record) -> "Revision":
        return cls.at(record.edition, lambda: record.measurements)

    @classmethod
    def at(cls, edition: Edition, details: Callable[[], Mapping[Case, Measurement]]) -> "Revision":
        if isinstance(edition, Commit):
            return cls(edition.name, details, edition.subject, edition.link)
        return cls(edition.name, details)

    @property
    def is_commit(self) -> bool:
        return len(self.name) >= 40

    def __str__(self) -> str:
        return self.name[:8] if self.is_commit else self.name


class Point(NamedTuple):
    """One case on one revision."""

    revision: Revision
    outcome: Outcome
    samples: tuple[float, ...] = ()
    disturbances: tuple[Disturbance, ...] = ()
    width: float = 0.0
    """Of the 99% interval that stock asv gives its one value."""
    reason: str = ""

    @classmethod
    def of(cls, revision: Revision, measurement: Measurement) -> "Point":
        outcome, samples, reason = measurement.outcome, measurement.samples, measurement.reason
        return cls(revision, outcome, samples, measurement.disturbances, reason=reason)

    @property
    def value(self) -> float:
        return self.samples[0] if len(self.samples) == 1 else median(self.samples)

    @property
    def interval(self) -> tuple[float, float]:
        """The range of its samples, or else stock asv's interval, taken as even on both sides."""
        if len(self.samples) > 1:
            return min(self.samples), max(self.samples)
        return self.value - self.width / 2, self.value + self.width / 2


@dataclass(frozen=True, eq=False)
class Timeline:
    project: str
    machine: str
    environment: str
    definitions: Mapping[str, Definition]
    tracks: Mapping[Case, Sequence[Point]]
    """Oldest first, and only of each benchmark's current version."""
    series: Series | None = None
    """None if stock asv took the results."""
    options: tuple[str, ...] = ()
    """What a command needs to measure it again."""
    revisions: Sequence[Revision] = ()
    """Those that have any point, oldest first."""

    @classmethod
    def of(
        cls, library: Library, series: Series, definitions: Mapping[str, Definition], home: str = ""
    ) -> "Timeline":
        """`home` is the page of the repository that stored commits came from."""
        options = repo_option(library, home)
        if series.build is not library.usual_build:
            options += ("--build", series.build)
        machine, environment = series.machine_name, series.env_name
        return cls(library.name, machine, environment, definitions, {}, series, options)

    @property
    def plain(self) -> bool:
        return self.series is None

    def params_of(self, case: Case) -> dict[str, str]:
        return dict(zip(self.definitions[case.benchmark].param_names, case.params, strict=True))

    def subject_of(self, case: Case) -> str:
        """The metrics of a workload are of one call. The methods of a stock asv class are not."""
        return case.benchmark if self.plain else case.workload

    def holding(self, tracks: "Tracks", order: Iterable[Revision]) -> "Timeline":
        """With just the points of these revisions."""
        ranks = {revision: rank for rank, revision in enumerate(order)}
        ordered = {
            case: sorted((p for p in track if p.revision in ranks), key=lambda p: ranks[p.revision])
            for case, track in tracks.items()
        }
        present = {point.revision for track in ordered.values() for point in track}
        return replace(
            self,
            tracks={case: track for case, track in ordered.items() if track},
            revisions=[revision for revision in ranks if revision in present],
        )

    def only(self, wanted: Callable[[Case], object]) -> "Timeline":
        return replace(self, tracks={c: track for c, track in self.tracks.items() if wanted(c)})

    def __str__(self) -> str:
        return f"{self.project} on {self.machine} ({self.environment})"


Tracks = dict[Case, list[Point]]


def stored_timelines(
    library: Library, store: Store, line: Sequence[Commit] | None = None
) -> list[Timeline]:
    """One for each series, of the releases, or of the commits on a line: by default the stored.

    A file is read again if its details are asked for.
    """
    paths, definitions = store.paths(), store.definitions()
    if paths and not definitions:
        raise KernregError(
            f"{store.folder} has no benchmarks.json. Restore it, or have "
            f"`kernreg run {library.name}` write it."
        )
    line = store.line() if line is None else line
    listed = {each.commit: each for each in line}
    tracks: dict[Series, Tracks] = defaultdict(lambda: defaultdict(list))
    editions, details = {}, lru_cache(_MOST_DETAILS)(_measurements)
    for path, record in store.each():
        if isinstance(record.edition, Commit) is not library.of_commits:
            raise KernregError(
                f"{path} is of {record.edition}, and releases and commits need a folder each. "
                "Move it away."
            )
        edition = listed.get(record.edition.commit, record.edition)
        revision = Revision.at(edition, partial(details, path))
        if edition.commit in listed or not library.of_commits:
            editions[revision] = edition
        own = tracks[record.series]
        for case, each in record.measurements.items():
            definition = definitions.get(case.benchmark)
            if definition and definition.covers(case.params, each.version):
                own[case].append(Point.of(revision, each))

    rank, home = ranking(line), line[-1].home if line else ""
    order = sorted(editions, key=lambda revision: rank(editions[revision]))
    return [
        Timeline.of(library, series, definitions, home).holding(own, order)
        for series, own in sorted(tracks.items(), key=lambda pair: str(pair[0]))
    ]


def repo_option(library: Library, home: str = "") -> tuple[str, ...]:
    """What a command needs to find these commits, unless the library's own repository will do."""
    own = library.repo.url
    if library.of_commits and library.location != own:
        return "--repo", without_logins(library.location)
    local = own and not is_remote(own)
    return ("--repo", home) if home and home != home_page(own) and not local else ()


def _measurements(path: Path) -> Mapping[Case, Measurement]:
    return read_record(path).measurements
