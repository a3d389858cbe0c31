"""The classes and functions with which a workload is written."""

import importlib
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from types import ModuleType
from typing import Any, ClassVar

from kernreg import limits
from kernreg.model.architecture import Model
from kernreg.model.measurement import Budget, Gpu, Metric
from kernreg.model.metrics import info_of
from kernreg.model.sampling import Sampling

# The reason why --model leaves a benchmark out.
NO_MODEL = "its shapes come from no model"
# While a worker measures a workload, this holds its function that takes the built-in metrics.
meter: ContextVar[Callable[[Metric], float]] = ContextVar("meter")


class Skip(NotImplementedError):
    """Raise this if a case does not apply to this version or machine. The reason is stored.

    A case that ran before and is skipped now is `lost`, which fails a comparison. If another
    dependency would let it run, name the `--with` to add: the loss is then the machine's fault.
    """

    def __init__(self, reason: str) -> None:
        super().__init__(reason)


class WrongOutput(Exception):
    """Raise this for a fault that the reference would not show. The case then gets no time."""


class Cases:
    """A value for `params` that lists the cases row by row, instead of as every combination.

    If the cases depend on the library's version, pass a function that returns the rows. It runs
    in each version's environment, and a version skips the cases that it does not list.
    """

    def __init__(self, rows: Iterable[Any] | Callable[[], Iterable[Any]]) -> None:
        self.rows = rows if callable(rows) else list(itertools.islice(rows, limits.SHAPES + 1))


