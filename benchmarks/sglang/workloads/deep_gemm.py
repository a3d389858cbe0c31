"""The block FP8 GEMM that sglang prefers on Hopper, by the sgl-deep-gemm that the release pins."""

import importlib.util
from functools import partial

import torch

from common.ops import gemm
from kernreg import Skip

from . import find


class BlockFp8(gemm.DeepBlockFp8):
    """w8a8_block_fp8_matmul_deepgemm."""

    title = "DeepGEMM block FP8 GEMM"

    def load(self):
        if reason := find.deep_gemm_obstacle():
            raise Skip(reason)
        if not importlib.util.find_spec("deep_gemm"):
            raise Skip("library.toml names no sgl-deep-gemm for this release: name one with --with")
        kernel = find.gemm("fp8_kernel").w8a8_block_fp8_matmul_deepgemm
        # The server turns on programmatic dependent launch as it starts.
        find.kernels("deep_gemm").set_pdl(True)
        return kernel

    def bind(self, kernel):
        block = [gemm.BLOCK] * 2
        return partial(kernel, self.a, self.b, self.a_scales, self.b_scales, block, torch.bfloat16)
