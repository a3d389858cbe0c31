"""A layer of gated experts, after its router. At a decode step many experts get no token."""

import torch

from .base import FP8, MLA, MOE, TOKENS, Operation, size_of
from .gemm import blocks_in
from .layers import silu_and_mul
from .quantization import LARGEST, scaled


class FusedMoe(Operation):
    """`w1` has each expert's gate above its up projection, and `w2` its down projection."""

    operation = "fused MoE"
    param_names = ("tokens", "experts", "top_k", "intermediate", "hidden")
    presets = MOE
    tolerance = 0.02  # The kernel rounds to bf16 four times.

    @classmethod
    def shapes_for(cls, model):
        return [(tokens, *model.experts, model.expert_hidden) for tokens in TOKENS]

    def make(self, tokens, experts, top_k, intermediate, hidden):
        self.x = self.normal(tokens, hidden)
        self.w1, self.w1_scales = self.weights(experts, 2 * intermediate, hidden)
        self.w2, self.w2_scales = self.weights(experts, hidden, intermediate)
        self.chosen = self.shuffled(tokens, experts)[:, :top_k].int().contiguous()
        self.shares = self.normal(tokens, top_k, dtype="float32", scale=0.5).softmax(-1)

    def weights(self, *shape):
        return self.normal(*shape, scale=shape[-1] ** -0.5), None

    def reference(self, *shape):
        def matrix(weights, scales):
            own = weights[expert]
            return own.float() if scales is None else scaled(own, scales[expert])

        total = torch.zeros_like(self.x, dtype=torch.float32)
        for expert in self.chosen.unique().tolist():
            tokens, ranks = torch.where(self.chosen == expert)
            inner = silu_and_mul(self.x[tokens].float() @ matrix(self.w1, self.w1_scales).T)
            outer = inner @ matrix(self.w2, self.w2_scales).T
            total[tokens] += outer * self.shares[tokens, ranks, None]
        return total

    def facts(self, tokens, experts, top_k, intermediate, hidden):
        read = size_of(self.w1, self.w2) // experts * len(self.chosen.unique())
        flops = 6 * tokens * top_k * intermediate * hidden
        return {"bytes": read + 2 * self.x.nbytes, "flops": flops}


class BlockFp8Moe(FusedMoe):
    """FP8 experts with a scale for each 128 by 128 weights. The kernel quantises activations."""

    operation = "block FP8 fused MoE"
    arithmetic, quantized = "float8", True
    presets = MOE | MLA
    capability = (8, 9)
    tolerance = 0.08  # the reference leaves the activations as they are

    def weights(self, experts, rows, columns):
        spread = LARGEST[FP8] / 4
        scales = self.around(columns**-0.5 / spread, experts, *blocks_in(rows, columns))
        return self.normal(experts, rows, columns, dtype=FP8, scale=spread), scales
