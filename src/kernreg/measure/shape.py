"""One shape of a workload while it is being measured: what is wanted, and what has come in."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import UTC, datetime
from statistics import median, median_low

from kernreg.errors import Fault
from kernreg.measure.conditions import portable
from kernreg.model.catalog import Catalog
from kernreg.model.kernels import agreed
from kernreg.model.measurement import (
    Case,
    Checked,
    Conditions,
    Digests,
    Disturbance,
    Measurement,
    Metric,
    Outcome,
    Purpose,
)
from kernreg.model.metrics import METRICS
from kernreg.model.programs import ProgramFacts
from kernreg.model.specs import Style, WorkloadSpec
from kernreg.model.units import conversion, converted
from kernreg.worker.messages import Problem, Sample


@dataclass(eq=False)
class Shape:
    spec: WorkloadSpec
    params: tuple[str, ...]
    metrics: list[str] = field(default_factory=list)
    renews: bool = False
    """Each call needs a `setup` of its own."""
    _samples: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    _problems: dict[str, Problem] = field(default_factory=dict)
    _disturbances: dict[str, set[Disturbance]] = field(default_factory=lambda: defaultdict(set))
    _taken: list[Sample] = field(default_factory=list)
    _facts: Mapping[str, float] = field(default_factory=dict)
    _digests: set[Digests | None] = field(default_factory=set)
    """Of each process that has checked it."""
    _checked: set[Checked] = field(default_factory=set)
    _finished: dict[str, datetime] = field(default_factory=dict)

    @classmethod
    def group(
        cls, cases: Iterable[Case], catalog: Catalog, purpose: Purpose = Purpose.SCREEN
    ) -> list["Shape"]:
        specs = {name: spec.sampled_for(purpose) for name, spec in catalog.workloads.items()}
        shapes: dict[Case, Shape] = {}
        for case in cases:
            fresh = cls(specs[case.workload], case.params)
            shape = shapes.setdefault(Case(case.workload, case.params), fresh)
            shape.metrics.append(case.metric)
            if obstacle := catalog.obstacle(case):
                shape.give_up([case.metric], Problem(Outcome.SKIPPED, obstacle))
        return list(shapes.values())

    @property
    def open_metrics(self) -> list[str]:
        """Those that no problem has settled."""
        return [metric for metric in self.metrics if metric not in self._problems]

    def full_count(self, metric: str) -> int:
        """The number of samples that a result has unless it was a quick look."""
        if metric == Metric.ERROR and self.spec.style is Style.ENGINE:
            return 1
        return self.spec.first_calls if metric == Metric.FIRST_CALL else self.spec.processes

    def add(self, sample: Sample, disturbances: Set[Disturbance], checked: bool = False) -> None:
        if checked:
            self._digests.add(sample.digests)
            self._checked.add(sample.checked)
        for metric, value in sample.values.items():
            self._add_value(metric, value, sample.units.get(metric, ""))
            # No load or clock rate changes an error or an amount of memory.
            if metric not in METRICS or METRICS[metric].unit == "seconds":
                self._disturbances[metric] |= disturbances
        self.renews |= sample.renewed
        self._taken.append(sample)
        self._facts = sample.facts or self._facts
        for metric, problem in sample.problems.items():
            self.give_up([metric], problem)

    def _add_value(self, metric: str, value: float, unit: str) -> None:
        """A script may print a time of 0 or -1 for a case that it did not run."""
        spec = self.spec.metric(metric)
        if (factor := conversion(unit, spec.unit)) is None:
            said = f"{metric} is in {unit} with this version, which is unlike its {spec.unit}"
            self.give_up([metric], Problem(Outcome.FAILED, said, fault=Fault.WORKLOAD))
        elif not spec.can_be(value):
            said = f"{metric} gives {value:g}, which is impossible. Skip a case that does not run"
            self.give_up([metric], Problem(Outcome.FAILED, said))
        else:
            self._samples[metric].append(converted(value, factor))

    def give_up(self, metrics: Iterable[str], problem: Problem) -> None:
        """These metrics get no value, even if earlier processes gave samples."""
        for metric in metrics:
            self._problems.setdefault(metric, problem)
            self.finish([metric])

    def finish(self, metrics: Iterable[str]) -> None:
        """These have all the samples that they will get."""
        self._finished = dict.fromkeys(metrics, datetime.now(UTC)) | self._finished

    def measurements(self, conditions: Conditions) -> dict[Case, Measurement]:
        """Return those of the finished metrics."""
        spreads = (each.percentiles for each in self._taken if each.percentiles)
        percentiles = tuple(map(median, zip(*spreads, strict=True)))
        is_whole = self.spec.style is Style.ENGINE or bool(ProgramFacts.of(self._facts))
        measurements = {}
        for metric in filter(self._finished.__contains__, self.metrics):
            problem = self._problems.get(metric)
            case = self.spec.case(metric, self.params)
            taken = [] if problem else [each for each in self._taken if metric in each.values]
            traced = metric == Metric.GPU_TIME and not problem
            clocked = taken if case.is_wall_time or metric == Metric.HOST_TIME else []
            controls = tuple(each.control for each in clocked)
            measurements[case] = Measurement(
                outcome=problem.outcome if problem else Outcome.OK,
                version=self.spec.version,
                taken=self._finished[metric],
                samples=() if problem else tuple(self._samples[metric]),
                reason=portable(problem.reason) if problem else "",
                kernels=agreed([each.kernels for each in taken] if traced else (), is_whole),
                percentiles=percentiles if traced else (),
                facts={} if problem else self._facts,
                conditions=conditions,
                fault=problem.fault if problem else Fault.LIBRARY,
                disturbances=() if problem else tuple(sorted(self._disturbances[metric])),
                provisional=(
                    problem.provisional
                    if problem
                    else len(self._samples[metric]) < self.full_count(metric)
                ),
                controls=controls if all(controls) else (),
                counts=_typical_counts(clocked),
                digests=None if problem or len(self._digests) != 1 else next(iter(self._digests)),
                checked=self._check(problem),
                traceback=problem.traceback if problem else (),
                unit=self.spec.unit_to_store(metric),
                output=problem.output if problem else "",
            )
        return measurements

    def _check(self, problem: Problem | None) -> Checked:
        if self.spec.has_reference:
            return Checked.NO if Checked.NO in self._checked and not problem else Checked.REFERENCE
        vouched = (
            problem.outcome is Outcome.WRONG if problem else self._checked == {Checked.BASELINE}
        )
        return Checked.BASELINE if vouched else Checked.NO

    def __str__(self) -> str:
        return str(Case(self.spec.name, self.params))


def _typical_counts(samples: Sequence[Sample]) -> dict[str, int]:
    names = dict.fromkeys(name for each in samples for name in each.counts)
    return {n: median_low(s.counts[n] for s in samples if n in s.counts) for n in names}


def still_open(shapes: Iterable[Shape], metric: Metric | None = None) -> list[Shape]:
    """The shapes that still want this metric, or any."""
    return [s for s in shapes if (metric in s.open_metrics if metric else s.open_metrics)]


def give_up_each(shapes: Iterable[Shape], problems: Mapping[str, Problem]) -> None:
    """Give up each shape whose name has a problem."""
    for shape in shapes:
        if problem := problems.get(str(shape)):
            shape.give_up(shape.metrics, problem)
