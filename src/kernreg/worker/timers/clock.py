"""Host and wall time, by the host's clock."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from kernreg.model.sampling import Sampling
from kernreg.worker.timers.sampling import collect


@dataclass(frozen=True)
class ClockTimes:
    host: float
    wall: float
    control: float = 0.0


def time_calls(
    ready: Callable[[], Callable[[], object]],
    synchronize: Callable[[], None],
    sampling: Sampling,
    control: Callable[[], None] | None = None,
) -> ClockTimes:
    """Each call starts on an idle device, so a full launch queue never counts as host time.

    `ready` is not timed, and gives the call. The `control` is timed after each.
    """

    def timed(call: Callable[[], object]) -> tuple[float, float]:
        start = time.perf_counter()
        call()
        returned = time.perf_counter()
        synchronize()
        return returned - start, time.perf_counter() - start

    def once() -> ClockTimes:
        return ClockTimes(*timed(ready()), timed(control)[0] if control else 0.0)

    synchronize()
    with _no_collection():
        calls = collect(
            lambda turns: [once() for _ in turns],
            [lambda each: each.host, lambda each: each.wall],
            sampling,
        )
    return ClockTimes(
        host=sampling.average([each.host for each in calls]),
        wall=sampling.average([each.wall for each in calls]),
        control=sampling.average([each.control for each in calls]),
    )


@contextmanager
def _no_collection() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
