"""The results of one series, case by case, in a form small enough for thousands of commits."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from statistics import median
from typing import NamedTuple

from kernreg.errors import Fault
from kernreg.model.control import Control, control_of
from kernreg.model.measurement import (
    STEP_TIME,
    Case,
    Checked,
    Digests,
    Disturbance,
    Kernel,
    Measurement,
    Measurements,
    Metric,
    Outcome,
    Run,
    StepFacts,
    external_disturbances,
)
from kernreg.model.programs import Program, ProgramFacts
from kernreg.model.revision import UNDATED, Revision
from kernreg.model.series import Series
from kernreg.model.specs import Definitions, Workloads
from kernreg.segmentation import Level

# This loads a revision's full results, whose kernels and conditions are too large to keep.
Details = Callable[[], Mapping[Case, Measurement]]
# The superseded results of each case.
Earlier = Mapping[Case, Sequence[Measurement]]


class Reading(NamedTuple):
    """What one run has measured of one case on one revision."""

    samples: tuple[float, ...]
    run: Run = Run()
    taken: datetime = UNDATED
    card: str = ""
    control: Control | None = None
    disturbances: frozenset[Disturbance] = frozenset()
    """The external disturbances, which do not include the power limit."""
    step: StepFacts | None = None
    kernels: tuple[Kernel, ...] = ()
    """The kernels of an engine's step or of a program, as this same run traced them."""
    program: ProgramFacts | None = None
    work: float = 1.0
    """This side's amount of work over the other's, if it was rescaled to the other's launches."""
    unmatched: float = 0.0
    """The share of the device time whose kernels had no counterpart in that rescaling."""

    @classmethod
    def of(
        cls, case: Case, result: Measurement, among: Measurements, earlier: Earlier
    ) -> "Reading":
        run, card = result.conditions.run, result.conditions.card
        control = control_of(case, result, among)
        disturbances = external_disturbances(result.disturbances)
        reading = cls(result.samples, run, result.taken, card, control, disturbances)
        step, program = StepFacts.of(result.facts), ProgramFacts.of(result.facts)
        if not (case.is_call_time and (step or program)):
            return reading
        device = Case(f"{case.workload}.{Metric.GPU_TIME}", case.params)
        traces = (result, among.get(device, result), *earlier.get(device, ()))
        kernels = (t.kernels for t in traces if t.kernels and t.conditions.run.id == run.id)
        return reading._replace(step=step, program=program, kernels=next(kernels, ()))


class Point(NamedTuple):
    """One case on one revision: its current result, and the readings of every run."""

    revision: Revision
    outcome: Outcome
    samples: tuple[float, ...] = ()
    readings: tuple[Reading, ...] = ()
    reason: str = ""
    fault: Fault = Fault.LIBRARY
    provisional: bool = False
    disturbances: tuple[Disturbance, ...] = ()
    digests: Digests | None = None
    checked: Checked = Checked.NO
    taken_on: str = ""
    first_taken: datetime = UNDATED
    details: Details = dict
    """The revision's full results. Plain asv stores none."""
    width: float = 0.0
    """The width of the 99% interval that plain asv stores with its value."""
    level: Level | None = None
    """The level that the segmentation of a plain asv history gives this point."""
    machine: tuple[tuple[str, str], ...] = ()
    """The machine fields of a plain asv result. kernreg keeps one series when they change."""

    @classmethod
    def of(
        cls,
        revision: Revision,
        case: Case,
        among: Measurements,
        earlier: Earlier,
        details: Details,
    ) -> "Point":
        """Make the case's point. `among` holds the current result of every case of the revision."""
        result, others = among[case], earlier.get(case, ())
        results = [result, *(other for other in others if other.version == result.version)]
        return cls(
            revision,
            result.outcome,
            result.samples,
            tuple(Reading.of(case, other, among, earlier) for other in results if other.samples),
            result.reason,
            result.fault,
            result.provisional,
            result.reported_disturbances,
            result.digests,
            result.actual_check,
            result.taken_on,
            min(other.taken for other in results),
            details,
        )

    @property
    def value(self) -> float:
        return self.samples[0] if len(self.samples) == 1 else median(self.samples)

    @property
    def is_program(self) -> bool:
        """Whether this is a time of a whole program or script."""
        return any(reading.program for reading in self.readings)

    def fixes(self, broken: "Point") -> bool:
        """Whether this point ends a failure. Only a checked output ends a proven wrong one."""
        unproven = broken.outcome is Outcome.WRONG and broken.checked is not Checked.NO
        return self.outcome is Outcome.OK and not (unproven and self.checked is Checked.NO)

    @property
    def interval(self) -> tuple[float, float]:
        """The range of the samples, or else plain asv's interval, centred on the value."""
        if len(self.samples) > 1:
            return min(self.samples), max(self.samples)
        return self.value - self.width / 2, self.value + self.width / 2


