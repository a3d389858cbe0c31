"""The activation and the rotary embedding, by vllm's CUDA ops."""

import torch

from common.ops import layers

from .kernels import custom_ops


class SiluAndMul(layers.SiluAndMul):
    """torch.ops._C.silu_and_mul, as an uncompiled model calls it. Not the default on Hopper."""

    title = "SiLU and multiply"

    def load(self):
        custom_ops()
        return torch.ops._C.silu_and_mul

    def bind(self, kernel):
        shape = len(self.x), self.x.shape[1] // 2

        def call():
            out = self.x.new_empty(shape)
            kernel(out, self.x)
            return out

        return call


class Rotary(layers.Rotary):
    """vllm._custom_ops.rotary_embedding, in NeoX's style. Not the default on Hopper."""

    title = "rotary embedding"

    def load(self):
        return custom_ops().rotary_embedding

    def bind(self, kernel):
        turns = self.turns()
        cos_sin = torch.cat([turns.real, turns.imag], dim=-1).to(self.q.dtype)
        q, k, head_dim = self.q.flatten(1), self.k.flatten(1), self.q.shape[-1]

        def call():
            kernel(self.positions, q, k, head_dim, cos_sin, is_neox=True)
            return self.q, self.k

        return call
