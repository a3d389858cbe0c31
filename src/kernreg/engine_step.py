"""The base class of the workloads that measure a whole inference engine."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from kernreg.model.sampling import Sampling
from kernreg.workload import Workload


class EngineMemory(NamedTuple):
    """The bytes of GPU memory that one process needs. They decide how many run side by side."""

    to_check: int
    to_measure: int


class EngineStep(Workload):
    """One step of an engine, which runs in the environment that its release pins.

    An engine is slow to start, so a module's cases share one if their parameters `model` and
    `arguments` agree. The output is checked once for each version, in a process of its own.
    `setup` must bring the engine to where `time_engine_step` can be called many times, and `facts`
    must return every StepFact.
    """

    processes, first_calls, compile_ahead, timeout = 2, 0, True, 1800
    sampling = device_sampling = Sampling(seconds=0, min_calls=32)

    deployment: Any
    """The object that `deploy` has returned. It is set before `setup` and `check`."""

    @classmethod
    @abstractmethod
    def deploy(cls, steps: Sequence[tuple["EngineStep", tuple[Any, ...]]], *, small: bool) -> Any:
        """Return the object that these steps share. Each step comes with its parameters.

        The object has an EngineMemory as its attribute `memory`, and starts no engine until it is
        used. If `small` is true, it will serve only `check`.
        """

    @abstractmethod
    def check(self, *params: Any) -> float:
        """Return the relative error of the output, or raise WrongOutput.

        Raise Skip if the output cannot be checked. The step is then measured unchecked.
        """

    @abstractmethod
    def time_engine_step(self, *params: Any) -> None:
        """Make one step. It need not wait for the device."""
