"""The requests that the controlling process sends to a worker, and the worker's answers.

A request is answered with None, unless it says otherwise, or with a Problem if it fails.
"""

import pkgutil
import signal
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernreg.errors import Fault
from kernreg.model.architecture import Model
from kernreg.model.measurement import (
    Checked,
    Digests,
    Frame,
    Gpu,
    Kernel,
    Launch,
    Outcome,
    Params,
    Timer,
)
from kernreg.model.scripts import Script
from kernreg.model.specs import DEVICE_METRICS, WorkloadSpec
from kernreg.model.targets import Target
from kernreg.system.files import digest

# On this signal a worker prints its stack, and ends.
DUMP_STACK = signal.SIGUSR2
NO_GPU = "needs a GPU, and none is visible here"


@dataclass(frozen=True)
class Borrowed:
    """Another library's folder of workloads, which a suite has as its subpackage `name`."""

    name: str
    folder: Path
    chosen: tuple[str, ...]
    """The modules that are borrowed, or nothing for all of them."""
    version: str
    """The lending library's version, which becomes part of each workload's version."""

    @property
    def modules(self) -> list[str]:
        return [f"{self.name}.{name}" for name in self.chosen or _modules_in(self.folder, "")]


@dataclass(frozen=True)
class BaselineOutputs:
    """The outputs of the library's baseline version, which stand in for a missing reference."""

    folder: Path
    version: str
    tolerance: float | None = None
    keeping: bool = False
    """The worker runs the baseline version, and saves its outputs instead of checking them."""

    def file(self, workload: str, shape: Params) -> Path:
        return self.folder / f"{digest(workload, shape)}.pt"


@dataclass(frozen=True)
class Origin:
    """Where the code of the version to be measured is, and where other copies of it may be."""

    homes: Mapping[str, Path] = field(default_factory=dict, hash=False)
    """For each top-level module of that version, the folder that it is installed in."""
    names: frozenset[str] = frozenset()
    """The names of those modules, and of any that only the host's copy of the library has."""
    installed: tuple[Path, ...] = ()
    """The folders that kernreg has filled for that version."""
    checkout: tuple[Path, ...] = ()
    """The library's packages and modules in a working tree of its repository."""
    unbuilt: frozenset[str] = frozenset()
    """The top-level packages of that working tree that the build leaves out."""
    benchmarks: tuple[Path, ...] = ()
    """The workloads and scripts, which always come from the working tree."""


@dataclass(frozen=True)
class Suite:
    """A folder of workloads, with the values that replace their parameters of the same name."""

    folder: Path
    params: Mapping[str, list[Any]] = field(hash=False)
    common: Path | None = None
    """A package that the workloads may import by its folder's name."""
    references: Path | None = None
    """The folder in which slow references are kept."""
    reference_scope: str = ""
    """If this is set, every reference is kept, and shared by the suites of the same scope."""
    borrowed: tuple[Borrowed, ...] = ()
    models: tuple[Model, ...] = ()
    """The models whose shapes are added to each workload's own."""
    only_model: Model | None = None
    """The model whose shapes replace all others, as under --model."""
    baseline: BaselineOutputs | None = None
    workdir: Path | None = None
    """The folder that a plain asv benchmark or a script runs in. It is None for a Workload."""
    named_values: tuple[tuple[str, str], ...] = ()
    """The library's settings that may be secret. A worker keeps them out of the names of cases."""
    origin: Origin = Origin()
    timeout: float | None = None
    """The time limit in seconds for a benchmark that sets none."""
    optional: frozenset[str] = frozenset()
    """The modules that a command skips if they are slow to import."""

    @property
    def modules(self) -> list[str]:
        """The modules' names, found without importing them. The package's own name is empty."""
        lent = (module for lender in self.borrowed for module in lender.modules)
        return ["", *_modules_in(self.folder, ""), *lent]

    @property
    def folders(self) -> list[Path]:
        """All folders that hold the workloads' code."""
        return [self.folder, *filter(None, [self.common]), *(b.folder for b in self.borrowed)]

    def lender_of(self, name: str) -> Borrowed | None:
        """Return the library that a module or a workload is borrowed from, if any."""
        return next((lent for lent in self.borrowed if name.startswith(f"{lent.name}.")), None)


@dataclass(frozen=True)
class Import:
    """Import one of `suite.modules`, without torch if possible."""

    suite: Suite
    module: str


@dataclass(frozen=True)
class Describe:
    """List the workloads of these modules. Answered with a tuple of WorkloadSpec."""

    suite: Suite
    modules: tuple[str, ...]
    gpu: Gpu | None
    earlier: tuple[WorkloadSpec, ...] = ()
    """Another process's answer. It is returned if this process finds the same shapes."""


