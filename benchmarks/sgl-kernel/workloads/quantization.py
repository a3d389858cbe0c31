"""Dynamic quantisation of activations."""

import torch

from common.ops import quantization

from . import kernels


class PerTokenFp8(quantization.PerTokenFp8):
    """sgl_kernel.sgl_per_token_quant_fp8, into buffers of the caller's."""

    title = "per-token FP8 quantisation"

    def load(self):
        return kernels.op("sgl_per_token_quant_fp8")

    def bind(self, kernel):
        codes = torch.empty_like(self.x, dtype=torch.float8_e4m3fn)
        scales = torch.empty(len(self.x), 1, device=self.device)

        def call():
            kernel(self.x, codes, scales)
            return codes, scales

        return call