class Workload(ABC):
    """An asv benchmark class whose output is checked before it is timed.

    A subclass defines `setup`, `reference`, and a method whose name starts with `time_`. That
    method makes the call and returns its output: a tensor, or tuples, lists, dicts and dataclasses
    of tensors. Each of several `time_` methods is a workload of its own. A subclass may also define

    - `before_call`, which runs untimed before each call and before the reference;
    - `teardown`, which runs whatever the outcome, unless `setup` failed or the GPU is lost;
    - `track_NAME`, a further metric. The method may have a `unit` and a `higher_is_better`.
      Higher is better by default if the unit is a rate, such as `steps/s`.

    All these methods take the case's parameters as arguments. A class whose name starts with an
    underscore is not measured.
    """

    params: ClassVar[Sequence[Any] | Cases] = ()
    """A list of values for each parameter, as in asv, or a `Cases`. Their reprs name the case."""
    param_names: ClassVar[Sequence[str]] = ()
    presets: ClassVar[Mapping[str, int]] = {}
    """The preset models whose `shapes_for` are added to `params`, each with its number of GPUs."""
    title: ClassVar[str] = ""
    """The workload's name in the site's sentences, such as "paged decode". It is not inherited."""
    version: ClassVar[str] = "1"
    """Raise this when an edit makes the stored results incomparable."""
    former_names: ClassVar[Sequence[str]] = ()
    """Earlier names, as `module.Class` or `Class`, whose results this workload takes over."""
    device: ClassVar[str] = "cuda"
    """Either "cuda" or "cpu"."""

    tolerance: float | Sequence[Any] | Mapping[Any, Any] = 1e-2
    """The largest ‖output − reference‖ / ‖reference‖ that passes. 0 asks for equality.

    It may be nested as the output is, and `setup` may set it. Integers and booleans must be equal
    unless it is set. Beside floats, a single number does not apply to booleans or wide integers.
    """
    allclose: ClassVar[tuple[float, float] | None] = None
    """An rtol and an atol that each value must meet as well."""
    keep_reference: ClassVar[bool] = False
    """Keep a slow reference on disk. It must be the same for every version of the library."""
    in_place: ClassVar[bool] = False
    """Restore the inputs between calls, untimed, because the call overwrites or returns one.

    The GPU needs room for the inputs twice. If the call has state that no copy of its tensors
    resets, such as a counter, `setup` runs anew before each call, unless `before_call` resets it.
    """
    autograd: ClassVar[bool | None] = None
    """Enable gradients. The default is on if a method uses `autograd`, or `backward` and `grad`."""
    draws: ClassVar[int] = 20_000
    """The number of values of a random output that are tested against its distribution."""

    processes: ClassVar[int] = 3
    """The number of samples, one from each process. Comparisons and confirmations take more."""
    first_calls: ClassVar[int] = 3
    """The samples of `track_first_call`, each a full compilation. 0 leaves the metric out."""
    timeout: ClassVar[float] = 600
    """The seconds that one shape may take in one process, compilation included."""
    sampling: ClassVar[Sampling] = Sampling(seconds=0.05)
    """How many calls make one sample of host and wall time."""
    device_sampling: ClassVar[Sampling] = Sampling(seconds=0.032, noise=0.002)
    """How many calls make one sample of device time."""
    compile_ahead: ClassVar[bool] = False
    """Let several processes compile and check at the same time. They are still timed in turn.

    Leave it off if the library tunes itself by timing, or if the inputs fill much of the GPU.
    """

    budgets: ClassVar[Sequence[Budget]] = ()
    """Limits that the metrics must keep on given models of GPU."""
    baseline: ClassVar[str] = ""
    """The workload that this one is shown against: `module.Class`, or `library:module.Class`."""
    operation: ClassVar[str] = ""
    """What the call computes. Workloads that share it and their `param_names` get one table."""
    traffic: ClassVar[str] = ""
    """The name of the fact that holds the bytes which a call must move. GB/s is shown from it."""
    arithmetic: ClassVar[str] = ""
    """Either "bfloat16" or "float8": the GPU's peak rate that the fact `flops` is compared with."""
    quantized: ClassVar[bool] = False
    """Only quantised models run this kernel, so `kernreg upgrade` ignores it for other models."""

    @classmethod
    def shapes_for(cls, model: Model) -> Iterable[Sequence[Any]]:
        """Return a row of parameter values for each case that the model needs, or raise Skip."""
        raise Skip(NO_MODEL)

    @classmethod
    def unsupported(cls, gpu: Gpu) -> str | None:
        """Return why the workload cannot run on this GPU. It is asked before any installation."""
        return None

    def load(self) -> Any:
        """Import the library here, not at the top of the file, and return what `setup` needs.

        Workers also call this as they start, so that their slow imports run side by side.
        """
        return None

    @abstractmethod
    def setup(self, *params: Any) -> None:
        """Build the inputs on `self.device`, and keep them on `self`. torch is already seeded.

        A process may set up many instances at once, to time the kernel at different addresses.
        """

    def reference(self, *params: Any) -> Any:
        """Return the right output, computed without the library, and leave the inputs unchanged.

        For a random part of the output, return one of `torch.distributions`. Without this method
        the output is unchecked, unless library.toml names a [baseline].
        """
        raise NotImplementedError

    def interpret(self, output: Any) -> Any:
        """Convert a packed or encoded output to the reference's form. This is never timed."""
        return output

    def facts(self, *params: Any) -> Mapping[str, float]:
        """Return numbers to store beside the results, once the output has passed its check.

        A name that ends in `bytes` is shown as a size, and `flops` as TFLOP/s.
        """
        return {}

    def track_gpu_time(self, *params: Any) -> float:
        """Time that the device is busy with one call, with a cold L2."""
        return meter.get()(Metric.GPU_TIME)

    def track_host_time(self, *params: Any) -> float:
        """Time that the caller spends launching one call."""
        return meter.get()(Metric.HOST_TIME)

    def track_first_call(self, *params: Any) -> float:
        """Wall time of a process's first call, on an empty JIT cache."""
        return meter.get()(Metric.FIRST_CALL)

    def track_peak_memory(self, *params: Any) -> float:
        """Device memory that the inputs hold, plus the most that one call adds."""
        return meter.get()(Metric.PEAK_MEMORY)

    def track_error(self, *params: Any) -> float:
        """Relative error of the output against the reference."""
        return meter.get()(Metric.ERROR)


# asv's own runner reads a metric's unit from its method.
for _metric in Metric:
    getattr(Workload, _metric).unit = info_of(_metric).unit


def import_first(*modules: str) -> ModuleType:
    """Import the first of these modules that the library's version has, or skip the case.

    A module that exists but fails to import is a failure, never a skip. So is a missing package.
    """
    for module in modules:
        try:
            return importlib.import_module(module)
        except ModuleNotFoundError as error:
            missing = error.name or ""
            if "." not in missing or not f"{module}.".startswith(f"{missing}."):
                raise
    names = dict.fromkeys(module.rpartition(".")[2] for module in modules)
    raise Skip(f"this release has no module {' or '.join(names)}")
