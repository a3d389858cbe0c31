"""One shape of one workload in one process: set up, checked, then measured."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import torch

from kernreg.model.control import waits_for_device
from kernreg.model.measurement import Launch, Timer
from kernreg.worker.allocator import requested_bytes
from kernreg.worker.call import Call
from kernreg.worker.checks import Check
from kernreg.worker.checks.reference import ReferenceCheck
from kernreg.worker.instances import Instances
from kernreg.worker.launches import recorder
from kernreg.worker.launches.counts import counts_of
from kernreg.worker.launches.recorder import Recording
from kernreg.worker.timers import events, trace
from kernreg.worker.timers.clock import ClockTimes, time_calls
from kernreg.worker.timers.control import control_call
from kernreg.worker.timers.spans import DeviceTime
from kernreg.workload import Skip, wall_metric

DEVICE_TIMERS = {Timer.TRACE: trace.device_time, Timer.EVENTS: events.device_time}

# A longer call is timed too few times for its inputs to drift, and is not checked once more.
_LONG_CALL = 1.0


class Trial:
    def __init__(
        self, instances: Instances, timer: Timer, check: Callable[[Call], Check] = ReferenceCheck
    ) -> None:
        self.instances, self._timer, self._check_of = instances, timer, check
        self.workload, self._params = instances.workload, instances.params
        self.workload._trial = self
        self._on_gpu = self.workload.device == "cuda"
        self.launches: Sequence[Launch] = ()
        """As an earlier trial of this shape has recorded them."""
        self.cores = 0.0
        """How many the first call kept busy."""

    def measure(self, metric: str) -> Any:
        if metric == wall_metric(type(self.workload)):
            return self.clock.wall
        self.instances.call.restore()
        return getattr(self.workload, metric)(*self._params)

    def check(self, *, timed: bool = False) -> None:
        """Raise unless the call is right; if `timed`, after that too."""
        _ = self._error
        if timed and self.clock.wall < _LONG_CALL:
            self.checker.after_timing()

    def observe(self, *, timed: bool) -> None:
        """Take now what is recorded of a call, and if it is to be `timed`, what that needs."""
        _ = self.recording
        if timed:
            _ = self.counts, self._control

    @property
    def right_at_first(self) -> bool:
        return "checker" in vars(self) and self.checker.right_at_first

    @cached_property
    def recording(self) -> Recording:
        if not (recorder.active and self._on_gpu):
            return Recording([], {})
        recording = recorder.active.record(self.instances.call.ready())
        self.instances.call.synchronize()
        return recording

    @cached_property
    def counts(self) -> dict[str, int]:
        counts = counts_of(self.instances.call.ready())
        self.instances.call.synchronize()
        return counts | self.recording.counts

    @property
    def error(self) -> float:
        if self._error is None:
            raise Skip("a random output is checked by its distribution, and has no error")
        return self._error

    @cached_property
    def clock(self) -> ClockTimes:
        if trace.attached():
            raise RuntimeError("tracing has slowed this process's launches")
        call, control = self.instances.call, self._control
        sampling, blocking = self.workload.sampling, waits_for_device(self.counts)
        with recorder.active.paused() if recorder.active else nullcontext():
            return time_calls(call.ready, call.synchronize, sampling, control, blocking=blocking)

    @cached_property
    def device_time(self) -> DeviceTime:
        self.instances.call.warm_up()
        calls = self.instances.placements()
        return DEVICE_TIMERS[self._timer](calls, self.workload.device_sampling, self.launches)

    def first_call(self) -> float:
        call = self.instances.call.ready()
        self.instances.call.synchronize()
        busy, start = _processor_time(), time.perf_counter()
        call()
        self.instances.call.synchronize()
        seconds = time.perf_counter() - start
        self.cores = (_processor_time() - busy) / seconds
        return seconds

    def peak_memory(self) -> float:
        """Leaves out what the process keeps between calls, which depends on the cases before."""
        call = self.instances.call.ready()
        before = requested_bytes("current")
        torch.cuda.reset_peak_memory_stats()
        call()
        self.instances.call.synchronize()
        return self.instances.input_memory + requested_bytes("peak") - before

    @property
    def _control(self) -> Callable[[], None] | None:
        return control_call() if self._on_gpu else None

    @cached_property
    def checker(self) -> Check:
        return self._check_of(self.instances.call)

    @cached_property
    def _error(self) -> float | None:
        return self.checker.before_timing()


def _processor_time() -> float:
    """Of this process, and of the compilers that it has waited for."""
    used = os.times()
    return used.user + used.system + used.children_user + used.children_system
