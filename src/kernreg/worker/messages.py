"""What the controlling process and a worker say to each other."""

import operator
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernreg.records import Budget, Case, Fault, Gpu, Kernel, Measurement, Outcome, Timer

# On this signal a worker prints its stack, and ends.
WHERE_ARE_YOU = signal.SIGUSR2


@dataclass(frozen=True)
class Suite:
    """A folder of workloads, with the values that replace their parameters of the same name."""

    folder: Path
    params: Mapping[str, list[Any]]
    common: Path | None = None
    """A package that they may import by its folder's name."""
    references: Path | None = None
    """Where their slow references are kept."""

    @property
    def folders(self) -> list[Path]:
        """All that hold their code."""
        return [self.folder, self.common] if self.common else [self.folder]


@dataclass(frozen=True)
class Describe:
    """List a suite's workloads. Answered with a tuple of WorkloadSpec."""

    suite: Suite
    gpu: Gpu | None
    earlier: tuple["WorkloadSpec", ...] = ()
    """Another process's answer, which stands if this one has the same shapes."""


@dataclass(frozen=True)
class MetricSpec:
    name: str
    unit: str
    source: str


@dataclass(frozen=True)
class WorkloadSpec:
    """What is known of a workload without running it."""

    name: str
    title: str
    summary: str
    version: str
    on_gpu: bool
    processes: int
    first_calls: int
    compile_ahead: bool
    timeout: float
    param_names: tuple[str, ...]
    params: tuple[tuple[str, ...], ...]
    metrics: tuple[MetricSpec, ...]
    budgets: tuple[Budget, ...]
    """Each names its metric, and has the `repr` of each value in `where`."""
    baseline: str
    traffic: str
    obstacle: str | None
    """Why it cannot run on this machine."""
    former_names: tuple[str, ...] = ()

    def has(self, shape: Sequence[str]) -> bool:
        return len(shape) == len(self.params) and all(map(operator.contains, self.params, shape))

    def made(self, case: Case, measurement: Measurement) -> bool:
        """Whether a stored result is of this version of the workload, whatever its shape."""
        stored = (case.workload, measurement.version, len(case.params))
        return stored == (self.name, self.version, len(self.param_names))


@dataclass(frozen=True)
class Probe:
    """Try a timer on the GPU, which also loads all that it needs. Answered with None."""

    timer: Timer


@dataclass(frozen=True)
class Start:
    """Import these workloads' libraries. Answered with the versions of `packages`, by name."""

    suite: Suite
    workloads: tuple[str, ...]
    packages: tuple[str, ...]


@dataclass(frozen=True)
class Take:
    """Take one sample of each metric, for one shape of a workload. Answered with a Sample."""

    suite: Suite
    workload: str
    shape: tuple[str, ...]
    """The names of its values."""
    metrics: tuple[str, ...]
    timer: Timer
    check: bool
    renews: bool = False
    """Set the workload up anew for each call, as an earlier sample had to."""


@dataclass(frozen=True)
class Problem:
    """The answer to any request that could not be met."""

    outcome: Outcome
    reason: str
    fatal: bool = False
    """The worker is of no further use."""
    provisional: bool = False
    """The cause may not be the library's, so the next run tries again."""
    fault: Fault = Fault.LIBRARY
    missing_module: bool = False
    out_of_memory: bool = False
    timed_out: bool = False


@dataclass(frozen=True)
class Sample:
    values: Mapping[str, float]
    kernels: tuple[Kernel, ...] = ()
    percentiles: tuple[float, ...] = ()
    facts: Mapping[str, float] = field(default_factory=dict)
    problems: Mapping[str, Problem] = field(default_factory=dict)
    """Of single metrics."""
    renewed: bool = False


Request = Describe | Probe | Start | Take
