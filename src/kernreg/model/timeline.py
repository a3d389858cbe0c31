"""A series of results case by case, small enough to hold for thousands of commits."""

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

# Gives all of a revision's results with their kernels and conditions, which take much memory.
Details = Callable[[], Mapping[Case, Measurement]]
# The results of each case that a later run's have superseded.
Earlier = Mapping[Case, Sequence[Measurement]]


class Reading(NamedTuple):
    """What one run has measured of one case on one revision."""

    samples: tuple[float, ...]
    run: Run = Run()
    taken: datetime = UNDATED
    card: str = ""
    control: Control | None = None
    disturbances: frozenset[Disturbance] = frozenset()
    """Only those that are a cause for doubt."""
    step: StepFacts | None = None
    kernels: tuple[Kernel, ...] = ()
    """The kernels of an engine's step or of a program, as this same run traced them."""
    program: ProgramFacts | None = None
    work: float = 1.0
    """Its amount of work over the other side's, if it has been rescaled to that side's launches."""
    unmatched: float = 0.0
    """The share of its device time whose kernels had no counterpart in that rescaling."""

    @classmethod
    def of(
        cls, case: Case, result: Measurement, among: Measurements, earlier: Earlier
    ) -> "Reading":
        run, card = result.conditions.run, result.conditions.card
        control, disturbances = (
            control_of(case, result, among),
            external_disturbances(result.disturbances),
        )
        reading = cls(result.samples, run, result.taken, card, control, disturbances)
        step, program = StepFacts.of(result.facts), ProgramFacts.of(result.facts)
        if not (case.is_call_time and (step or program)):
            return reading
        device = Case(f"{case.workload}.{Metric.GPU_TIME}", case.params)
        traces = (result, among.get(device, result), *earlier.get(device, ()))
        kernels = (t.kernels for t in traces if t.kernels and t.conditions.run.id == run.id)
        return reading._replace(step=step, program=program, kernels=next(kernels, ()))


class Point(NamedTuple):
    """One case on one revision: the result that stands for it, and the readings of every run."""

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
    """Plain asv stores none."""
    width: float = 0.0
    """The width of the 99% interval that plain asv gives its one value."""
    level: Level | None = None
    """The stretch of a plain asv history that it belongs to."""
    machine: tuple[tuple[str, str], ...] = ()
    """The fields of a plain asv machine, whose series go on when one of them changes."""

    @classmethod
    def of(
        cls,
        revision: Revision,
        case: Case,
        among: Measurements,
        earlier: Earlier,
        details: Details,
    ) -> "Point":
        """`among` holds the result that stands for each case of the revision."""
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
        """Whether it is a time of a whole program or script."""
        return any(reading.program for reading in self.readings)

    def fixes(self, broken: "Point") -> bool:
        """An output that a check found wrong takes a check to be found right."""
        unproven = broken.outcome is Outcome.WRONG and broken.checked is not Checked.NO
        return self.outcome is Outcome.OK and not (unproven and self.checked is Checked.NO)

    @property
    def interval(self) -> tuple[float, float]:
        """The range of its samples, or else plain asv's interval, taken as even on both sides."""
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
    """Oldest first, and only of each benchmark's current version."""
    series: Series | None = None
    """None if plain asv took the results."""
    options: tuple[str, ...] = ()
    """What a command needs to measure it again."""
    details: Mapping[Revision, Details] = field(default_factory=dict)
    """Of each revision that has any point, oldest first."""
    unclaimed: str = ""
    """The name and version of the one workload that it holds, if none has those now."""
    awaited: frozenset[Case] = frozenset()
    """Of its cases, those that another version has, and has not measured on anything newer."""
    workloads: Workloads = field(default_factory=dict)
    """The workloads whose budgets count."""
    waived: Mapping[Case, frozenset[Revision]] = field(default_factory=dict)
    """Of plain asv: the revisions whose regressions its config does not count."""
    places: Mapping[Revision, int] = field(default_factory=dict)
    """Of stored commits: where each lies on the tracked branch, measured or not."""
    of_tags: bool = False
    """It holds a repository's tagged versions, and not its tracked branch."""
    pinned_by: tuple[str, ...] = ()
    """The engines whose users cannot choose a version of this library."""
    unfiltered: "Timeline | None" = None
    """The timeline with all cases, if this one has only some."""
    program: Program | None = None
    """The program that was measured in place of the workloads."""

    @cached_property
    def revisions(self) -> list[Revision]:
        return list(self.details)

    @property
    def plain(self) -> bool:
        return self.series is None

    @property
    def program_words(self) -> tuple[str, ...]:
        """The end of a command that measures its program again."""
        return ("--", *self.program.command) if self.program else ()

    def span(self, before: Revision | None, after: Revision) -> int:
        """How many commits lead from the one to the other; 1 if that is not known."""
        known = {before, after} <= self.places.keys()
        return self.places[after] - self.places[before] if before and known else 1

    def params_of(self, case: Case) -> dict[str, str]:
        return dict(zip(self.definitions[case.benchmark].param_names, case.params, strict=True))

    def is_step(self, case: Case) -> bool:
        """Return True if the case is any metric of a whole engine's step."""
        return f"{case.workload}.{STEP_TIME}" in self.definitions

    def is_retired(self, case: Case) -> bool:
        """Whether no run would measure the case again."""
        return bool(self.unclaimed) or not self.definitions[case.benchmark].still_has(case.params)

    def subject_of(self, case: Case) -> str:
        """The metrics of a workload are of one call. The methods of a plain asv class are not."""
        return case.benchmark if self.plain else case.workload

    def with_tracks(self, tracks: "Tracks", order: Iterable[Revision]) -> "Timeline":
        """With just the points of these revisions."""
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
        tracks = self.tracks.items()
        return {case: p for case, track in tracks for p in track if p.revision == revision}

    def __str__(self) -> str:
        series = f"{self.project} on {self.machine} ({self.environment})"
        return f"{series}, {self.unclaimed}" if self.unclaimed else series


Tracks = dict[Case, list[Point]]
