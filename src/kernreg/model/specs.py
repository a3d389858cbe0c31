"""What is known of workloads and benchmarks without running them."""

import itertools
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

from kernreg.model.measurement import (
    EXIT_STATUS,
    Budget,
    Case,
    Measurement,
    Metric,
    Params,
    Purpose,
)
from kernreg.model.units import is_possible, parse_unit

# In a comparison each version gets up to this many processes, so that two fill one pool of workers.
# A workload that asks for very few, because it is costly, gets three times its own number.
_SIDE_BY_SIDE = 8
# A first call costs a whole compilation, and so it gets more processes only if it is a suspect.
_FIRST_CALLS_OF_A_SUSPECT = 3
# An engine fills much of a GPU and is slow to start, and its processes agree closely.
_ENGINES_SIDE_BY_SIDE = 3
# A script that calls no timer has this one shape, and is traced like a program.
WHOLE_SCRIPT = ("the whole script",)


@dataclass(frozen=True)
class MetricSpec:
    name: str
    unit: str
    source: str
    higher_is_better: bool | None = None
    """The direction that the workload declares, or None if the unit decides."""
    type: str = ""
    """asv's type of benchmark, if that differs from the first word of the name."""
    is_duration: bool = False
    """The metric is a time, although its unit may not say so."""

    @property
    def is_higher_better(self) -> bool:
        return _higher_is_better(self.higher_is_better, self.unit)

    def can_be(self, value: float) -> bool:
        return value > 0 if self.is_duration else is_possible(value, self.name, self.unit)


def _higher_is_better(declared: bool | None, unit: str) -> bool:
    """Unless the direction is declared, higher is better for a rate, such as steps/s."""
    return parse_unit(unit).is_rate if declared is None else declared


# The metrics that kernreg adds to a plain asv benchmark or a script on a GPU.
DEVICE_METRICS = (
    MetricSpec(Metric.GPU_TIME, "seconds", "# Time that the device is busy with one call."),
    MetricSpec(Metric.HOST_TIME, "seconds", "# Time that the caller spends launching one call."),
)


class Style(Enum):
    """How a workload is written."""

    WORKLOAD = auto()
    ASV = auto()
    SCRIPT = auto()
    ENGINE = auto()
    """One step of a whole inference engine, in the environment that its release pins."""


@dataclass(frozen=True, kw_only=True)
class WorkloadSpec:
    name: str
    title: str
    summary: str
    version: str
    on_gpu: bool
    processes: int
    first_calls: int = 0
    compile_ahead: bool = False
    timeout: float
    param_names: tuple[str, ...]
    shapes: tuple[Params, ...] = ()
    per_version: bool = False
    """Each version of the library lists its own shapes, and `shapes` has those known so far."""
    metrics: tuple[MetricSpec, ...]
    budgets: tuple[Budget, ...] = ()
    """Here each budget names its metric, and has the values in `where` as text."""
    baseline: str = ""
    traffic: str = ""
    obstacle: str | None = None
    """Why the workload cannot run on this machine."""
    former_names: tuple[str, ...] = ()
    inapplicable: str = ""
    """Why this command leaves the workload out, as when it has no shape for the model."""
    operation: str = ""
    arithmetic: str = ""
    quantized: bool = False
    models: tuple[tuple[tuple[str, int], tuple[Params, ...]], ...] = ()
    """The `--model` and `--tp` of each of the library's models, with the shapes they select."""
    style: Style = Style.WORKLOAD
    standalone: bool = False
    """The first metric's benchmark has the workload's name, as a plain asv method does."""
    has_reference: bool = True
    times_a_call: bool = True
    """The call runs in the worker's process, where its output and launches can be observed."""
    setup_cache: tuple[str, float] | None = None
    """asv's key for the `setup_cache` function, and that function's timeout."""

    def case(self, metric: str, shape: Params) -> Case:
        if self.standalone and metric == self.metrics[0].name:
            return Case(self.name, shape, standalone=True)
        return Case(f"{self.name}.{metric}", shape)

    def sampled_for(self, purpose: Purpose) -> "WorkloadSpec":
        """Return this workload with the numbers of processes that such a run takes."""
        if purpose is Purpose.SCREEN:
            return self
        if self.style is Style.ENGINE:
            return replace(self, processes=max(self.processes, _ENGINES_SIDE_BY_SIDE))
        processes = max(self.processes, min(3 * self.processes, _SIDE_BY_SIDE))
        first_calls = self.first_calls
        if first_calls and purpose is Purpose.CONFIRMATION:
            first_calls = max(first_calls, _FIRST_CALLS_OF_A_SUSPECT)
        return replace(self, processes=processes, first_calls=first_calls)

    def metric(self, name: str) -> MetricSpec:
        return next(spec for spec in (*self.metrics, *DEVICE_METRICS) if spec.name == name)

    def unit_to_store(self, metric: str) -> str:
        """Return the unit of a user's metric, or "" for kernreg's own, whose units are fixed."""
        return self.metric(metric).unit if has_free_unit(Case(metric)) else ""

    @property
    def wall_metric(self) -> str:
        """The name of the `time_` method, or "" if there is none."""
        name = self.metrics[0].name
        return name if Case(name).is_wall_time else ""

    @property
    def exit_status_shapes(self) -> tuple[Params, ...]:
        """The one shape under which a script's exit status is stored. Other workloads have none."""
        applies = self.style is Style.SCRIPT and not self.inapplicable
        return (("all",) * len(self.param_names),) if applies else ()

    def shapes_of(self, metric: str) -> tuple[Params, ...]:
        if metric == EXIT_STATUS and self.style is Style.SCRIPT:
            return self.exit_status_shapes
        if metric == Metric.HOST_TIME:  # A whole script has no single call, and so no host time.
            return tuple(shape for shape in self.shapes if shape != WHOLE_SCRIPT)
        return self.shapes[:1] if metric == Metric.FIRST_CALL else self.shapes

    def has(self, shape: Params) -> bool:
        return shape in self._listed

    @cached_property
    def _listed(self) -> frozenset[Params]:
        return frozenset(self.shapes + self.exit_status_shapes)

    def is_current(self, case: Case, measurement: Measurement) -> bool:
        """Whether a stored result is of this version of the workload, whatever its shape."""
        stored = (case.workload, measurement.version, len(case.params))
        return stored == (self.name, self.version, len(self.param_names))


