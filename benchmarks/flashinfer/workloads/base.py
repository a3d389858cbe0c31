"""What flashinfer's workloads share."""

from pathlib import Path

import torch

from common import from_source, gpus
from kernreg import Skip, Workload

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


class _Flashinfer(_Jit):
    """A workload with its own inputs and reference."""

    compile_ahead = True
    first_calls = 1
    traffic = "bytes"

    @classmethod
    def unsupported(cls, gpu):
        return gpus.below(gpu, (8, 0))

    def load(self):
        return from_source.flashinfer()

    def normal(self, *shape):
        return torch.randn(shape, dtype=torch.bfloat16, device=self.device)
