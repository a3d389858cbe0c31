"""Block-scaled GEMMs in Triton, each with the tuning file that it finds for the GPU and shape."""

import torch

from common.ops import gemm

from . import find


class _Block:
    def bind(self, kernel):
        block, dtype = [gemm.BLOCK, gemm.BLOCK], getattr(torch, self.dtype)
        return lambda: kernel(self.a, self.b, self.a_scales, self.b_scales, block, dtype)


class BlockFp8(_Block, gemm.BlockFp8):
    """w8a8_block_fp8_matmul_triton, which stands in for DeepGEMM. Not the default on Hopper."""

    title = "block FP8 GEMM"

    def load(self):
        return find.gemm("fp8_kernel").w8a8_block_fp8_matmul_triton


class BlockInt8(_Block, gemm.BlockInt8):
    """w8a8_block_int8_matmul."""

    title = "block int8 GEMM"
    portable = True

    def load(self):
        return find.gemm("int8_kernel").w8a8_block_int8_matmul