Workloads = Mapping[str, WorkloadSpec]


def engine_of(workload: str, param_names: Sequence[str], shape: Params) -> tuple[str, ...]:
    """Return the module of an engine's step, and the values with which its engine is started."""
    named = zip(param_names, shape, strict=True)
    return workload.rpartition(".")[0], *(v for name, v in named if name in ("model", "arguments"))


def has_free_unit(case: Case) -> bool:
    """Whether the user chooses the unit of this case's metric, and so may change it."""
    return not (case.is_wall_time or case.metric in (*Metric, EXIT_STATUS))


@dataclass(frozen=True)
class Definition:
    """One benchmark, as asv's `benchmarks.json` describes it."""

    param_names: tuple[str, ...]
    unit: str
    version: str | None
    params: tuple[tuple[str, ...], ...] = ()
    """The values that each parameter has now."""
    listed: tuple[Params, ...] | None = None
    """The benchmark's shapes, or None if it has every combination of `params`."""
    declared_higher: bool | None = None
    standalone: bool = False

    @property
    def higher_is_better(self) -> bool:
        return _higher_is_better(self.declared_higher, self.unit)

    @property
    def shapes(self) -> Iterable[Params]:
        return itertools.product(*self.params) if self.listed is None else self.listed

    def covers(self, params: Sequence[str], version: str | None) -> bool:
        """Whether a result fits this definition. asv's old results have no version, and fit any."""
        same = None in (version, self.version) or version == self.version
        return same and len(params) == len(self.param_names)

    def still_has(self, shape: Params) -> bool:
        axes, listed = self._lookup
        return shape in listed if listed else all(map(operator.contains, axes, shape))

    @cached_property
    def _lookup(self) -> tuple[list[set[str]], set[Params]]:
        return list(map(set, self.params)), set(self.listed or ())


Definitions = Mapping[str, Definition]


def present_name(case: Case, workloads: Workloads) -> Case:
    """Return the case under its workload's new name, if a workload lists it in `former_names`."""
    for spec in workloads.values():
        if spec.former_names and case.workload in spec.former_names:
            metric = spec.metrics[0].name if case.is_wall_time else case.metric
            return spec.case(metric, case.params)
    return case


def axes_of(shapes: Iterable[Params]) -> list[list[str]]:
    """Return the values that each parameter takes in any shape. asv can only store full grids."""
    return [list(dict.fromkeys(values)) for values in zip(*shapes, strict=True)]
