"""A series of results case by case, small enough to hold for thousands of commits."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import median, median_low
from typing import NamedTuple

from kernreg.errors import Fault
from kernreg.model.control import Control, control_of
from kernreg.model.kernels import code_of
from kernreg.model.measurement import (
    Case,
    Checked,
    Count,
    Digests,
    Disturbance,
    Measurement,
    Measurements,
    Metric,
    Outcome,
    doubtful,
)
from kernreg.model.revision import Revision
from kernreg.model.series import Series
from kernreg.model.specs import Definitions

# Gives all of a revision's results with their kernels and conditions, which take much memory.
Details = Callable[[], Mapping[Case, Measurement]]
# It takes this many cases, of this many results each, to tell how noisy a machine is.
_FEWEST_CASES, _FEWEST_RESULTS = 10, 7
# Half of the second differences of normal noise lie within this many standard deviations.
_HALF_OF_BENDS = 0.6745 * math.sqrt(6)


class Point(NamedTuple):
    """One case on one revision."""

    revision: Revision
    outcome: Outcome
    samples: tuple[float, ...] = ()
    disturbances: tuple[Disturbance, ...] = ()
    width: float = 0.0
    """Of the 99% interval that plain asv gives its one value."""
    reason: str = ""
    fault: Fault = Fault.LIBRARY
    details: Details = dict
    """Plain asv stores none."""
    control: Control | None = None
    code: str = ""
    """Of device time: a digest of all that is launched, if that is known."""
    digests: Digests | None = None
    checked: Checked = Checked.NO
    taken_on: str = ""
    machine: tuple[tuple[str, str], ...] = ()
    """Of plain asv, whose series go on when a field of their machine changes."""
    counts: tuple[int, ...] = ()
    """Of wall or host time: each `Count` of one call, if they were taken."""
    card: str = ""
    """Of device time: a digest of the GPU that gave it, if that is known."""

    @classmethod
    def of(cls, revision: Revision, case: Case, among: Measurements, details: Details) -> "Point":
        each = among[case]
        measured = (each.outcome, each.samples, each.disturbances, 0.0, each.reason, each.fault)
        recorded = (control_of(case, among), code_of(each.kernels), each.digests)
        origin = each.vouched_by, each.taken_on
        counts = tuple(each.counts[name] for name in Count if name in each.counts)
        card = each.conditions.versions.get("card", "") if case.metric == Metric.GPU_TIME else ""
        return cls(revision, *measured, details, *recorded, *origin, counts=counts, card=card)

    @property
    def value(self) -> float:
        return self.samples[0] if len(self.samples) == 1 else median(self.samples)

    @property
    def doubts(self) -> frozenset[Disturbance]:
        return doubtful(self.disturbances)

    def may_be_code_of(self, other: "Point") -> bool:
        """Unless their machine code or their counts of the host's work are known, and differ."""
        pairs = (self.code, other.code), (self.counts, other.counts)
        return not any(own and others and own != others for own, others in pairs)

    def mends(self, broken: "Point") -> bool:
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
    families: Mapping[bool, int] = field(default_factory=dict)
    """How many present cases have a history, by `code_changes`. `only` keeps the count."""
    scatters: Mapping[str, float] = field(default_factory=dict)
    """Of plain asv: how far the typical case of each unit moves from run to run, as a share."""
    thresholds: Mapping[Case, float] = field(default_factory=dict)
    """Of plain asv: the share under which its config wants no regression reported."""
    waived: Mapping[Case, frozenset[Revision]] = field(default_factory=dict)
    """Of plain asv: the revisions whose regressions its config does not count."""
    places: Mapping[Revision, int] = field(default_factory=dict)
    """Of stored commits: where each lies on the tracked branch, measured or not."""
    of_tags: bool = False
    """It holds a repository's tagged versions, and not its tracked branch."""

    @cached_property
    def revisions(self) -> list[Revision]:
        return list(self.details)

    @property
    def plain(self) -> bool:
        return self.series is None

    def span(self, before: Revision | None, after: Revision) -> int:
        """How many commits lead from the one to the other; 1 if that is not known."""
        known = {before, after} <= self.places.keys()
        return self.places[after] - self.places[before] if before and known else 1

    def params_of(self, case: Case) -> dict[str, str]:
        return dict(zip(self.definitions[case.benchmark].param_names, case.params, strict=True))

    def retires(self, case: Case) -> bool:
        """Whether no run would measure the case again."""
        return bool(self.unclaimed) or not self.definitions[case.benchmark].still_has(case.params)

    def subject_of(self, case: Case) -> str:
        """The metrics of a workload are of one call. The methods of a plain asv class are not."""
        return case.benchmark if self.plain else case.workload

    def holding(self, tracks: "Tracks", order: Iterable[Revision]) -> "Timeline":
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
        return replace(self, tracks={c: track for c, track in self.tracks.items() if wanted(c)})

    def __str__(self) -> str:
        series = f"{self.project} on {self.machine} ({self.environment})"
        return f"{series}, {self.unclaimed}" if self.unclaimed else series


Tracks = dict[Case, list[Point]]


def distinct(track: Iterable[Point]) -> list[Point]:
    """Of neighbours that share one run, the first, for the others add no evidence."""
    runs = itertools.groupby(
        track, lambda point: (point.taken_on or point.revision.name, point.samples)
    )
    return [next(own) for _, own in runs]


def code_changes(track: Iterable[Point]) -> bool:
    return len({point.code for point in track if point.code}) > 1


def new_code_in(track: Iterable[Point]) -> set[int]:
    """The places of the points that are known to launch other code than the one before."""
    pairs = enumerate(itertools.pairwise(point.code for point in track), 1)
    return {at for at, (old, new) in pairs if old and new and old != new}


def scatters_of(timeline: Timeline) -> dict[str, float]:
    """By second differences, which neither a step nor a steady slowing moves much."""
    spreads = defaultdict(list)
    for case, track in timeline.tracks.items():
        logs = [math.log(point.value) for point in track if point.samples and point.value > 0]
        if len(logs) >= _FEWEST_RESULTS:
            bends = (abs(a - 2 * b + c) for a, b, c in zip(logs, logs[1:], logs[2:], strict=False))
            unit = timeline.definitions[case.benchmark].unit
            spreads[unit].append(median_low(bends) / _HALF_OF_BENDS)
    return {unit: median(own) for unit, own in spreads.items() if len(own) >= _FEWEST_CASES}
