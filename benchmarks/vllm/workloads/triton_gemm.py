"""The block FP8 GEMM that vllm falls back on where CUTLASS has none."""

from functools import partial

import torch

from common.ops import gemm

from .kernels import fp8_utils


class BlockFp8(gemm.BlockFp8):
    """w8a8_triton_block_scaled_mm, which picks its own tuning file. Not the default on Hopper."""

    title = "Triton block FP8 GEMM"
    baseline = "gemm.BlockFp8"

    def load(self):
        return fp8_utils().w8a8_triton_block_scaled_mm

    def bind(self, kernel):
        block = [gemm.BLOCK] * 2
        return partial(kernel, self.a, self.b, self.a_scales, self.b_scales, block, torch.bfloat16)
