"""One shape of a workload while it is being measured: the metrics wanted, and their samples."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from dataclasses import replace
from datetime import UTC, datetime
from statistics import median, median_low

from kernreg.errors import Fault
from kernreg.measure.conditions import portable
from kernreg.model.kernels import agreed
from kernreg.model.measurement import (
    Case,
    Checked,
    Conditions,
    Disturbance,
    Measurement,
    Metric,
    Outcome,
    Params,
)
from kernreg.model.metrics import METRICS
from kernreg.model.programs import ProgramFacts
from kernreg.model.specs import Style, WorkloadSpec
from kernreg.model.units import conversion, converted
from kernreg.worker.messages import Problem, Sample


class Shape:
    def __init__(self, spec: WorkloadSpec, params: Params, metrics: list[str]) -> None:
        self.spec, self.params, self.metrics = spec, params, metrics
        self.renews = False
        """A worker has found that each call needs its own `setup`."""
        self._values: dict[str, list[float]] = defaultdict(list)
        self._disturbances: dict[str, set[Disturbance]] = defaultdict(set)
        self._problems: dict[str, Problem] = {}
        self._finished: dict[str, datetime] = {}
        self._samples: list[Sample] = []
        self._checks: list[Sample] = []
        """The samples for which a worker checked the output."""

    @property
    def open_metrics(self) -> list[str]:
        """The metrics that have not been given up."""
        return [metric for metric in self.metrics if metric not in self._problems]

    def add(self, sample: Sample, disturbances: Set[Disturbance], checked: bool = False) -> None:
        self._samples.append(sample)
        if checked:
            self._checks.append(sample)
        self.renews |= sample.renewed
        for metric, value in sample.values.items():
            self._add_value(metric, value, sample.units.get(metric, ""))
            # No load or clock rate changes an error or an amount of memory.
            if metric not in METRICS or METRICS[metric].unit == "seconds":
                self._disturbances[metric] |= disturbances
        for metric, problem in sample.problems.items():
            self.give_up(problem, [metric])

    def _add_value(self, metric: str, value: float, unit: str) -> None:
        spec = self.spec.metric(metric)
        if (factor := conversion(unit, spec.unit)) is None:
            reason = f"{metric} is in {unit} with this version, which is unlike its {spec.unit}"
            self.give_up(Problem(Outcome.FAILED, reason, fault=Fault.WORKLOAD), [metric])
        elif not spec.can_be(value):  # A script may print 0 or -1 for a case that it did not run.
            reason = f"{metric} gives {value:g}, which is impossible. Skip a case that does not run"
            self.give_up(Problem(Outcome.FAILED, reason), [metric])
        else:
            self._values[metric].append(converted(value, factor))

    def give_up(self, problem: Problem, metrics: Iterable[str] | None = None) -> None:
        """These metrics, or else all, get no value, even if earlier processes gave samples."""
        for metric in self.metrics if metrics is None else metrics:
            self._problems.setdefault(metric, problem)
            self.finish([metric])

    def finish(self, metrics: Iterable[str]) -> None:
        """Note that these metrics have all the samples that they will get."""
        self._finished = dict.fromkeys(metrics, datetime.now(UTC)) | self._finished

    def measurements(self, conditions: Conditions) -> dict[Case, Measurement]:
        """Return the result of each finished metric."""
        results = {}
        for metric in filter(self._finished.__contains__, self.metrics):
            case, problem = self.spec.case(metric, self.params), self._problems.get(metric)
            result = self._failure(metric, problem) if problem else self._success(case, metric)
            unit = self.spec.unit_to_store(metric)
            results[case] = replace(result, conditions=conditions, unit=unit)
        return results

    def _failure(self, metric: str, problem: Problem) -> Measurement:
        checked = Checked.BASELINE if problem.outcome is Outcome.WRONG else Checked.NO
        return Measurement(
            problem.outcome,
            self.spec.version,
            self._finished[metric],
            reason=portable(problem.reason),
            fault=problem.fault,
            provisional=problem.provisional,
            checked=Checked.REFERENCE if self.spec.has_reference else checked,
            traceback=problem.traceback,
        )

    def _success(self, case: Case, metric: str) -> Measurement:
        facts = next((sample.facts for sample in self._samples[::-1] if sample.facts), {})
        digests = {sample.digests for sample in self._checks}
        result = Measurement(
            Outcome.OK,
            self.spec.version,
            self._finished[metric],
            tuple(self._values[metric]),
            facts=facts,
            disturbances=tuple(sorted(self._disturbances[metric])),
            provisional=len(self._values[metric]) < self._full_count(metric),
            digests=digests.pop() if len(digests) == 1 else None,
            checked=self._checked(),
        )
        samples = [sample for sample in self._samples if metric in sample.values]
        if metric == Metric.GPU_TIME:
            is_whole = self.spec.style is Style.ENGINE or bool(ProgramFacts.of(facts))
            kernels = agreed([sample.kernels for sample in samples], is_whole)
            columns = zip(*(s.percentiles for s in self._samples if s.percentiles), strict=True)
            return replace(result, kernels=kernels, percentiles=tuple(map(median, columns)))
        if case.is_wall_time or metric == Metric.HOST_TIME:
            controls = tuple(sample.control for sample in samples)
            names = dict.fromkeys(name for sample in samples for name in sample.counts)
            counts = {n: median_low(s.counts[n] for s in samples if n in s.counts) for n in names}
            return replace(result, controls=controls if all(controls) else (), counts=counts)
        return result

    def _full_count(self, metric: str) -> int:
        """Return the number of samples that a result has unless it was a quick look."""
        if metric == Metric.ERROR and self.spec.style is Style.ENGINE:
            return 1
        return self.spec.first_calls if metric == Metric.FIRST_CALL else self.spec.processes

    def _checked(self) -> Checked:
        """A result counts as checked only if every process could check its output."""
        checks = {sample.checked for sample in self._checks}
        if self.spec.has_reference:
            return Checked.NO if Checked.NO in checks else Checked.REFERENCE
        return Checked.BASELINE if checks == {Checked.BASELINE} else Checked.NO

    def __str__(self) -> str:
        return str(Case(self.spec.name, self.params))


def still_open(shapes: Iterable[Shape], metric: str | None = None) -> list[Shape]:
    """Return the shapes that have not given up this metric, or all of their metrics."""
    return [s for s in shapes if (metric in s.open_metrics if metric else s.open_metrics)]


def give_up_all(shapes: Iterable[Shape], problem: Problem) -> None:
    for shape in shapes:
        shape.give_up(problem)


def give_up_each(shapes: Iterable[Shape], problems: Mapping[str, Problem]) -> None:
    """Give up each shape that has a problem under its name."""
    for shape in shapes:
        if problem := problems.get(str(shape)):
            shape.give_up(problem)
