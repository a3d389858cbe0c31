"""One shape of one workload in one process: set up, checked, then measured."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch

from kernreg.records import Timer
from kernreg.worker import events, trace
from kernreg.worker.check import as_tensors, verify
from kernreg.worker.clock import ClockTimes, time_calls
from kernreg.worker.poison import poison_tensors, poisoned_allocations
from kernreg.worker.references import load_reference, save_reference
from kernreg.worker.timeline import DeviceTime
from kernreg.worker.workload import Skip, Workload, WrongOutput, wall_metric

DEVICE_TIMERS = {Timer.TRACE: trace.device_time, Timer.EVENTS: events.device_time}

# Where a kernel's buffers land moves its time by more than all other noise. Device time is
# therefore taken over many sets of inputs, if they are quick to make and all fit in this room.
_CALLS_ON_EACH = 2
_QUICK_SETUP = 0.005
# A first setup also allocates and loads, so it may take this many times as long.
_COLD_SETUP = 10
_ROOM = 1 << 30


class Trial:
    def __init__(
        self,
        workload: Workload,
        params: tuple[Any, ...],
        timer: Timer,
        reference_file: Path | None = None,
    ) -> None:
        self.workload = workload
        self._params = params
        self._timer = timer
        self._reference_file = reference_file
        self._wall_metric = wall_metric(type(workload))
        self._instances: list[Workload] = []
        self._fastest_setup = math.inf
        workload._trial = self

        before = _requested_bytes("current")
        self._call = self._set_up(workload)
        self._input_memory = _requested_bytes("current") - before

    def tear_down(self) -> None:
        for instance in reversed(self._instances):
            if teardown := getattr(instance, "teardown", None):
                teardown(*self._params)

    def measure(self, metric: str) -> float:
        if metric == self._wall_metric:
            return self.clock.wall
        return float(getattr(self.workload, metric)(*self._params))

    def check(self) -> None:
        """Raise WrongOutput unless the call gives what the reference does."""
        _ = self.error

    @cached_property
    def error(self) -> float:
        """The larger error of two calls.

        The first shows which tensors are outputs. They are poisoned for the second, so a buffer
        that held the right values beforehand cannot pass.
        """
        workload = self.workload
        kept = load_reference(self._reference_file, workload.device)
        expected = kept or self._reference()
        output = self._poisoned_call()
        try:
            first = self._verify(output, expected)
        except WrongOutput:
            if not kept:
                raise
            # A kept reference can pass an output, but only a fresh one can fail it.
            expected = self._reference()
            first = self._verify(output, expected)
        if workload.in_place:
            return first
        poison_tensors(as_tensors(output))
        del output
        try:
            return max(first, self._verify(self._poisoned_call(), expected))
        except WrongOutput as wrong:
            raise WrongOutput(f"once its outputs were poisoned, {wrong}") from None

    @cached_property
    def clock(self) -> ClockTimes:
        if trace.attached():
            raise RuntimeError("tracing has slowed this process's launches")
        return time_calls(self._call, self._synchronize, self.workload.sampling)

    @cached_property
    def device_time(self) -> DeviceTime:
        self._call()  # loads or compiles the kernels, which must not use up the sampling time
        return DEVICE_TIMERS[self._timer](self._placements(), self.workload.device_sampling)

    def first_call(self) -> float:
        self._synchronize()
        start = time.perf_counter()
        self._call()
        self._synchronize()
        return time.perf_counter() - start

    def peak_memory(self) -> float:
        """Leaves out what the process keeps between calls, which depends on the cases before."""
        before = _requested_bytes("current")
        torch.cuda.reset_peak_memory_stats()
        self._call()
        self._synchronize()
        return self._input_memory + _requested_bytes("peak") - before

    def _set_up(self, instance: Workload) -> Callable[[], Any]:
        torch.manual_seed(0)
        start = time.perf_counter()
        try:
            instance.setup(*self._params)
        except NotImplementedError as error:  # asv's way to skip
            raise Skip(str(error) or "setup raised NotImplementedError") from None
        self._fastest_setup = min(self._fastest_setup, time.perf_counter() - start)
        self._instances.append(instance)
        return partial(getattr(instance, self._wall_metric), *self._params)

    def _placements(self) -> Iterator[Callable[[], Any]]:
        """The call, without end. Earlier inputs are kept, so that new ones land elsewhere."""
        call = self._call
        while True:
            yield from itertools.repeat(call, _CALLS_ON_EACH)
            held = len(self._instances)
            quick = self._fastest_setup < _QUICK_SETUP * (_COLD_SETUP if held == 1 else 1)
            if quick and (held + 1) * self._input_memory <= _ROOM:
                call = self._set_up(type(self.workload)())
                call()
                self._synchronize()

    def _reference(self) -> list[torch.Tensor]:
        expected = [each.clone() for each in as_tensors(self.workload.reference(*self._params))]
        if self._reference_file:
            save_reference(self._reference_file, expected)
        return expected

    def _verify(self, output: Any, expected: list[torch.Tensor]) -> float:
        workload = self.workload
        return verify(workload.interpret(output), expected, workload.tolerance, workload.allclose)

    def _poisoned_call(self) -> Any:
        with poisoned_allocations(self.workload.device):
            output = self._call()
        self._synchronize()
        return output

    def _synchronize(self) -> None:
        if self.workload.device == "cuda":
            torch.cuda.synchronize()


def _requested_bytes(which: str) -> int:
    """As asked of the allocator: its rounding depends on which blocks happen to be free."""
    return int(torch.cuda.memory_stats().get(f"requested_bytes.all.{which}", 0))