@dataclass(frozen=True)
class Probe:
    """Try a timer on the GPU, which also loads all that it needs."""

    timer: Timer


@dataclass(frozen=True)
class Load:
    """Import a workload and its library. Answered with its shapes, if the version lists them."""

    suite: Suite
    workload: str
    records: bool = False
    """Watch all machine code that is loaded from now on, to record launches later."""


@dataclass(frozen=True)
class Start:
    """Get ready to measure what is loaded. Answered with the versions of `packages`, by name."""

    suite: Suite
    on_gpu: bool
    packages: tuple[str, ...]


@dataclass(frozen=True)
class Take:
    """Take one sample of each metric, for one shape of a workload. Answered with a Sample."""

    suite: Suite
    workload: str
    shape: Params
    metrics: tuple[str, ...]
    timer: Timer
    check: bool
    renews: bool = False
    """Set the workload up anew for each call, as an earlier sample had to."""


@dataclass(frozen=True)
class Prepare:
    """Do the untimed part of a Take ahead of it, which all workers can do at once.

    Answered with False if the workers must take turns instead, as when the inputs are too large.
    """

    take: Take

    @property
    def suite(self) -> Suite:
        return self.take.suite


@dataclass(frozen=True)
class Deploy:
    """Work out what the engine of this shape needs. Answered with an EngineMemory."""

    suite: Suite
    workload: str
    shape: Params


@dataclass(frozen=True)
class Release:
    """Drop what is prepared, and give back the GPU's memory."""

    suite: Suite


@dataclass(frozen=True)
class SetupCache:
    """Run a plain asv benchmark's `setup_cache`, and keep what it gives."""

    suite: Suite
    workload: str


@dataclass(frozen=True)
class RunScript:
    """Run a script to its end. Its cases are written to the working folder as they finish."""

    suite: Suite
    script: Script
    file: Path
    timer: Timer
    metrics: Mapping[Params, tuple[str, ...]] = field(default_factory=dict)
    """The metrics to take of each case. Any other case is only listed."""
    launches: Mapping[Params, tuple[Launch, ...]] | None = None
    """The launches that an earlier run has recorded. If they are given, no output is checked."""


@dataclass(frozen=True)
class Compile:
    """Compile what one shape of a workload would launch on a GPU that is not there.

    Answered with a DryRun. The worker is of no use for any other GPU or request afterwards.
    """

    suite: Suite
    workload: str
    shape: Params
    target: Target


@dataclass(frozen=True)
class DryRun:
    """What a call would launch on a GPU that is not there."""

    launches: tuple[Launch, ...] = ()
    """The launches of Triton's kernels."""
    modules: tuple[bytes, ...] = ()
    """The shared libraries that a JIT has built, and of which a function was called."""
    obstacle: str = ""
    """The reason why the call needs a real GPU, if there is one."""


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
    wrong_code: bool = False
    """The worker ran another copy of the library, so none of its results count."""
    traceback: tuple[Frame, ...] = ()
    output: str = ""
    """The last lines that a failed program printed."""


@dataclass(frozen=True)
class Sample:
    values: Mapping[str, float]
    kernels: tuple[Kernel, ...] = ()
    percentiles: tuple[float, ...] = ()
    facts: Mapping[str, float] = field(default_factory=dict)
    problems: Mapping[str, Problem] = field(default_factory=dict)
    """The metrics that failed or were skipped, while the others were taken."""
    renewed: bool = False
    """The workload needed a new `setup` for each call."""
    control: float = 0.0
    """The time of the control call, if one was taken beside host and wall time."""
    counts: Mapping[str, int] = field(default_factory=dict)
    digests: Digests | None = None
    cores: float = 0.0
    """The number of CPU cores that a first call kept busy."""
    checked: Checked = Checked.NO
    launches: tuple[Launch, ...] = ()
    """The launches of a checked call, which a script's later run needs for its device time."""
    units: Mapping[str, str] = field(default_factory=dict)
    """The unit that a metric has with this version of the library, if it states one."""


# These are the problems of a plain asv benchmark or a script that turns out to use no GPU.
OFF_GPU = {metric.name: Problem(Outcome.SKIPPED, "runs on the CPU") for metric in DEVICE_METRICS}

_Measuring = Probe | Load | Start | Take | Prepare | Deploy | Release | SetupCache | RunScript
Request = Import | Describe | Compile | _Measuring


def _modules_in(folder: Path, prefix: str) -> Iterator[str]:
    for found in pkgutil.iter_modules([str(folder)], prefix):
        yield found.name
        if found.ispkg:
            yield from _modules_in(folder / found.name.removeprefix(prefix), f"{found.name}.")
