"""A series of results case by case, small enough to hold for thousands of commits."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import NamedTuple

from kernreg.addresses import home_page, is_remote, without_logins
from kernreg.history.commits import Commit
from kernreg.history.ranges import Edition
from kernreg.library import Library
from kernreg.records import Case, Disturbance, Fault, Measurement, Outcome
from kernreg.results.definitions import Definition
from kernreg.results.record import Record, Series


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
    fault: Fault = Fault.LIBRARY

    @classmethod
    def of(cls, revision: Revision, measurement: Measurement) -> "Point":
        outcome, samples, reason = measurement.outcome, measurement.samples, measurement.reason
        return cls(
            revision, outcome, samples, measurement.disturbances, 0.0, reason, measurement.fault
        )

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
    unclaimed: str = ""
    """The name and version of the one workload that it holds, if none has those now."""
    awaited: frozenset[Case] = frozenset()
    """Of its cases, those that another version has, and has not measured on anything newer."""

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

    def retires(self, case: Case) -> bool:
        """Whether no run would measure the case again."""
        return bool(self.unclaimed) or not self.definitions[case.benchmark].still_has(case.params)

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
        series = f"{self.project} on {self.machine} ({self.environment})"
        return f"{series}, {self.unclaimed}" if self.unclaimed else series


Tracks = dict[Case, list[Point]]


def repo_option(library: Library, home: str = "") -> tuple[str, ...]:
    """What a command needs to find these commits, unless the library's own repository will do."""
    own = library.repo.url
    if library.of_commits and library.location != own:
        return "--repo", without_logins(library.location)
    local = own and not is_remote(own)
    return ("--repo", home) if home and home != home_page(own) and not local else ()
