"""Quantised GEMMs, by CUTLASS and by Marlin."""

import inspect
from functools import partial

import torch

from common.ops import gemm
from kernreg import Skip

from .kernels import custom_ops, module


class ScaledFp8(gemm.ScaledFp8):
    """vllm._custom_ops.cutlass_scaled_mm, with a scale for each token and each channel."""

    title = "scaled FP8 GEMM"

    def load(self):
        return custom_ops().cutlass_scaled_mm

    def bind(self, kernel):
        return partial(kernel, self.a, self.b.T, self.a_scales, self.b_scales, torch.bfloat16)


class BlockFp8(gemm.BlockFp8):
    """cutlass_scaled_mm, with a scale for each block. Not the default on Hopper."""

    title = "block FP8 GEMM"
    capability = (9, 0)

    def load(self):
        return custom_ops().cutlass_scaled_mm

    def bind(self, kernel):
        if len(self.a) % 4 and module("version").__version_tuple__ < (0, 24):
            raise Skip("before 0.24 the caller must pad m to a multiple of 4")
        column_major = self.a_scales.T.contiguous().T
        return partial(kernel, self.a, self.b.T, column_major, self.b_scales.T, torch.bfloat16)


class Marlin(gemm.W4A16):
    """apply_gptq_marlin_linear, on 4-bit weights in groups of 128. Not the default on Hopper."""

    title = "Marlin GEMM"

    def load(self):
        return module("model_executor.layers.quantization.utils.marlin_utils")

    def bind(self, marlin):
        n, k = self.b.shape
        if n % marlin.GPTQ_MARLIN_MIN_THREAD_N:
            raise Skip(f"n is no multiple of {marlin.GPTQ_MARLIN_MIN_THREAD_N}")
        linear, repack = marlin.apply_gptq_marlin_linear, custom_ops().gptq_marlin_repack
        empty = self.int32([])
        # GPTQ's act-order, which is unused here, has had no arguments since 0.30.
        if "g_idx" in inspect.signature(linear).parameters:
            linear = partial(linear, g_idx=empty, g_idx_sort_indices=empty, is_k_full=True)
            repack = partial(repack, perm=empty)
        # GPTQ's layout is [k / 8, n], with the first of eight weights in the lowest bits.
        words = (self.b[:, ::2] | self.b[:, 1::2] << 4).view(torch.int32).T.contiguous()
        return partial(
            linear,
            self.a,
            weight=repack(words, size_k=k, size_n=n, num_bits=4),
            weight_scale=marlin.marlin_permute_scales(self.b_scales.T, k, n, gemm.BLOCK),
            weight_zp=empty,
            workspace=marlin.marlin_make_workspace_new(self.a.device, max_blocks_per_sm=4),
            wtype=module("scalar_type").scalar_types.uint4b8,
            output_size_per_partition=n,
            input_size_per_partition=k,
        )
