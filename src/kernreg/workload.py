"""The base class of every workload."""

import importlib
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any, ClassVar, TypeVar

from kernreg import limits
from kernreg.model.architecture import Model
from kernreg.model.measurement import Budget, Gpu
from kernreg.model.sampling import Sampling

# Why a benchmark is left out under --model.
NO_MODEL = "its shapes come from no model"

_Method = TypeVar("_Method", bound=Callable[..., float])


class Skip(NotImplementedError):
    """The case does not apply to this release or machine."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)


class WrongOutput(Exception):
    """The call did not give what the reference does."""


class Cases:
    """A workload's `params`, as one row of values for each case, and not every combination.

    In place of rows it takes a function that gives them, which is asked in each version.
    """

    def __init__(self, rows: Iterable[Any] | Callable[[], Iterable[Any]]) -> None:
        self.rows = rows if callable(rows) else list(itertools.islice(rows, limits.SHAPES + 1))


def _unit(unit: str) -> Callable[[_Method], _Method]:
    def mark(method: _Method) -> _Method:
        method.__dict__["unit"] = unit
        return method

    return mark


class Workload(ABC):
    """An asv benchmark class whose output is checked before it is timed.

    A subclass has `setup`, `reference`, and a `time_` method that makes the call and returns
    its output: a tensor, or tuples, lists, dicts and dataclasses of them. It may also have
    `before_call`, which is never timed, and `teardown`. Each takes the parameters as arguments.
    """

    params: ClassVar[Sequence[Any] | Cases] = ()
    param_names: ClassVar[Sequence[str]] = ()
    presets: ClassVar[Mapping[str, int]] = {}
    """The models whose `shapes_for` it has beside `params`, each with its tensor parallelism."""
    title: ClassVar[str] = ""
    """A few words that stand for it in a sentence. A subclass does not inherit it."""
    version: ClassVar[str] = "1"
    """Raise it when a change makes old results incomparable."""
    former_names: ClassVar[Sequence[str]] = ()
    """Results that are stored under these names, each `module.Class` or `Class`, are its own."""
    device: ClassVar[str] = "cuda"
    tolerance: float | Sequence[Any] | Mapping[Any, Any] = 1e-2
    """The largest relative error that is still right. 0 asks for equality. `setup` may set it.

    Integers and booleans must be equal unless it is set. It may be nested as the output is.
    """
    allclose: ClassVar[tuple[float, float] | None] = None
    """An rtol and an atol that each value must meet as well."""
    keep_reference: ClassVar[bool] = False
    """The reference is slow and the same for every release, so it is kept on disk."""
    in_place: ClassVar[bool] = False
    """The call returns or overwrites an input, so the inputs are restored between calls."""
    autograd: ClassVar[bool | None] = None
    """Whether gradients are on. By default, if it names `autograd`, or `backward` and `grad`."""
    draws: ClassVar[int] = 20_000
    """How many values of a random output are held against their distribution."""
    processes: ClassVar[int] = 3
    """Each gives one sample. A comparison or a confirmation takes more."""
    first_calls: ClassVar[int] = 3
    """Each costs a process and a full compilation. 0 leaves the metric out."""
    timeout: ClassVar[float] = 600
    """For one case in one process, compilation included."""
    sampling: ClassVar[Sampling] = Sampling(seconds=0.05)
    """For host and wall time. The two checked calls come before."""
    device_sampling: ClassVar[Sampling] = Sampling(seconds=0.032, noise=0.002)
    compile_ahead: ClassVar[bool] = False
    """Several processes may make their first calls at once, to compile side by side.

    Leave it off if the library tunes itself by timing, or if the inputs fill much of the GPU.
    """
    budgets: ClassVar[Sequence[Budget]] = ()
    baseline: ClassVar[str] = ""
    """The workload that it is shown against: `module.Class`, or `library:module.Class`."""
    operation: ClassVar[str] = ""
    """What it computes. Those with the same operation and shapes are set side by side."""
    traffic: ClassVar[str] = ""
    """The fact that counts the bytes which a call must move, from which GB/s is shown."""
    arithmetic: ClassVar[str] = ""
    """`bfloat16` or `float8`: the peak that its fact `flops` is held against."""
    quantized: ClassVar[bool] = False
    """Only a quantised model runs it, so it has no say in an upgrade of another."""

    _trial: Any
    """The worker that measures this instance puts its Trial here."""

    @classmethod
    def shapes_for(cls, model: Model) -> Iterable[Sequence[Any]]:
        """A row of values for each case that this model makes. It may raise Skip."""
        raise Skip(NO_MODEL)

    def load(self) -> Any:
        """Import the library, and return what `setup` needs of it.

        Workers also call this as they start, so that slow imports run side by side.
        """
        return None

    @abstractmethod
    def setup(self, *params: Any) -> None:
        """Build the inputs on `self.device`. torch's generators are already seeded."""

    def reference(self, *params: Any) -> Any:
        """The right output, computed without the library. With none, the output is unchecked.

        For a part that is random, it gives one of `torch.distributions`.
        """
        raise NotImplementedError

    def interpret(self, output: Any) -> Any:
        """The output in the reference's terms, if it is packed or encoded. This is never timed.

        It may raise WrongOutput.
        """
        return output

    def facts(self, *params: Any) -> Mapping[str, float]:
        """Numbers to store beside the results, such as the bytes that a call must read.

        It is asked once the output has passed its check.
        """
        return {}

    @classmethod
    def unsupported(cls, gpu: Gpu) -> str | None:
        """Why this GPU will not do. It is asked before anything is installed."""
        return None

    @_unit("seconds")
    def track_gpu_time(self, *params: Any) -> float:
        """Time that the device is busy with one call, with a cold L2."""
        return float(self._trial.device_time.seconds)

    @_unit("seconds")
    def track_host_time(self, *params: Any) -> float:
        """Time that the caller spends launching one call."""
        return float(self._trial.clock.host)

    @_unit("seconds")
    def track_first_call(self, *params: Any) -> float:
        """Wall time of a process's first call, on an empty JIT cache."""
        return float(self._trial.first_call())

    @_unit("bytes")
    def track_peak_memory(self, *params: Any) -> float:
        """Device memory that the inputs hold, plus the most that one call adds."""
        return float(self._trial.peak_memory())

    @_unit("relative error")
    def track_error(self, *params: Any) -> float:
        """Distance from the reference, over the size of the reference."""
        return float(self._trial.error)


def wall_metric(workload: type[Workload]) -> str:
    """The name of the `time_` method that this workload is of."""
    return vars(workload).get("_time_method") or time_methods(workload)[0]


def time_methods(workload: type[Workload]) -> list[str]:
    return [name for name in dir(workload) if name.startswith("time_")]


def has_reference(workload: type[Workload]) -> bool:
    return workload.reference not in (Workload.reference, None)


def sets(workload: type[Workload] | Workload, attribute: str) -> bool:
    """Return whether the attribute has a value of its own, even one that equals the default."""
    owners = workload.__mro__ if isinstance(workload, type) else (workload, *type(workload).__mro__)
    return any(attribute in vars(owner) for owner in owners if owner is not Workload)


def import_first(*modules: str) -> ModuleType:
    """Import the first of these modules that the release has, or skip the case.

    A module that is there but does not import is a failure, never a skip.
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
