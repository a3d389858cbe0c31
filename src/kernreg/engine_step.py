"""The base class of the workloads that measure a whole inference engine."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from kernreg.model.sampling import Sampling
from kernreg.workload import Workload


class EngineMemory(NamedTuple):
    """The bytes of the GPU that one process needs, which say how many can run side by side."""

    to_check: int
    to_measure: int


class EngineStep(Workload):
    """One step of an engine, which runs in the environment that its release pins.

    An engine is slow to start, so the shapes of one module that agree in the parameters `model`
    and `arguments` share one in each process. Its output is checked once for each version, in a
    process of its own. `setup` brings the engine to the point where `time_engine_step` can be
    called many times, and `facts` gives each StepFact.
    """

    processes, first_calls, compile_ahead, timeout = 2, 0, True, 1800
    sampling = device_sampling = Sampling(seconds=0, min_calls=32)

    deployment: Any
    """What `deploy` has returned."""

    @classmethod
    @abstractmethod
    def deploy(cls, steps: Sequence[tuple["EngineStep", tuple[Any, ...]]], *, small: bool) -> Any:
        """Return what these steps share, each of which comes with its parameters.

        It has an attribute `memory`, an EngineMemory, and starts nothing until it is used. A
        `small` one is only asked to `check`.
        """

    @abstractmethod
    def check(self, *params: Any) -> float:
        """Return the relative error of the output, or raise WrongOutput.

        Skip means that the output cannot be checked, and the step is then measured unchecked.
        """

    @abstractmethod
    def time_engine_step(self, *params: Any) -> None:
        """Make one step. It need not wait for the device."""
