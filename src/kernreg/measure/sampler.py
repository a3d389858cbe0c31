"""What the samplers of workloads, scripts and engines have in common.

Each of them takes a Sampler and a list of sides, and gives every shape its samples or problems.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from kernreg.measure.guard import Guard
from kernreg.measure.installed import InstalledSuite
from kernreg.measure.shape import Shape
from kernreg.model.measurement import Timer
from kernreg.system.terminal import Progress

_Side = TypeVar("_Side")


class Side(NamedTuple):
    """One version of the library in a run. All the sides of a run list the same shapes."""

    installed: InstalledSuite
    shapes: Sequence[Shape]


@dataclass(frozen=True)
class Sampler:
    timer: Timer
    guard: Guard
    progress: Progress
    gpu_memory: int = 0
    quick: bool = False
    """Take only one sample of each case."""
    on_finish: Callable[[Shape], None] = lambda shape: None
    """This is called whenever more metrics of a shape are finished."""
    compiles_on_one_core: dict[str, bool] = field(default_factory=dict)
    """What the first call of each workload has shown so far."""

    def processes(self, shape: Shape) -> int:
        return 1 if self.quick else shape.spec.processes

    def finish(self, shape: Shape, metrics: Sequence[str]) -> None:
        shape.finish(metrics)
        self.on_finish(shape)


def alternating(sides: Sequence[_Side], count: int) -> Iterator[tuple[int, _Side]]:
    """Yield each side with its turn: A B, B A, A B…, so that a drift moves all sides alike."""
    for turn in range(count):
        yield from ((turn, side) for side in sides[:: -1 if turn % 2 else 1])
