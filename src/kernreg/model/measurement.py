"""A case, and the result of measuring it. Times are in seconds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from statistics import median
from typing import NamedTuple

from kernreg.errors import Fault

# The packages that every library runs on. Other versions of them start another series.
STACK = ("torch", "triton")
# The names of triton's distribution for each build of torch. The first that is installed counts.
TRITONS = (
    *("triton-rocm", "pytorch-triton-rocm", "triton-xpu", "pytorch-triton-xpu"),
    *("pytorch-triton", "triton"),
)
# This environment variable sets how many MiB are read to flush the GPU's caches.
FLUSH_MIB = "KERNREG_FLUSH_MIB"
# If a version brings its own torch and triton, the host's are recorded with this prefix.
HOST_PREFIX = "host's "
# A shape is the value of each parameter of a workload, as text.
Params = tuple[str, ...]


class Metric(StrEnum):
    """The `track_` methods that every workload inherits."""

    GPU_TIME = "track_gpu_time"
    HOST_TIME = "track_host_time"
    FIRST_CALL = "track_first_call"
    PEAK_MEMORY = "track_peak_memory"
    ERROR = "track_error"


def own_metric(name: str) -> str:
    """Return the name for a user's metric, with an underscore added if kernreg reserves it."""
    return f"{name}_" if name in _RESERVED else name


# A script's crash or refusal to run is stored under this metric, even if it timed nothing.
EXIT_STATUS = "track_exit_status"
_RESERVED = frozenset((*Metric, EXIT_STATUS))
# The wall time of one step of a whole inference engine, in a stream of such steps.
STEP_TIME = "time_engine_step"


class StepFact(StrEnum):
    """The facts that every result of an engine's step has."""

    TOKENS = "tokens"
    """The number of tokens that a decode step generates, or that a prefill reads."""
    LAYERS = "layers"
    """The number of layers that ran. It is less than the model's if they do not all fit."""
    MODEL_LAYERS = "model_layers"
    GPUS = "gpus"
    """The model is split over this many GPUs. One GPU's share ran, without communication."""


class StepFacts(NamedTuple):
    """The values of each StepFact, in that order."""

    tokens: int
    layers: int
    model_layers: int
    gpus: int

    @classmethod
    def of(cls, facts: Mapping[str, float]) -> "StepFacts | None":
        """Return None if these are not the facts of an engine's step."""
        known = [int(facts[name]) for name in StepFact if name in facts]
        return cls(*known) if len(known) == len(StepFact) else None


class Checked(StrEnum):
    """What an output was compared with."""

    REFERENCE = "reference"
    BASELINE = "baseline"
    """The output of a pinned version for the same inputs."""
    NO = "no"


class Outcome(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    FAILED = "failed"
    WRONG = "wrong"


class Disturbance(StrEnum):
    """A condition that slows a GPU down."""

    SHARED = "another process on the GPU"
    POWER = "the GPU's power limit"
    HEAT = "the GPU's temperature limit"
    BRAKE = "the GPU's hardware slowdown"


def external_disturbances(disturbances: Iterable[Disturbance]) -> frozenset[Disturbance]:
    """Leave out the power limit, because a kernel can reach that by itself."""
    return frozenset(disturbances) - {Disturbance.POWER}


class Timer(StrEnum):
    """How device time is measured. Each timer has its own series of results."""

    TRACE = "trace"
    EVENTS = "events"
    CPU = "cpu"


class Build(StrEnum):
    """How a release or commit is installed. Each build has its own series of results."""

    WHEEL = "wheel"
    SOURCE = "source"
    """Built by the recipe in library.toml, which makes only what the workloads need."""
    FULL = "full"
    """Built by the project's own build backend. Only commits are built in this way."""


@dataclass(frozen=True)
class Gpu:
    name: str
    memory: int | None
    """The size in bytes, or None if the driver does not report it."""
    capability: tuple[int, int] | None
    """NVIDIA's compute capability; None on AMD."""
    driver: str


@dataclass(frozen=True)
class Budget:
    """A value that a metric must stay under on one model of GPU, or above if higher is better."""

    gpu: str
    """The last words of the GPU's name, such as "RTX 4090"."""
    limit: float
    metric: str = ""
    """The metric that is limited. The default is the `time_` method."""
    where: Mapping[str, object] = field(default_factory=dict)
    """The budget applies only to shapes with these parameter values."""


@dataclass(frozen=True, order=True)
class Case:
    """One asv benchmark with one combination of parameter values."""

    benchmark: str
    params: Params = ()
    standalone: bool = False
    """The benchmark is a whole workload, as in plain asv, and not one metric of a class."""

    @property
    def workload(self) -> str:
        return self.benchmark if self.standalone else self.benchmark.rpartition(".")[0]

    @property
    def metric(self) -> str:
        name = self.benchmark.rpartition(".")[2]
        return own_metric(name) if self.standalone else name

    @property
    def is_wall_time(self) -> bool:
        return self.metric.startswith(("time_", "timeraw_", "Time"))

    @property
    def is_call_time(self) -> bool:
        return self.is_wall_time or self.metric == Metric.GPU_TIME

    def __str__(self) -> str:
        """The name that asv shows, and matches `-b` against."""
        return f"{self.benchmark}({', '.join(self.params)})" if self.params else self.benchmark


def engine_workloads(cases: Iterable[Case]) -> set[str]:
    """Return the workloads among these cases that time an engine's step."""
    return {case.workload for case in cases if case.metric == STEP_TIME}


class LaunchConfig(NamedTuple):
    """The machine code of a kernel, and the sizes with which it is launched."""

    code: str
    """A digest of the machine code. If that is unknown, this is empty and `instructions` is 0."""
    instructions: int
    registers: int
    local: int
    """The bytes of local memory per thread: the stack and spilled registers."""
    shared: int
    """The bytes of shared memory per block, both static and dynamic."""
    grid: tuple[int, ...]
    block: tuple[int, ...]


class Launch(NamedTuple):
    symbol: str
    config: LaunchConfig


@dataclass(frozen=True)
class Kernel:
    """A kernel, copy or memset, with its number of launches and its device time in one call."""

    name: str
    launches: float
    """A whole number, except where it is an average over the iterations of a program."""
    seconds: float
    config: LaunchConfig | None = None
    samples: tuple[float, ...] = ()
    """For an engine's step or a program, the time in each process, or 0 if it was not launched."""

    @property
    def identity(self) -> object:
        """Two launches count as the same kernel if their identities are equal."""
        return self.name, self.config

    @property
    def is_transfer(self) -> bool:
        """Whether this is a copy or a memset, which has no machine code."""
        return self.name.startswith(("Memcpy", "Memset"))


class Count(StrEnum):
    """The kinds of host work that are counted in one call."""

    PYTHON_CALLS = "python_calls"
    LAUNCHES = "launches"
    SYNCHRONISATIONS = "synchronisations"
    ALLOCATIONS = "allocations"


class Digests(NamedTuple):
    """Digests of the exact bits of a deterministic call."""

    reference: str
    """The reference's digest stands in for the inputs, which cannot be told from output buffers."""
    output: str


class Frame(NamedTuple):
    """One call in a traceback."""

    file: str
    line: int
    function: str
    code: str = ""
    raised: str = ""
    """An earlier exception that was raised here, and that led to the frames after this one."""

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}, in {self.function}"


