"""The gate and up projection of an MLP, `a @ b.T`, with quantised operands."""

import torch

from common import gpus
from kernreg import Skip

from .base import DENSE, FP8, MLA, TOKENS, Operation, size_of
from .quantization import LARGEST, scaled

BLOCK = 128


def blocks_in(*sizes):
    if any(size % BLOCK for size in sizes):
        raise Skip(f"its weights are not whole blocks of {BLOCK}")
    return [size // BLOCK for size in sizes]


class _Gemm(Operation):
    param_names = ("m", "n", "k")
    quantized = True
    presets = DENSE

    @classmethod
    def shapes_for(cls, model):
        return [(tokens, 2 * model.intermediate, model.hidden) for tokens in TOKENS]

    def facts(self, m, n, k):
        read = size_of(self.a, self.b_scales) + n * k * self.weight_bits // 8
        return {"bytes": read + 2 * m * n, "flops": 2 * m * n * k}


class ScaledFp8(_Gemm):
    """An FP8 GEMM with a scale for each row of `a`, and for each row of `b`."""

    operation = "scaled FP8 GEMM"
    arithmetic = "float8"
    codes, weight_bits = FP8, 8
    capability = (8, 9)

    def make(self, m, n, k):
        spread = LARGEST[self.codes] / 4
        self.a, self.b = (self.normal(rows, k, dtype=self.codes, scale=spread) for rows in (m, n))
        of_a, of_b = self.scale_shapes(m, n, k)
        self.a_scales = self.around(1 / spread, *of_a)
        self.b_scales = self.around(k**-0.5 / spread, *of_b)

    def scale_shapes(self, m, n, k):
        return (m, 1), (n, 1)

    def reference(self, *shape):
        return scaled(self.a, self.a_scales) @ scaled(self.b, self.b_scales).T


class BlockFp8(ScaledFp8):
    """A GEMM with a scale for each 128 values of a row of `a`, and for each 128 by 128 of `b`."""

    operation = "block FP8 GEMM"
    presets = MLA

    def scale_shapes(self, m, n, k):
        return (m, *blocks_in(k)), blocks_in(n, k)


class DeepBlockFp8(BlockFp8):
    """The same in DeepGEMM's layout for Hopper: the scales of `a` are columns aligned for TMA."""

    @classmethod
    def unsupported(cls, gpu):
        return gpus.other_than(gpu, [(9, 0)])

    def make(self, m, n, k):
        super().make(m, n, k)
        columns = self.a_scales.new_zeros(k // BLOCK, m + -m % 4)
        self.a_scales = columns.T[:m].copy_(self.a_scales)


class BlockInt8(BlockFp8):
    operation = "block int8 GEMM"
    arithmetic = ""
    codes, capability = "int8", (8, 0)


class W4A16(_Gemm):
    """A GEMM on GPTQ's 4-bit weights.

    `b` has a zero point of 8, and a scale for each 128 values.
    """

    operation = "4-bit GEMM"
    weight_bits = 4

    def make(self, m, n, k):
        self.a = self.normal(m, k)
        self.b = self.normal(n, k, scale=4).add_(8).round_().clamp_(0, 15).to(torch.uint8)
        self.b_scales = self.around(k**-0.5 / 4, n, *blocks_in(k)).to(self.a.dtype)

    def reference(self, *shape):
        return self.a.float() @ scaled(self.b.float() - 8, self.b_scales).T
