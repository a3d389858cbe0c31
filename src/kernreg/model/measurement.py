"""A case, and what became of it when it was measured. Times are in seconds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from statistics import median
from typing import NamedTuple

from kernreg.errors import Fault

# The packages beneath every library. Results on other versions of them are kept apart.
STACK = ("torch", "triton")
# The names that triton has beside each build of torch. Of several, the first is the one in use.
TRITONS = (
    *("triton-rocm", "pytorch-triton-rocm", "triton-xpu", "pytorch-triton-xpu"),
    *("pytorch-triton", "triton"),
)
# The variable that sets how much is read to flush the caches.
FLUSH_MIB = "KERNREG_FLUSH_MIB"
# Before a name of STACK, among the versions of a result whose revision chose its own stack.
HOST_PREFIX = "host's "
# A shape: the name of each parameter's value.
Params = tuple[str, ...]


class Metric(StrEnum):
    """The `track_` methods that every workload inherits."""

    GPU_TIME = "track_gpu_time"
    HOST_TIME = "track_host_time"
    FIRST_CALL = "track_first_call"
    PEAK_MEMORY = "track_peak_memory"
    ERROR = "track_error"


def own_metric(name: str) -> str:
    """The name of a user's metric, which must not pass for one that kernreg takes itself."""
    return f"{name}_" if name in _RESERVED else name


# The metric under which a script's refusal or crash is stored, even if it has timed nothing.
EXIT_STATUS = "track_exit_status"
_RESERVED = frozenset((*Metric, EXIT_STATUS))
# The wall time of one step of a whole inference engine, while steps follow each other closely.
STEP_TIME = "time_engine_step"


class StepFact(StrEnum):
    """The facts that every result of an engine's step has."""

    TOKENS = "tokens"
    """The tokens that one step generates, or for a prefill reads."""
    LAYERS = "layers"
    """The layers that ran. They are fewer than the model's if those do not fit on the GPU."""
    MODEL_LAYERS = "model_layers"
    GPUS = "gpus"
    """The model is split over this many GPUs. One share of it ran, without communication."""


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
    """What an output was held against."""

    REFERENCE = "reference"
    BASELINE = "baseline"
    """The output of a pinned version, on equal inputs."""
    NO = "no"


class Outcome(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    FAILED = "failed"
    WRONG = "wrong"


class Disturbance(StrEnum):
    """What can make a GPU slower than it would be."""

    SHARED = "another process on the GPU"
    POWER = "the GPU's power limit"
    HEAT = "the GPU's temperature limit"
    BRAKE = "the GPU's hardware slowdown"


def external_disturbances(disturbances: Iterable[Disturbance]) -> frozenset[Disturbance]:
    """The power limit is no cause for doubt, because a kernel can reach it by itself."""
    return frozenset(disturbances) - {Disturbance.POWER}


class Timer(StrEnum):
    """How device time is taken. Results of different timers are different series."""

    TRACE = "trace"
    EVENTS = "events"
    CPU = "cpu"


class Build(StrEnum):
    """How a release or commit is installed. Results of different builds are different series."""

    WHEEL = "wheel"
    SOURCE = "source"
    """By the library's recipe, which makes no more than the workloads need."""
    FULL = "full"
    """By the project's own build backend. Only commits have it."""


@dataclass(frozen=True)
class Gpu:
    name: str
    memory: int | None
    """In bytes, where the driver tells."""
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
    """By default the `time_` method."""
    where: Mapping[str, object] = field(default_factory=dict)
    """It holds only for shapes with these parameter values."""


@dataclass(frozen=True, order=True)
class Case:
    """One asv benchmark with one combination of parameters, each by its lasting `repr`."""

    benchmark: str
    params: Params = ()
    standalone: bool = False
    """The benchmark is a workload by itself, as in plain asv, and not one metric of its class."""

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
    """Return the workloads of these stored cases that are the steps of an engine."""
    return {case.workload for case in cases if case.metric == STEP_TIME}


class LaunchConfig(NamedTuple):
    """The machine code of a launch, and the sizes that it is launched in."""

    code: str
    """A digest. Empty, and with no instructions, if the code could not be told."""
    instructions: int
    registers: int
    local: int
    """Bytes for each thread: its stack, and what spills from its registers."""
    shared: int
    """Bytes for each block, static and dynamic."""
    grid: tuple[int, ...]
    block: tuple[int, ...]


class Launch(NamedTuple):
    symbol: str
    config: LaunchConfig


@dataclass(frozen=True)
class Kernel:
    """A kernel, copy or memset, with its launches in one call and the time that they add to it."""

    name: str
    launches: float
    """It is a whole number, unless it is an average over the iterations of a program."""
    seconds: float
    config: LaunchConfig | None = None
    samples: tuple[float, ...] = ()
    """In a step or a program, its time in each process. It is 0 where it was not launched."""

    @property
    def identity(self) -> object:
        """Launches are of one kernel if this is equal."""
        return self.name, self.config

    @property
    def is_transfer(self) -> bool:
        """A copy or a memset, which has no code."""
        return self.name.startswith(("Memcpy", "Memset"))


class Count(StrEnum):
    """What one call asks of the host."""

    PYTHON_CALLS = "python_calls"
    LAUNCHES = "launches"
    SYNCHRONISATIONS = "synchronisations"
    ALLOCATIONS = "allocations"


class Digests(NamedTuple):
    """Of the bits of a call that is repeatable."""

    reference: str
    """It stands for the inputs, which cannot be told from a workload's output buffers."""
    output: str


class Frame(NamedTuple):
    """One call in a traceback."""

    file: str
    line: int
    function: str
    code: str = ""
    raised: str = ""
    """An earlier exception that began here, and that led to the frames after this one."""

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}, in {self.function}"


