"""Compiling a call's kernels for a GPU that is not there, and noting what it would launch."""

import gc
from functools import cache
from importlib.util import find_spec

import torch

from kernreg.model.measurement import Launch
from kernreg.model.targets import Target
from kernreg.worker.call import uses_autograd
from kernreg.worker.dry_run import compilers, tensors
from kernreg.worker.faults import problem_of
from kernreg.worker.messages import Compile, DryRun, Problem
from kernreg.worker.shapes import values_of
from kernreg.worker.suite import load_workload, wall_metric
from kernreg.workload import Workload


class _NeedsGpu(BaseException):
    """This is a BaseException, so that a library does not catch it and take another path."""


class _Runner:
    def __init__(self, target: Target) -> None:
        self._launches: list[Launch] = []
        self._modules: list[bytes] = []
        self._setup_has_launched = False
        self.mode = tensors.AbsentGpu(self._on_read)
        tensors.install(target, self.mode)
        if find_spec("triton"):
            compilers.install_triton(target, self._launches.append, _refuse)
        if find_spec("tvm_ffi"):
            compilers.install_tvm_ffi(self._modules.append)

    def run(self, workload: Workload, params: tuple[object, ...]) -> DryRun:
        """Record the second call, as on a GPU, since a first call may also fill tables."""
        self._forget()
        self._setup_has_launched = False
        torch.manual_seed(0)
        workload.setup(*params)
        self._setup_has_launched = bool(self._launches or self._modules)
        for _ in range(2):
            if before := getattr(workload, "before_call", None):
                before(*params)
            self._forget()
            getattr(workload, wall_metric(type(workload)))(*params)
        return DryRun(tuple(self._launches), tuple(dict.fromkeys(self._modules)))

    def _forget(self) -> None:
        self._launches.clear()
        self._modules.clear()

    def _on_read(self) -> None:
        """No kernel has really run, so a value that one should have written is garbage."""
        if self._launches or self._modules or self._setup_has_launched:
            _refuse("it reads values that a kernel may have computed")


def _refuse(reason: str) -> None:
    raise _NeedsGpu(reason)


# The patches to torch and the compilers cannot be undone, so they are made once.
_runner = cache(_Runner)


def answer(request: Compile) -> DryRun | Problem:
    try:
        runner = _runner(request.target)
        workload = load_workload(request.suite, request.workload)
        workload().load()
        with runner.mode, torch.set_grad_enabled(uses_autograd(workload)):
            return runner.run(workload(), values_of(request.shape, workload, request.suite))
    except _NeedsGpu as reason:
        return DryRun(obstacle=str(reason))
    except Exception as error:
        return problem_of(error, request.suite.folders)
    finally:
        gc.collect()
