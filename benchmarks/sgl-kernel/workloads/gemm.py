"""CUTLASS GEMMs in eight bits."""

import torch

from common.ops import gemm

from . import kernels


class ScaledFp8(gemm.ScaledFp8):
    """sgl_kernel.fp8_scaled_mm, with a scale for each token and each output channel."""

    title = "scaled FP8 GEMM"

    def load(self):
        return kernels.op("fp8_scaled_mm")

    def bind(self, kernel):
        arguments = (self.a, self.b.T, self.a_scales, self.b_scales, getattr(torch, self.dtype))
        return lambda: kernel(*arguments)