class Purpose(StrEnum):
    """Why a run was made, which says how much its samples prove."""

    SCREEN = "screen"
    """A few processes measure any number of versions, to fill a history and raise suspects."""
    COMPARISON = "comparison"
    """Many processes measure two versions side by side."""
    CONFIRMATION = "confirmation"
    """The same, for just the cases that an earlier run has made suspect."""


@dataclass(frozen=True)
class Run:
    """Versions whose workers took turns on one card. Format 1 did not record its runs."""

    id: str = ""
    purpose: Purpose = Purpose.SCREEN
    versions: tuple[str, ...] = ()


@dataclass(frozen=True)
class Conditions:
    """How a result came about: what could move it although the library did not."""

    build: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    cpu: str = ""
    build_log: str = ""
    """Of a build that failed."""
    workloads: str = ""
    """A digest of their code."""
    run: Run = Run()

    @property
    def card(self) -> str:
        """Return a digest of the GPU's serial number, or nothing if that is not known."""
        return self.versions.get("card", "")

    def stack(self, prefix: str = "") -> tuple[tuple[str, str], ...]:
        """Its versions of STACK. Empty if no worker started."""
        return tuple((name, found) for name in STACK if (found := self.versions.get(prefix + name)))


@dataclass(frozen=True)
class Measurement:
    """What became of one case on one release or commit."""

    outcome: Outcome
    version: str
    """The workload's version."""
    taken: datetime
    samples: tuple[float, ...] = ()
    """One from each process. Empty unless the outcome is OK."""
    reason: str = ""
    """Why the outcome is not OK."""
    kernels: tuple[Kernel, ...] = ()
    percentiles: tuple[float, ...] = ()
    """Of single calls' device time: the 20th, 50th and 80th, each the median over processes."""
    facts: Mapping[str, float] = field(default_factory=dict)
    conditions: Conditions = Conditions()
    disturbances: tuple[Disturbance, ...] = ()
    """What was seen around some of the samples, and outlasted their retakes."""
    provisional: bool = False
    """A quick look, or a failure that may be the machine's: taken again, and replaces no other."""
    fault: Fault = Fault.LIBRARY
    """Of a failure."""
    controls: tuple[float, ...] = ()
    """Of host and wall time on a GPU: the time of the control call, beside each sample."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """Of host and wall time, by Count."""
    digests: Digests | None = None
    checked: Checked = Checked.REFERENCE
    taken_on: str = ""
    """The hash of another commit with the same files, if this is a copy of its result."""
    traceback: tuple[Frame, ...] = ()
    """The frames of a failure, the innermost last."""
    unit: str = ""
    """The unit of the samples. It is empty where kernreg fixes it, as for a call's time."""
    output: str = ""
    """The last lines that a failed program printed. They are reported, and never stored."""
    left_out: tuple[Kernel, ...] = ()
    """A program's kernels outside its steady state. They too are never stored."""

    @property
    def value(self) -> float:
        return median(self.samples)

    @property
    def origin(self) -> object:
        """Samples of one case can be pooled only if this is equal."""
        return self.version, self.conditions.stack()

    @property
    def reported_disturbances(self) -> tuple[Disturbance, ...]:
        """The power limit is not reported of a step, since an engine reaches it by itself."""
        is_step = StepFacts.of(self.facts)
        return (
            tuple(sorted(external_disturbances(self.disturbances)))
            if is_step
            else self.disturbances
        )

    @property
    def actual_check(self) -> Checked:
        """A case that was skipped or failed has had no check."""
        return self.checked if self.outcome in (Outcome.OK, Outcome.WRONG) else Checked.NO


Measurements = Mapping[Case, Measurement]
