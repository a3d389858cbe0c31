"""A workload, set up for one shape: once, anew for each call, or at many addresses."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import torch

from kernreg.worker.allocator import requested_bytes
from kernreg.worker.call import Call
from kernreg.worker.checks.poison import poisoned_allocations
from kernreg.workload import Skip, Workload

# Where a kernel's buffers land moves its time by more than all other noise. Device time is
# therefore taken over many sets of inputs, if they are quick to make and all fit in this room.
_CALLS_ON_EACH = 2
_QUICK_SETUP = 0.005
# A first setup also allocates and loads, so it may take this many times as long.
_COLD_SETUP = 10
_ROOM = 1 << 30
# Enough for the first batch of calls, and the most seconds to spend on making them ahead.
_AHEAD, _AHEAD_SECONDS = 15, 0.03


class Instances:
    def __init__(
        self, workload: Workload, params: tuple[Any, ...], renews: bool = False, lone: bool = False
    ) -> None:
        """If it `renews`, each call gets a `setup` of its own. A `lone` one is never copied."""
        self.workload, self.params, self._renews = workload, params, renews
        self._lone = lone or renews
        self._instances: list[Workload] = []
        self._unused: list[Call] = []
        self._fastest_setup = math.inf
        self._blank = dict(vars(workload))
        before = requested_bytes("current")
        # A buffer that is restored cannot be poisoned between calls, so it starts out so.
        with poisoned_allocations(workload.device) if workload.in_place else nullcontext():
            self._set_up(workload)
        self.input_memory = requested_bytes("current") - before

    @cached_property
    def call(self) -> Call:
        return Call(self.workload, self.params, self._renew if self._renews else None)

    def place_ahead(self) -> None:
        """Make the first of the `placements` now."""
        until = time.perf_counter() + _AHEAD_SECONDS
        while len(self._unused) < _AHEAD and time.perf_counter() < until and self._can_place():
            self._unused.append(self._placed())

    def placements(self) -> Iterator[Callable[[], Any]]:
        """The call, without end. Earlier inputs are kept, so that new ones land elsewhere."""
        call = self.call
        while True:
            for _ in range(_CALLS_ON_EACH):
                yield call.ready()
            if self._unused or self._can_place():
                (call := self._unused.pop() if self._unused else self._placed()).warm_up()

    def tear_down(self) -> None:
        while self._instances:
            if teardown := getattr(self._instances.pop(), "teardown", None):
                teardown(*self.params)

    def _can_place(self) -> bool:
        held = len(self._instances)
        quick = self._fastest_setup < _QUICK_SETUP * (_COLD_SETUP if held == 1 else 1)
        return quick and not self._lone and (held + 1) * self.input_memory <= _ROOM

    def _placed(self) -> Call:
        self._set_up(instance := type(self.workload)())
        return Call(instance, self.params)

    def _set_up(self, instance: Workload) -> None:
        torch.manual_seed(0)
        start = time.perf_counter()
        try:
            instance.setup(*self.params)
        except NotImplementedError as error:  # asv's way to skip
            raise Skip(str(error) or "setup raised NotImplementedError") from None
        self._fastest_setup = min(self._fastest_setup, time.perf_counter() - start)
        self._instances.append(instance)

    def _renew(self) -> None:
        trial = self.workload._trial
        self.tear_down()
        vars(self.workload).clear()
        vars(self.workload).update(self._blank, _trial=trial)
        self._set_up(self.workload)
