"""One shape of one workload in one process: set up, checked, then measured."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from kernreg.records import Timer
from kernreg.worker import events, trace
from kernreg.worker.allocator import requested_bytes
from kernreg.worker.call import Call
from kernreg.worker.checker import Checker
from kernreg.worker.clock import ClockTimes, time_calls
from kernreg.worker.poison import poisoned_allocations
from kernreg.worker.timeline import DeviceTime
from kernreg.worker.workload import Skip, Workload, wall_metric

DEVICE_TIMERS = {Timer.TRACE: trace.device_time, Timer.EVENTS: events.device_time}

# Where a kernel's buffers land moves its time by more than all other noise. Device time is
# therefore taken over many sets of inputs, if they are quick to make and all fit in this room.
_CALLS_ON_EACH = 2
_QUICK_SETUP = 0.005
# A first setup also allocates and loads, so it may take this many times as long.
_COLD_SETUP = 10
_ROOM = 1 << 30
# A longer call is timed too few times for its inputs to drift, and is not checked once more.
_LONG_CALL = 1.0


class Trial:
    def __init__(
        self,
        workload: Workload,
        params: tuple[Any, ...],
        timer: Timer,
        reference_file: Path | None = None,
        *,
        renews: bool = False,
    ) -> None:
        """If it `renews`, each call gets a `setup` of its own."""
        self.workload = workload
        self._params = params
        self._timer = timer
        self._reference_file = reference_file
        self._instances: list[Workload] = []
        self._fastest_setup = math.inf
        self._renews = renews
        workload._trial = self
        self._blank = dict(vars(workload))

        before = requested_bytes("current")
        # A buffer that is restored cannot be poisoned between calls, so it starts out so.
        with poisoned_allocations(workload.device) if workload.in_place else nullcontext():
            self._set_up(workload)
        self._input_memory = requested_bytes("current") - before

    def tear_down(self) -> None:
        while self._instances:
            if teardown := getattr(self._instances.pop(), "teardown", None):
                teardown(*self._params)

    def measure(self, metric: str) -> Any:
        if metric == wall_metric(type(self.workload)):
            return self.clock.wall
        self._call.restore()
        return getattr(self.workload, metric)(*self._params)

    def check(self, *, timed: bool = False) -> None:
        """Raise unless the call gives what the reference does; if `timed`, after that too."""
        _ = self._error
        if timed and self.clock.wall < _LONG_CALL:
            self._checker.check_again()

    @property
    def right_at_first(self) -> bool:
        return "_checker" in vars(self) and self._checker.right_at_first

    @property
    def error(self) -> float:
        if self._error is None:
            raise Skip("a random output is checked by its distribution, and has no error")
        return self._error

    @cached_property
    def clock(self) -> ClockTimes:
        if trace.attached():
            raise RuntimeError("tracing has slowed this process's launches")
        return time_calls(self._call.ready, self._call.synchronize, self.workload.sampling)

    @cached_property
    def device_time(self) -> DeviceTime:
        _warm_up(self._call)
        return DEVICE_TIMERS[self._timer](self._placements(), self.workload.device_sampling)

    def first_call(self) -> float:
        call = self._call.ready()
        self._call.synchronize()
        start = time.perf_counter()
        call()
        self._call.synchronize()
        return time.perf_counter() - start

    def peak_memory(self) -> float:
        """Leaves out what the process keeps between calls, which depends on the cases before."""
        call = self._call.ready()
        before = requested_bytes("current")
        torch.cuda.reset_peak_memory_stats()
        call()
        self._call.synchronize()
        return self._input_memory + requested_bytes("peak") - before

    @cached_property
    def _call(self) -> Call:
        return Call(self.workload, self._params, self._renew if self._renews else None)

    @cached_property
    def _checker(self) -> Checker:
        return Checker(self._call, self._reference_file)

    @cached_property
    def _error(self) -> float | None:
        return self._checker.check()

    def _set_up(self, instance: Workload) -> None:
        torch.manual_seed(0)
        start = time.perf_counter()
        try:
            instance.setup(*self._params)
        except NotImplementedError as error:  # asv's way to skip
            raise Skip(str(error) or "setup raised NotImplementedError") from None
        self._fastest_setup = min(self._fastest_setup, time.perf_counter() - start)
        self._instances.append(instance)

    def _renew(self) -> None:
        self.tear_down()
        vars(self.workload).clear()
        vars(self.workload).update(self._blank)
        self._set_up(self.workload)

    def _placements(self) -> Iterator[Callable[[], Any]]:
        """The call, without end. Earlier inputs are kept, so that new ones land elsewhere."""
        call = self._call
        while True:
            for _ in range(_CALLS_ON_EACH):
                yield call.ready()
            held = len(self._instances)
            quick = self._fastest_setup < _QUICK_SETUP * (_COLD_SETUP if held == 1 else 1)
            if quick and not self._renews and (held + 1) * self._input_memory <= _ROOM:
                self._set_up(instance := type(self.workload)())
                _warm_up(call := Call(instance, self._params))


def _warm_up(call: Call) -> None:
    """Loads or compiles the kernels, which must not use up the sampling time."""
    call.ready()()
    call.synchronize()
    call.forget_unchanged()
