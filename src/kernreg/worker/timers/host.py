"""What a call costs the host: its host and wall time, and counts of its work."""

import gc
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

from kernreg.model.measurement import Count
from kernreg.model.sampling import Sampling
from kernreg.stats import trimmed_mean
from kernreg.worker.memory import allocations
from kernreg.worker.timers.sampling import collect

# The control takes about this many seconds on an idle core of a server.
_USUAL_CONTROL = 10e-6


@dataclass(frozen=True)
class HostTimes:
    host: float
    wall: float
    control: float = 0.0

    @property
    def scaled_host(self) -> float:
        """The host time on a CPU whose control takes the usual time."""
        return self.host * _USUAL_CONTROL / self.control if self.control else self.host

    @property
    def scaled_wall(self) -> float:
        return self.wall - self.host + self.scaled_host


def time_calls(
    ready: Callable[[], Callable[[], object]],
    synchronize: Callable[[], None],
    sampling: Sampling,
    control: Callable[[], None] | None = None,
    *,
    blocking: bool = False,
) -> HostTimes:
    """Time each call on an idle device, so that a full launch queue never counts as host time.

    `ready` is not timed, and returns the call. The `control` is timed after each call. A `blocking`
    call runs at the device's pace, so its stopping rule uses the times as they were measured.
    """

    def timed(call: Callable[[], object]) -> tuple[float, float]:
        start = time.perf_counter()
        call()
        returned = time.perf_counter()
        synchronize()
        return returned - start, time.perf_counter() - start

    def once() -> HostTimes:
        return HostTimes(*timed(ready()), timed(control)[0] if control else 0.0)

    names = ("host", "wall") if blocking else ("scaled_host", "scaled_wall")
    synchronize()
    gc.disable()
    try:
        calls = collect(lambda turns: [once() for _ in turns], [*map(attrgetter, names)], sampling)
    finally:
        gc.enable()
    host = sampling.average([call.host for call in calls])
    wall = sampling.average([call.wall for call in calls])
    if not control:
        return HostTimes(host, wall)
    # The CPU changes speed within a sample too, so each call is divided by its own control.
    ratio = trimmed_mean([call.host / call.control for call in calls])
    return HostTimes(host, wall, trimmed_mean([call.host for call in calls]) / ratio)


def counts_of(call: Callable[[], object]) -> dict[str, int]:
    """Count a call's Python calls and allocations. Unlike its time, these have no noise."""
    events: list[str] = []
    before, profiler = allocations(), sys.getprofile()
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        call()
    finally:
        sys.setprofile(profiler)
    # The last call into C is the `setprofile` above.
    counts = {str(Count.PYTHON_CALLS): events.count("call") + events.count("c_call") - 1}
    if after := allocations():
        counts[str(Count.ALLOCATIONS)] = after - before
    return counts
