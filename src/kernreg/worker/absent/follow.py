"""Making one call of a workload, and noting what it would launch."""

import gc
from functools import cache
from importlib.util import find_spec

import torch

from kernreg.model.measurement import Launch
from kernreg.model.targets import Target
from kernreg.worker.absent import compilers, tensors
from kernreg.worker.call import uses_autograd
from kernreg.worker.faults import problem_of
from kernreg.worker.messages import Compile, Followed, Problem
from kernreg.worker.shapes import values_of
from kernreg.worker.suite import load_workload
from kernreg.workload import Workload, wall_metric


class _NeedsGpu(BaseException):
    """It is no Exception, so that a library cannot catch it and take another path."""


class _Follower:
    def __init__(self, target: Target) -> None:
        self._launches: list[Launch] = []
        self._modules: list[bytes] = []
        self._inputs_are_unknown = False
        self.mode = tensors.AbsentGpu(self._on_read)
        tensors.install(target, self.mode)
        if find_spec("triton"):
            compilers.install_triton(target, self._launches.append, _refuse)
        if find_spec("tvm_ffi"):
            compilers.install_tvm_ffi(self._modules.append)

    def follow(self, workload: Workload, params: tuple[object, ...]) -> Followed:
        """The second call counts, as on a GPU, since a first one may also fill tables."""
        self._forget()
        self._inputs_are_unknown = False
        torch.manual_seed(0)
        workload.setup(*params)
        self._inputs_are_unknown = bool(self._launches or self._modules)
        for _ in range(2):
            if before := getattr(workload, "before_call", None):
                before(*params)
            self._forget()
            getattr(workload, wall_metric(type(workload)))(*params)
        return Followed(tuple(self._launches), tuple(dict.fromkeys(self._modules)))

    def _forget(self) -> None:
        self._launches.clear()
        self._modules.clear()

    def _on_read(self) -> None:
        if self._launches or self._modules or self._inputs_are_unknown:
            _refuse("it reads values that a kernel may have computed")


def _refuse(reason: str) -> None:
    raise _NeedsGpu(reason)


_follower = cache(_Follower)


def answer(request: Compile) -> Followed | Problem:
    try:
        follower = _follower(request.target)
        workload = load_workload(request.suite, request.workload)
        workload().load()
        with follower.mode, torch.set_grad_enabled(uses_autograd(workload)):
            return follower.follow(workload(), values_of(request.shape, workload, request.suite))
    except _NeedsGpu as reason:
        return Followed(obstacle=str(reason))
    except Exception as error:
        return problem_of(error, request.suite.folders)
    finally:
        gc.collect()
