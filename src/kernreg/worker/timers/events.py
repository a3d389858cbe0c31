"""Device time from CUDA events, for hosts that cannot trace.

A spinning kernel blocks the stream until the whole call is queued behind it, so that the events
do not measure Python. They still add a few microseconds, and count gaps between kernels.
"""

from collections.abc import Callable, Iterator, Sequence

import torch

from kernreg.model.measurement import Launch
from kernreg.model.sampling import Sampling
from kernreg.worker.launches import recorder
from kernreg.worker.timers.l2 import flush_l2
from kernreg.worker.timers.sampling import collect
from kernreg.worker.timers.spans import DeviceTime, percentiles

_FIRST_CYCLES = 1 << 19
# A call that waits for the device outlasts any block, so the search for one must end.
_MOST_CYCLES = 1 << 25


def device_time(
    calls: Iterator[Callable[[], object]], sampling: Sampling, launches: Sequence[Launch] = ()
) -> DeviceTime:
    """It tells no kernels apart, and has no use for their `launches`."""
    recorder.stop()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    cycles = _FIRST_CYCLES

    def once() -> float:
        nonlocal cycles
        while True:
            call = next(calls)
            flush_l2()
            torch.cuda._sleep(cycles)
            start.record()
            call()
            end.record()
            blocked_throughout = not start.query()
            torch.cuda.synchronize()
            if blocked_throughout or cycles >= _MOST_CYCLES:
                return float(start.elapsed_time(end)) / 1e3
            cycles *= 4

    times = collect(lambda turns: [once() for _ in turns], [float], sampling)
    return DeviceTime(sampling.average(times), percentiles=percentiles(times))
