"""What flashinfer's workloads share."""

import torch

from common import gpus
from kernreg import Workload, import_first


class _Flashinfer(Workload):
    compile_ahead = True
    first_calls = 1  # nvcc takes up to minutes
    timeout = 1800
    traffic = "bytes"

    @classmethod
    def unsupported(cls, gpu):
        return gpus.below(gpu, (8, 0))

    def load(self):
        return import_first("flashinfer")

    def normal(self, *shape):
        return torch.randn(shape, dtype=torch.bfloat16, device=self.device)
