"""Setting a workload up, and giving each of its calls the same inputs."""

import inspect
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, cached_property, partial
from typing import Any

import torch

from kernreg.worker.memory import poisoned_allocations, requested_bytes
from kernreg.worker.reachable import names_in, reachable
from kernreg.worker.suite import wall_metric
from kernreg.workload import Skip, Workload

# The addresses of a kernel's buffers move its time by more than all other noise. Device time is
# therefore taken over many sets of inputs, if `setup` is quick and all sets fit in _ROOM bytes.
_CALLS_PER_SET = 2
_QUICK_SETUP = 0.005
_ROOM = 1 << 30
# A first `setup` also allocates and loads, so it may take this many times as long.
_COLD_SETUP = 10
# The sets for a first batch of calls are made ahead, for at most this many seconds.
_SETS_AHEAD, _AHEAD_SECONDS = 15, 0.03


class Call:
    """The `time_` method of a workload that has just been set up, and the copies of its inputs."""

    def __init__(
        self, workload: Workload, params: tuple[Any, ...], renew: Callable[[], None] | None = None
    ) -> None:
        """If `renew` is given, it restores the inputs by a new `setup`, and nothing is copied."""
        self.workload, self.params = workload, params
        self._run = partial(getattr(workload, wall_metric(type(workload))), *params)
        self._before = getattr(workload, "before_call", None)
        self._renew, self._used = renew, False

        in_place = workload.in_place and not renew
        autograd = uses_autograd(type(workload), in_reference=True) and not renew
        values = (found.value for found in reachable(workload)) if in_place or autograd else ()
        tensors = [value for value in values if issubclass(type(value), torch.Tensor)]
        holders = (t for t in tensors if t.requires_grad and (t.is_leaf or t.retains_grad))
        self._gradients = [(tensor, tensor.grad) for tensor in holders]
        restored = [gradient for _, gradient in self._gradients if gradient is not None]
        restored += tensors if in_place else []
        self._copies = [(memory, memory.clone()) for memory in _storages(restored)]
        attributes = vars(workload).items() if in_place else ()
        self._attributes = {name: t for name, t in attributes if isinstance(t, torch.Tensor)}

    def ready(self) -> Callable[[], Any]:
        """Restore the inputs, and return the bare call, which is all that may be timed."""
        if self._renew or self._copies or self._gradients or self._attributes or self._before:
            self.restore()
            if self._before:
                with seeded():
                    self._before(*self.params)
            self.synchronize()
        self._used = True
        return self._run

    def run(self) -> Any:
        """Make one untimed call, wait for the device, and return the output."""
        output = self.ready()()
        self.synchronize()
        return output

    def restore(self) -> None:
        if self._renew and self._used:
            with seeded():
                self._renew()
        vars(self.workload).update(self._attributes)
        for tensor, gradient in self._gradients:
            tensor.grad = gradient
        for memory, copy in self._copies:
            memory.copy_(copy)

    def forget_unchanged(self) -> None:
        """Stop restoring the tensors that the last call left alone, such as weights."""
        self._copies = [(memory, copy) for memory, copy in self._copies if not memory.equal(copy)]

    def warm_up(self) -> None:
        """Load or compile the kernels now, so that this does not use up the sampling time."""
        self.ready()()
        self.synchronize()
        self.forget_unchanged()

    def synchronize(self) -> None:
        if self.workload.device == "cuda":
            torch.cuda.synchronize()


class Instances:
    """A workload that is set up for one shape, and further instances at other addresses."""

    def __init__(
        self, workload: Workload, params: tuple[Any, ...], renews: bool = False, moves: bool = True
    ) -> None:
        """With `renews`, each call gets a new `setup`. Without `moves`, one instance serves all."""
        self.workload, self.params = workload, params
        self._renews, self._moves = renews, moves and not renews
        self._instances: list[Workload] = []
        self._unused: list[Call] = []
        self._fastest_setup = math.inf
        self._before_setup = dict(vars(workload))
        before = requested_bytes("current")
        # A buffer that is restored cannot be poisoned between calls, so it starts out poisoned.
        with poisoned_allocations(workload.device) if workload.in_place else nullcontext():
            self._set_up(workload)
        self.input_memory = requested_bytes("current") - before

    @cached_property
    def call(self) -> Call:
        return Call(self.workload, self.params, self._renew if self._renews else None)

    def moving_calls(self) -> Iterator[Callable[[], Any]]:
        """Yield the call without end. Old inputs are kept, so that new ones land elsewhere."""
        call = self.call
        while True:
            for _ in range(_CALLS_PER_SET):
                yield call.ready()
            if self._unused or self._can_add():
                call = self._unused.pop() if self._unused else self._add()
                call.warm_up()

    def set_up_ahead(self) -> None:
        """Make the first inputs of `moving_calls` now."""
        until = time.perf_counter() + _AHEAD_SECONDS
        while len(self._unused) < _SETS_AHEAD and time.perf_counter() < until and self._can_add():
            self._unused.append(self._add())

    def tear_down(self) -> None:
        while self._instances:
            if teardown := getattr(self._instances.pop(), "teardown", None):
                teardown(*self.params)

    def _can_add(self) -> bool:
        count = len(self._instances)
        is_quick = self._fastest_setup < _QUICK_SETUP * (_COLD_SETUP if count == 1 else 1)
        return self._moves and is_quick and (count + 1) * self.input_memory <= _ROOM

    def _add(self) -> Call:
        self._set_up(instance := type(self.workload)())
        return Call(instance, self.params)

    def _set_up(self, instance: Workload) -> None:
        torch.manual_seed(0)
        start = time.perf_counter()
        try:
            instance.setup(*self.params)
        except NotImplementedError as error:  # This is asv's way to skip.
            raise Skip(str(error) or "setup raised NotImplementedError") from None
        self._fastest_setup = min(self._fastest_setup, time.perf_counter() - start)
        self._instances.append(instance)

    def _renew(self) -> None:
        self.tear_down()
        vars(self.workload).clear()
        vars(self.workload).update(self._before_setup)
        self._set_up(self.workload)


@contextmanager
def seeded() -> Iterator[None]:
    """Give the body the same random numbers each time, without disturbing those drawn around it."""
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices):
        torch.manual_seed(0)
        yield


@cache
def uses_autograd(workload: type[Workload], *, in_reference: bool = False) -> bool:
    """Return whether the call needs gradients. The reference may need them even if it does not."""
    if workload.autograd is not None and not in_reference:
        return workload.autograd
    names: set[str] = set()
    for owner in workload.__mro__:
        for name, method in vars(owner).items():
            if inspect.isfunction(method) and (in_reference or name != "reference"):
                names.update(names_in(getattr(inspect.unwrap(method), "__code__", method.__code__)))
    return bool(workload.autograd) or "autograd" in names or {"backward", "grad"} <= names


def _storages(tensors: Iterable[torch.Tensor]) -> list[torch.Tensor]:
    """Return each distinct storage as raw bytes, which can be written without autograd noticing."""
    dense = (tensor for tensor in tensors if tensor.layout is torch.strided and not tensor.is_meta)
    storages = (tensor.untyped_storage() for tensor in dense if tensor.data_ptr())
    distinct = {(storage.data_ptr(), storage.nbytes()): storage for storage in storages}
    return [torch.empty(0, dtype=torch.uint8, device=s.device).set_(s) for s in distinct.values()]