class Purpose(StrEnum):
    """Why a run was made, which determines how much its samples prove."""

    SCREEN = "screen"
    """A few processes measure any number of versions, to fill a history and raise suspects."""
    COMPARISON = "comparison"
    """Many processes measure two versions side by side."""
    CONFIRMATION = "confirmation"
    """A comparison of just the cases that an earlier run has made suspect."""


@dataclass(frozen=True)
class Run:
    """A set of versions whose workers took turns on one card. Results of format 1 have no id."""

    id: str = ""
    purpose: Purpose = Purpose.SCREEN
    versions: tuple[str, ...] = ()


@dataclass(frozen=True)
class Conditions:
    """The circumstances of a measurement that could move it although the library is the same."""

    build: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    cpu: str = ""
    build_log: str = ""
    """The output of the build, if that failed."""
    workloads: str = ""
    """A digest of the workloads' source code."""
    run: Run = Run()

    @property
    def card(self) -> str:
        """A digest of the GPU's serial number, or "" if that is not known."""
        return self.versions.get("card", "")

    def stack(self, prefix: str = "") -> tuple[tuple[str, str], ...]:
        """Return the versions of torch and triton. There are none if no worker started."""
        return tuple((name, found) for name in STACK if (found := self.versions.get(prefix + name)))


@dataclass(frozen=True)
class Measurement:
    """The result of one case on one release or commit."""

    outcome: Outcome
    version: str
    """The workload's version."""
    taken: datetime
    samples: tuple[float, ...] = ()
    """One value from each process. There are none unless the outcome is OK."""
    reason: str = ""
    """Why the outcome is not OK."""
    kernels: tuple[Kernel, ...] = ()
    percentiles: tuple[float, ...] = ()
    """The 20th, 50th and 80th percentiles of single calls' device time, as medians of processes."""
    facts: Mapping[str, float] = field(default_factory=dict)
    conditions: Conditions = Conditions()
    disturbances: tuple[Disturbance, ...] = ()
    """The disturbances that were still present after the samples had been retaken."""
    provisional: bool = False
    """A quick look, or a failure that may be the machine's. The next run measures it again."""
    fault: Fault = Fault.LIBRARY
    """Who is at fault, if the outcome is a failure."""
    controls: tuple[float, ...] = ()
    """For host and wall time on a GPU, the control's time beside each sample."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """For host and wall time, the number of each Count in one call."""
    digests: Digests | None = None
    checked: Checked = Checked.REFERENCE
    taken_on: str = ""
    """The hash of the commit that this result was copied from, because it has the same files."""
    traceback: tuple[Frame, ...] = ()
    """The frames of a failure, the innermost last."""
    unit: str = ""
    """The unit of the samples. It is empty where kernreg fixes it, as for a call's time."""

    @property
    def value(self) -> float:
        return median(self.samples)

    @property
    def origin(self) -> object:
        """Two measurements of a case can be pooled only if their origins are equal."""
        return self.version, self.conditions.stack()

    @property
    def reported_disturbances(self) -> tuple[Disturbance, ...]:
        """An engine reaches the power limit by itself, so that is not reported for its steps."""
        is_step = StepFacts.of(self.facts)
        return (
            tuple(sorted(external_disturbances(self.disturbances)))
            if is_step
            else self.disturbances
        )

    @property
    def actual_check(self) -> Checked:
        """What the output was compared with. A skipped or failed case had no output to compare."""
        return self.checked if self.outcome in (Outcome.OK, Outcome.WRONG) else Checked.NO


Measurements = Mapping[Case, Measurement]
