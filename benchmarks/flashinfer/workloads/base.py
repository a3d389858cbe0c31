"""What flashinfer's workloads share."""

import torch

from common import from_source, gpus
from kernreg import Skip, Workload


class _Flashinfer(Workload):
    compile_ahead = True
    first_calls = 1  # nvcc takes up to minutes
    timeout = 1800
    traffic = "bytes"

    @classmethod
    def unsupported(cls, gpu):
        return gpus.below(gpu, (8, 0))

    def load(self):
        return from_source.flashinfer()

    def track_first_call(self, *shape):
        """Wall time of a process's first call, which compiles."""
        if any(self.load().jit.env.FLASHINFER_AOT_DIR.glob("*/*.so")):
            raise Skip("its kernels were compiled beforehand")
        return super().track_first_call(*shape)

    def normal(self, *shape):
        return torch.randn(shape, dtype=torch.bfloat16, device=self.device)
