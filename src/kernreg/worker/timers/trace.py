"""Device time from the driver's activity records (CUPTI), which no host delay can stretch."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch._C._autograd import DeviceType

from kernreg.model.measurement import Launch
from kernreg.model.sampling import Sampling
from kernreg.worker.faults import NothingLaunched
from kernreg.worker.timers.l2 import flush_l2
from kernreg.worker.timers.sampling import collect
from kernreg.worker.timers.spans import (
    Configs,
    DeviceTime,
    Span,
    busy_seconds,
    split_calls,
    summarise,
)

# The marker kernels are of two torch functions that no workload is likely to call.
_OPENER, _CLOSER = "nextafter_kernel", "heaviside_kernel"
# The profiler drops records that its clock places outside the session. Each attempt leaves this
# many idle seconds at both ends.
_MARGINS = (0.001, 0.02, 0.3)
# A short kernel runs slower just after the flush. Without this wait between the two, a call with
# more Python before its launch would read as faster.
_SETTLE = 100e-6

_attached = False


class _RecordsLost(Exception):
    pass


def attached() -> bool:
    """Whether this process has been traced. Its launches stay slower from then on."""
    return _attached


def device_time(
    calls: Iterator[Callable[[], object]], sampling: Sampling, launches: Sequence[Launch] = ()
) -> DeviceTime:
    """`launches` were recorded of an earlier call."""
    global _attached
    _attached = True
    # Some versions of torch detach after each session, and race with the next one as they do.
    os.environ["TEARDOWN_CUPTI"] = "0"
    for margin in _MARGINS:
        with contextlib.suppress(_RecordsLost):
            traced = collect(partial(_trace, calls, margin), [busy_seconds], sampling)
            if not any(traced):
                raise NothingLaunched("the call runs nothing on the device")
            return summarise(traced, sampling.average, _by_name(launches))
    raise RuntimeError("the trace lost its markers")


def _trace(
    calls: Iterator[Callable[[], object]], margin: float, turns: Iterator[int]
) -> list[list[Span]]:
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
            _idle(_SETTLE)
            call()
            torch.cuda.synchronize()
            marker.heaviside_(marker)
            made += 1
        time.sleep(margin)
    assert profiler.kineto_results is not None
    spans = (
        Span(event.start_ns(), event.start_ns() + event.duration_ns(), event.name())
        for event in profiler.kineto_results.events()
        if event.device_type() == DeviceType.CUDA and not event.is_user_annotation()
    )
    traced = split_calls(spans, _OPENER, _CLOSER)
    if 2 * len(traced) < made:
        raise _RecordsLost
    return traced


def _by_name(launches: Sequence[Launch]) -> Configs:
    """The profiler demangles a symbol, unless it is very long."""
    configs = defaultdict(list)
    for symbol, config in launches:
        for name in {symbol, torch._C._demangle(symbol)}:
            configs[name].append(config)
    return configs


def _idle(seconds: float) -> None:
    """A sleep would be too coarse."""
    until = time.perf_counter() + seconds
    while time.perf_counter() < until:
        pass
