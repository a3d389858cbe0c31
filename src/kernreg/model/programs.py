"""A user's program, which is measured as a whole, and what is known of its runs."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from kernreg.model.scripts import TIMEOUT, WALL_TIME
from kernreg.model.specs import DEVICE_METRICS, MetricSpec, Style, WorkloadSpec

RUNS = 5


@dataclass(frozen=True)
class Program:
    command: tuple[str, ...]
    runs: int = RUNS
    """The runs that count on each side."""
    timeout: float = TIMEOUT

    def spec(self, *, on_gpu: bool) -> WorkloadSpec:
        metrics = (MetricSpec(WALL_TIME, "seconds", ""), *(DEVICE_METRICS[:1] if on_gpu else ()))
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
            metrics=metrics,
            style=Style.SCRIPT,
            has_reference=False,
        )

    def __str__(self) -> str:
        return shlex.join(self.command)


class Counted(IntEnum):
    """The part of a run that its times and its kernels are of."""

    RUN = 0
    """The whole process counts, since it launched nothing on a GPU."""
    ITERATION = 1
    """One iteration of its main loop counts."""
    LOOPS = 2
    """It has several loops, and all from the first of them on counts."""
    LAUNCHES = 3
    """No loop stands out, so all from its first launch to its last counts."""
    RANGES = 4
    """What it launched between cudaProfilerStart and cudaProfilerStop counts."""


class ProgramFacts(NamedTuple):
    """A result stores these under their names, among its facts."""

    counted: Counted
    run_seconds: float
    """The wall time of the whole process."""
    counted_seconds: float = 0
    """The wall time of all that counts, with every iteration."""
    iterations: float = 0
    left_out_seconds: float = 0
    """The device time of the kernels that do not count, apart from copies, fills and the like."""
    overlap: float = 0
    """The time during which kernels ran side by side, as a share of the device time."""
    processes: float = 0
    """The processes and GPUs whose device times are added up."""
    launches_vary: float = 0
    iterations_vary: float = 0
    """Each of these is 1 if the runs differ in that, as when a loop runs for a fixed time."""

    @classmethod
    def of(cls, facts: Mapping[str, float]) -> "ProgramFacts | None":
        """Return None if these are not the facts of a program."""
        if not (facts.keys() >= {*cls._fields} and facts["counted"] in [*Counted]):
            return None
        return cls(Counted(int(facts["counted"])), *(facts[name] for name in cls._fields[1:]))
