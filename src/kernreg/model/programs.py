"""A user's program that is measured as a whole, and the facts that its runs record."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from kernreg.model.measurement import Kernel, Measurement
from kernreg.model.scripts import TIMEOUT, WALL_TIME
from kernreg.model.specs import DEVICE_METRICS, MetricSpec, Style, WorkloadSpec

RUNS = 5


@dataclass(frozen=True)
class Program:
    command: tuple[str, ...]
    runs: int = RUNS
    """The number of measured runs on each side."""
    timeout: float = TIMEOUT

    def spec(self, *, on_gpu: bool) -> WorkloadSpec:
        wall, device = MetricSpec(WALL_TIME, "seconds", ""), DEVICE_METRICS[0]
        return WorkloadSpec(
            name="program",
            title=str(self),
            summary="",
            version="1",
            on_gpu=on_gpu,
            processes=self.runs,
            timeout=self.timeout,
            param_names=(),
            shapes=((),),
            metrics=(wall, device) if on_gpu else (wall,),
            style=Style.SCRIPT,
            has_reference=False,
        )

    def __str__(self) -> str:
        return shlex.join(self.command)


@dataclass(frozen=True)
class ProgramResult(Measurement):
    """The result of a program, with what its report shows and no stored result holds."""

    output: str = ""
    """The last lines that the program printed, if it failed."""
    left_out: tuple[Kernel, ...] = ()
    """The kernels outside its steady state."""

    @classmethod
    def of(cls, result: Measurement) -> "ProgramResult":
        return cls(**vars(result))


class Counted(IntEnum):
    """The part of a program's run from which its times and kernels are taken."""

    RUN = 0
    """The whole process, because it launched nothing on a GPU."""
    ITERATION = 1
    """One iteration of the main loop."""
    LOOPS = 2
    """Everything from the first loop on, because there are several loops."""
    LAUNCHES = 3
    """Everything from the first launch to the last, because no loop stands out."""
    RANGES = 4
    """Everything between cudaProfilerStart and cudaProfilerStop."""


class ProgramFacts(NamedTuple):
    """The facts of a program's result, which are stored under the names of these fields."""

    counted: Counted
    run_seconds: float
    """The wall time of the whole process."""
    counted_seconds: float = 0
    """The wall time of the counted part, with all of its iterations."""
    iterations: float = 0
    left_out_seconds: float = 0
    """The device time of the kernels outside the counted part, not counting copies and fills."""
    overlap: float = 0
    """The time during which kernels ran concurrently, as a share of the device time."""
    processes: float = 0
    """The number of processes and GPUs whose device times are added up."""
    launches_vary: float = 0
    iterations_vary: float = 0
    """These two are 1 if the runs differ in that number, as when a loop runs for a fixed time."""

    @classmethod
    def of(cls, facts: Mapping[str, float]) -> "ProgramFacts | None":
        """Return None if these are not the facts of a program."""
        if not (facts.keys() >= {*cls._fields} and facts["counted"] in [*Counted]):
            return None
        return cls(Counted(int(facts["counted"])), *(facts[name] for name in cls._fields[1:]))