@dataclass(frozen=True, eq=False)
class Timeline:
    project: str
    machine: str
    environment: str
    definitions: Definitions
    tracks: Mapping[Case, Sequence[Point]]
    """The points of each case, oldest first. They are all of one version of the workload."""
    series: Series | None = None
    """The series, or None if plain asv measured the results."""
    options: tuple[str, ...] = ()
    """The command-line options that measure this series again."""
    details: Mapping[Revision, Details] = field(default_factory=dict)
    """The details of each revision that has a point, oldest first."""
    unclaimed: str = ""
    """If these results are of a workload or version that no longer exists, its name and version."""
    awaited: frozenset[Case] = frozenset()
    """The cases that were not measured again after the workload's `version` was raised."""
    workloads: Workloads = field(default_factory=dict)
    """The workloads whose budgets count."""
    waived: Mapping[Case, frozenset[Revision]] = field(default_factory=dict)
    """The revisions whose regressions plain asv's `regressions_first_commits` says to ignore."""
    places: Mapping[Revision, int] = field(default_factory=dict)
    """The position of each commit on the tracked branch, whether or not it was measured."""
    of_tags: bool = False
    """The revisions are a repository's version tags, and not the commits of its tracked branch."""
    pinned_by: tuple[str, ...] = ()
    """The engines that pin this library, so that their users cannot choose its version."""
    unfiltered: "Timeline | None" = None
    """The timeline with all cases, if `only` has left some out of this one."""
    program: Program | None = None
    """The program that was measured in place of the workloads."""

    @cached_property
    def revisions(self) -> list[Revision]:
        return list(self.details)

    @property
    def plain(self) -> bool:
        """Whether plain asv measured the results, without kernreg."""
        return self.series is None

    @property
    def program_words(self) -> tuple[str, ...]:
        """The last arguments of a command that measures the program again."""
        return ("--", *self.program.command) if self.program else ()

    def span(self, before: Revision | None, after: Revision) -> int:
        """Return the number of commits from one revision to the other, or 1 if it is unknown."""
        known = {before, after} <= self.places.keys()
        return self.places[after] - self.places[before] if before and known else 1

    def params_of(self, case: Case) -> dict[str, str]:
        return dict(zip(self.definitions[case.benchmark].param_names, case.params, strict=True))

    def is_step(self, case: Case) -> bool:
        """Return True if the case is any metric of a whole engine's step."""
        return f"{case.workload}.{STEP_TIME}" in self.definitions

    def is_retired(self, case: Case) -> bool:
        """Whether the case's workload or shape is gone, so that no run will measure it again."""
        return bool(self.unclaimed) or not self.definitions[case.benchmark].still_has(case.params)

    def subject_of(self, case: Case) -> str:
        """Name the call that a case measures. In plain asv each method makes a call of its own."""
        return case.benchmark if self.plain else case.workload

    def with_tracks(
        self, tracks: Mapping[Case, Sequence[Point]], order: Iterable[Revision]
    ) -> "Timeline":
        """Return a timeline of these tracks, with only the revisions in `order`, in that order."""
        ranks = {revision: rank for rank, revision in enumerate(order)}
        ordered = {
            case: sorted((p for p in track if p.revision in ranks), key=lambda p: ranks[p.revision])
            for case, track in tracks.items()
        }
        present = {point.revision: point.details for track in ordered.values() for point in track}
        return replace(
            self,
            tracks={case: track for case, track in ordered.items() if track},
            details={revision: present[revision] for revision in ranks if revision in present},
        )

    def only(self, wanted: Callable[[Case], object]) -> "Timeline":
        tracks = {case: track for case, track in self.tracks.items() if wanted(case)}
        return replace(self, tracks=tracks, unfiltered=self.unfiltered or self)

    def points_at(self, revision: Revision) -> dict[Case, Point]:
        return self._points.get(revision, {})

    @cached_property
    def _points(self) -> dict[Revision, dict[Case, Point]]:
        points: dict[Revision, dict[Case, Point]] = {}
        for case, track in self.tracks.items():
            for point in track:
                points.setdefault(point.revision, {})[case] = point
        return points

    def __str__(self) -> str:
        series = f"{self.project} on {self.machine} ({self.environment})"
        return f"{series}, {self.unclaimed}" if self.unclaimed else series


Tracks = dict[Case, list[Point]]
