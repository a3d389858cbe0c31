"""One shape of one workload in one process: set up, checked, then measured."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch

from kernreg.model.measurement import Timer
from kernreg.worker.allocator import requested_bytes
from kernreg.worker.call import Call
from kernreg.worker.checks import Check
from kernreg.worker.checks.reference import ReferenceCheck
from kernreg.worker.instances import Instances
from kernreg.worker.timers import events, trace
from kernreg.worker.timers.clock import ClockTimes, time_calls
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

    def measure(self, metric: str) -> Any:
        if metric == wall_metric(type(self.workload)):
            return self.clock.wall
        self.instances.call.restore()
        return getattr(self.workload, metric)(*self._params)

    def check(self, *, timed: bool = False) -> None:
        """Raise unless the call is right; if `timed`, after that too."""
        _ = self._error
        if timed and self.clock.wall < _LONG_CALL:
            self._check.after_timing()

    @property
    def right_at_first(self) -> bool:
        return "_check" in vars(self) and self._check.right_at_first

    @property
    def error(self) -> float:
        if self._error is None:
            raise Skip("a random output is checked by its distribution, and has no error")
        return self._error

    @cached_property
    def clock(self) -> ClockTimes:
        if trace.attached():
            raise RuntimeError("tracing has slowed this process's launches")
        return time_calls(
            self.instances.call.ready, self.instances.call.synchronize, self.workload.sampling
        )

    @cached_property
    def device_time(self) -> DeviceTime:
        self.instances.call.warm_up()
        calls = self.instances.placements()
        return DEVICE_TIMERS[self._timer](calls, self.workload.device_sampling)

    def first_call(self) -> float:
        call = self.instances.call.ready()
        self.instances.call.synchronize()
        start = time.perf_counter()
        call()
        self.instances.call.synchronize()
        return time.perf_counter() - start

    def peak_memory(self) -> float:
        """Leaves out what the process keeps between calls, which depends on the cases before."""
        call = self.instances.call.ready()
        before = requested_bytes("current")
        torch.cuda.reset_peak_memory_stats()
        call()
        self.instances.call.synchronize()
        return self.instances.input_memory + requested_bytes("peak") - before

    @cached_property
    def _check(self) -> Check:
        return self._check_of(self.instances.call)

    @cached_property
    def _error(self) -> float | None:
        return self._check.before_timing()
