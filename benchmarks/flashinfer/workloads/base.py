"""What flashinfer's workloads share."""

from functools import cache
from pathlib import Path

import torch

from common import from_source
from kernreg import Skip, Workload

PAGE = 16
_WORKSPACE_BYTES = 128 << 20


class _Jit(Workload):
    """flashinfer compiles a kernel on first use, unless precompile.py has put it in the wheel."""

    timeout = 1800  # nvcc takes up to minutes

    def track_first_call(self, *shape):
        """Wall time of a process's first call, which compiles."""
        seconds = super().track_first_call(*shape)
        # The process has made no other call, so it has loaded only this one's modules.
        precompiled = from_source.flashinfer().jit.env.FLASHINFER_AOT_DIR.resolve()
        if f"{precompiled}/" in Path("/proc/self/maps").read_text():
            raise Skip("its kernels were compiled beforehand")
        return seconds

    def workspace(self):
        return torch.zeros(_WORKSPACE_BYTES, dtype=torch.uint8, device=self.device)


def planned(plan, run, *inputs):
    """Planning is what compiles, so it belongs to the first call."""
    plan_once = cache(plan)

    def call():
        plan_once()
        return run(*inputs)

    return call


def layout(q, k):
    """The heads, the KV heads and their dimension."""
    return q.shape[1], *k.shape[1:]
