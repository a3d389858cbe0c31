"""The device time of a call with a cold L2, from a trace or, failing that, from CUDA events."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

import torch
from torch._C._autograd import DeviceType

from kernreg.model.measurement import FLUSH_MIB, Launch, Timer
from kernreg.model.sampling import Sampling
from kernreg.worker import recorder
from kernreg.worker.faults import NothingLaunched
from kernreg.worker.timers import spans
from kernreg.worker.timers.sampling import collect
from kernreg.worker.timers.spans import DeviceTime, Span

# On AMD, torch reports the L2 of one die, and not the L3 behind all dies. The largest caches are
# those of the MI300X and MI355X: eight dies of 4 MiB, and 256 MiB.
_AMD_CACHES = (8 * 4 + 256) << 20
# Each call lies between the kernels of two torch functions that no workload is likely to use.
_OPENER, _CLOSER = "nextafter_kernel", "heaviside_kernel"
# The profiler drops records that its clock places outside the session. Each attempt therefore
# leaves more idle seconds at both ends.
_MARGINS = (0.001, 0.02, 0.3)
# A short kernel runs slower just after the flush. Without this wait between the two, a call with
# more Python before its launch would read as faster.
_SETTLE = 100e-6
# The kernel that blocks the stream spins for this many cycles. It needs an upper limit, because a
# call that waits for the device outlasts any block.
_FIRST_CYCLES, _MOST_CYCLES = 1 << 19, 1 << 25

_Calls = Iterator[Callable[[], object]]
_has_traced = False


class _RecordsLost(Exception):
    pass


def flush_l2() -> None:
    """Read twice the cache's size. A write would leave dirty lines for the kernel to evict."""
    _flush_buffer().sum()


def flush_bytes() -> int:
    if mebibytes := os.environ.get(FLUSH_MIB):
        return int(mebibytes) << 20
    size = torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size
    return 2 * max(int(size), _AMD_CACHES if torch.version.hip else 0)


@cache
def _flush_buffer() -> torch.Tensor:
    return torch.ones(flush_bytes() // 4, dtype=torch.float32, device="cuda")


def require_untraced() -> None:
    """Once a process has been traced, its launches stay slower, and its host time is worthless."""
    if _has_traced:
        raise RuntimeError("tracing has slowed this process's launches")


def by_trace(calls: _Calls, sampling: Sampling, launches: Sequence[Launch] = ()) -> DeviceTime:
    """Time the calls by CUPTI's activity records, which no delay on the host can stretch.

    The `launches` of an earlier call supply each kernel's machine code and sizes.
    """
    global _has_traced
    _has_traced = True
    # Some versions of torch detach after each session, and race with the next one as they do.
    os.environ["TEARDOWN_CUPTI"] = "0"
    configs = defaultdict(list)
    for symbol, config in launches:
        # The profiler demangles a symbol, unless it is very long.
        for name in {symbol, torch._C._demangle(symbol)}:
            configs[name].append(config)
    for margin in _MARGINS:
        with contextlib.suppress(_RecordsLost):
            traced = collect(partial(_trace, calls, margin), [spans.busy_seconds], sampling)
            if not any(traced):
                raise NothingLaunched("the call runs nothing on the device")
            return spans.summarise(traced, sampling.average, configs)
    raise RuntimeError("the trace lost its markers")


def _trace(calls: _Calls, margin: float, turns: Iterator[int]) -> list[list[Span]]:
    marker = torch.zeros(1, device="cuda")
    made = 0
    # torch.profiler.profile takes seconds to start; this one does not.
    profiler = torch.autograd.profiler.profile(use_device="cuda", use_cpu=False, use_kineto=True)
    with profiler:
        time.sleep(margin)
        for _, call in zip(turns, calls, strict=False):
            flush_l2()
            marker.nextafter_(marker)
            # Both waits keep a call's work on other streams between its own markers.
            torch.cuda.synchronize()
            _spin(_SETTLE)
            call()
            torch.cuda.synchronize()
            marker.heaviside_(marker)
            made += 1
        time.sleep(margin)
    assert profiler.kineto_results is not None
    activity = (
        Span(event.start_ns(), event.start_ns() + event.duration_ns(), event.name())
        for event in profiler.kineto_results.events()
        if event.device_type() == DeviceType.CUDA and not event.is_user_annotation()
    )
    traced = spans.split_calls(activity, _OPENER, _CLOSER)
    if 2 * len(traced) < made:
        raise _RecordsLost
    return traced


def _spin(seconds: float) -> None:
    """Wait more precisely than `time.sleep` can."""
    until = time.perf_counter() + seconds
    while time.perf_counter() < until:
        pass


def by_events(calls: _Calls, sampling: Sampling, launches: Sequence[Launch] = ()) -> DeviceTime:
    """Time the calls between two CUDA events. This names no kernels, and so ignores `launches`.

    A spinning kernel blocks the stream until the whole call is queued, so that Python's time does
    not count. The events still add a few microseconds, and include the gaps between kernels.
    """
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
    return DeviceTime(sampling.average(times), percentiles=spans.percentiles(times))


TIMERS = {Timer.TRACE: by_trace, Timer.EVENTS: by_events}
