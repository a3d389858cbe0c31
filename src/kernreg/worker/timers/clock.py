"""Host and wall time, by the host's clock."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from operator import attrgetter

from kernreg.model.sampling import Sampling
from kernreg.stats import trimmed_mean
from kernreg.worker.timers.sampling import collect

# In seconds: about what the control takes on a server's core that has nothing else to do.
_USUAL_CONTROL = 10e-6


@dataclass(frozen=True)
class ClockTimes:
    host: float
    wall: float
    control: float = 0.0

    @property
    def steady_host(self) -> float:
        """As on a host that keeps one speed."""
        return self.host * _USUAL_CONTROL / self.control if self.control else self.host

    @property
    def steady_wall(self) -> float:
        return self.wall - self.host + self.steady_host


def time_calls(
    ready: Callable[[], Callable[[], object]],
    synchronize: Callable[[], None],
    sampling: Sampling,
    control: Callable[[], None] | None = None,
    *,
    blocking: bool = False,
) -> ClockTimes:
    """Each call starts on an idle device, so a full launch queue never counts as host time.

    `ready` is not timed, and gives the call. The `control` is timed after each. A `blocking` call
    goes at the device's pace, so the control has no say in when its sample ends.
    """

    def timed(call: Callable[[], object]) -> tuple[float, float]:
        start = time.perf_counter()
        call()
        returned = time.perf_counter()
        synchronize()
        return returned - start, time.perf_counter() - start

    def once() -> ClockTimes:
        return ClockTimes(*timed(ready()), timed(control)[0] if control else 0.0)

    measures = ("host", "wall") if blocking else ("steady_host", "steady_wall")
    synchronize()
    with _no_collection():
        calls = collect(
            lambda turns: [once() for _ in turns], [*map(attrgetter, measures)], sampling
        )
    host = sampling.average([each.host for each in calls])
    wall = sampling.average([each.wall for each in calls])
    if not control:
        return ClockTimes(host, wall)
    # The host changes speed within a sample too, so each call is held against its own control.
    ratio = trimmed_mean([each.host / each.control for each in calls])
    return ClockTimes(host, wall, trimmed_mean([each.host for each in calls]) / ratio)


@contextmanager
def _no_collection() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
