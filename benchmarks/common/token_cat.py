"""FLUX.2's single block ends by joining its attention and MLP branches, and quantising them."""

import time

import torch

from common import from_source, gpus, nvfp4
from kernreg import Workload

ATTENTION, MLP = 6144, 18432
SCALE = 0.625
_CALLS = 100


class TokenCat(Workload):
    param_names = ("tokens",)
    params = ([17, 512, 4096, 4608],)
    compile_ahead = True
    traffic = "bytes"
    output_bits: float

    def setup(self, tokens):
        self.kernel = self.load()
        self.attention, self.mlp = (
            torch.randn(1, tokens, width, dtype=torch.bfloat16, device=self.device)
            for width in (ATTENTION, MLP)
        )
        self.scale = torch.tensor([SCALE], device=self.device)

    def joined(self):
        return torch.cat([self.attention, self.mlp], dim=-1).view(-1, ATTENTION + MLP)

    def facts(self, tokens):
        return {"bytes": tokens * (ATTENTION + MLP) * (16 + self.output_bits) / 8}

    def track_back_to_back(self, tokens):
        """Wall time of one of many warm calls, with no wait for the device between them."""
        self.time_call(tokens)
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(_CALLS):
            self.time_call(tokens)
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / _CALLS

    track_back_to_back.unit = "seconds"


class Nvfp4(TokenCat):
    """Concatenate, then flashinfer's fp4_quantize."""

    operation = "token concatenation to NVFP4"
    output_bits = 4 + 8 / nvfp4.BLOCK
    # The kernels multiply by approximate reciprocals, so any tie may round the other way.
    tolerance = 0.04
    first_calls = 1  # nvcc takes up to minutes
    timeout = 1800

    @classmethod
    def unsupported(cls, gpu):
        return gpus.below(gpu, (10, 0), " (for fp4_quantize)")

    def load(self):
        return from_source.flashinfer().fp4_quantize

    def time_call(self, tokens):
        return self.kernel(self.joined(), self.scale)

    def interpret(self, output):
        return nvfp4.dequantize(*output, self.scale)

    def reference(self, tokens):
        return nvfp4.dequantize(*nvfp4.quantize(self.joined(), self.scale), self.scale)
