"""A workload's call on one set of inputs, which are made alike again before each call."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch

from kernreg.worker.reachable import names_in, reachable
from kernreg.workload import Workload, wall_metric


class Call:
    def __init__(
        self, workload: Workload, params: tuple[Any, ...], renew: Callable[[], None] | None = None
    ) -> None:
        """Of a workload that has just been set up. `renew` sets it up anew, in place of copies."""
        self.workload, self.params = workload, params
        self._run = partial(getattr(workload, wall_metric(type(workload))), *params)
        self._before = getattr(workload, "before_call", None)
        self._renew, self._used = renew, False

        in_place = bool(workload.in_place and not renew)
        autograd = uses_autograd(type(workload), in_reference=True) and not renew
        found = reachable(workload) if in_place or autograd else ()
        tensors = [each.value for each in found if issubclass(type(each.value), torch.Tensor)]
        holders = (t for t in tensors if t.requires_grad and (t.is_leaf or t.retains_grad))
        self._gradients = [(each, each.grad) for each in holders]
        gradients = [gradient for _, gradient in self._gradients if gradient is not None]
        self._copies = [(each, each.clone()) for each in _bytes_of(gradients + tensors * in_place)]
        attributes = vars(workload).items() if in_place else ()
        self._attributes = {name: t for name, t in attributes if isinstance(t, torch.Tensor)}

    def ready(self) -> Callable[[], Any]:
        """Restore the inputs, which is not to be timed, and return the call, which is."""
        if self._renew or self._copies or self._gradients or self._attributes or self._before:
            self.restore()
            if self._before:
                with seeded():
                    self._before(*self.params)
            self.synchronize()
        self._used = True
        return self._run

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
        """After a call: what that left alone, such as weights, need not be restored."""
        self._copies = [(memory, copy) for memory, copy in self._copies if not memory.equal(copy)]

    def warm_up(self) -> None:
        """Loads or compiles the kernels, which must not use up the sampling time."""
        self.ready()()
        self.synchronize()
        self.forget_unchanged()

    def synchronize(self) -> None:
        if self.workload.device == "cuda":
            torch.cuda.synchronize()


@contextmanager
def seeded() -> Iterator[None]:
    """The body draws the same numbers each time, and the calls around it go on with their own."""
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices):
        torch.manual_seed(0)
        yield


@cache
def uses_autograd(workload: type[Workload], *, in_reference: bool = False) -> bool:
    """A reference may take gradients by autograd, to check a call that does without."""
    if workload.autograd is not None and not in_reference:
        return workload.autograd
    members = [pair for each in workload.__mro__ for pair in vars(each).items()]
    methods = (
        m for name, m in members if inspect.isfunction(m) and (in_reference or name != "reference")
    )
    names = {
        name
        for each in methods
        for name in names_in(getattr(inspect.unwrap(each), "__code__", each.__code__))
    }
    return bool(workload.autograd) or "autograd" in names or {"backward", "grad"} <= names


def _bytes_of(tensors: Iterable[torch.Tensor]) -> list[torch.Tensor]:
    """Each storage once. As plain bytes it can be written without autograd's notice."""
    dense = (each for each in tensors if each.layout is torch.strided and not each.is_meta)
    storages = (each.untyped_storage() for each in dense if each.data_ptr())
    distinct = {(each.data_ptr(), each.nbytes()): each for each in storages}.values()
    return [torch.empty(0, dtype=torch.uint8, device=each.device).set_(each) for each in distinct]
