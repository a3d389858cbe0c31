"""The small kernels between a layer's matmuls. Memory bounds them all."""

import torch

from common import gpus
from kernreg import Cases

from .base import DENSE, HYBRID, TOKENS, Operation, size_of

EPS = 1e-6


def rms_normed(x):
    x = x.float()
    return x * (x.square().mean(-1, keepdim=True) + EPS).rsqrt()


class _Norm(Operation):
    def activations(self, *shape):
        """Return rows with other means and sizes.

        Otherwise a layer norm, or no norm, would pass.
        """
        sizes = self.around(2, *shape[:-1], 1).to(getattr(torch, self.dtype))
        return self.normal(*shape).add_(0.5).mul_(sizes)


class RmsNorm(_Norm):
    operation = "RMS norm"
    param_names = ("tokens", "hidden")
    presets = DENSE

    @classmethod
    def shapes_for(cls, model):
        return [(tokens, model.hidden) for tokens in TOKENS]

    def make(self, tokens, hidden):
        self.x, self.weight = self.activations(tokens, hidden), self.normal(hidden)

    def reference(self, *shape):
        return rms_normed(self.x).mul_(self.weight)

    def facts(self, *shape):
        return {"bytes": size_of(self.x, self.weight, self.x)}


class HugeRmsNorm(RmsNorm):
    """An RMS norm of over 2³¹ values, where an offset of 32 bits overflows."""

    params, presets = Cases([(175000, 12288)]), {}
    dtype = "float16"
    compile_ahead = False
    processes, first_calls = 3, 0

    @classmethod
    def unsupported(cls, gpu):
        return super().unsupported(gpu) or gpus.short_of_memory(gpu, 64)

    @classmethod
    def shapes_for(cls, model):
        return []


class AddRmsNorm(RmsNorm):
    """`residual` gains `x`, and `x` becomes its norm. The output is the two: `x, residual`."""

    operation = "fused add and RMS norm"
    in_place = True

    def make(self, *shape):
        super().make(*shape)
        self.residual = self.normal(*shape)

    def reference(self, *shape):
        total = self.x.float() + self.residual
        return rms_normed(total) * self.weight, total

    def facts(self, *shape):
        return {"bytes": 4 * self.x.nbytes + self.weight.nbytes}


class L2Norm(_Norm):
    """The L2 norm of each head of a gated delta net's queries or keys."""

    operation = "L2 norm"
    param_names = ("tokens", "heads", "head_dim")
    presets = HYBRID

    @classmethod
    def shapes_for(cls, model):
        return [(tokens, model.delta_net.k_heads, model.delta_net.k_dim) for tokens in TOKENS]

    def make(self, tokens, heads, head_dim):
        self.x = self.activations(tokens * heads, head_dim)

    def reference(self, tokens, heads, head_dim):
        return rms_normed(self.x) * head_dim**-0.5

    def facts(self, *shape):
        return {"bytes": 2 * self.x.nbytes}


class GatedRmsNorm(_Norm):
    """The RMS norm of each head of a gated delta net's output. The gate comes after the norm."""

    operation = "gated RMS norm"
    param_names = ("tokens", "heads", "head_dim")
    presets = HYBRID

    @classmethod
    def shapes_for(cls, model):
        return [(tokens, model.delta_net.v_heads, model.delta_net.v_dim) for tokens in TOKENS]

    def make(self, tokens, heads, head_dim):
        self.x = self.activations(tokens * heads, head_dim)
        self.gate, self.weight = self.normal(*self.x.shape), self.normal(head_dim)

    def reference(self, *shape):
        gate = self.gate.float()
        return rms_normed(self.x) * self.weight * gate * gate.sigmoid()

    def facts(self, *shape):
        return {"bytes": 3 * self.x.nbytes}


class SiluAndMul(Operation):
    """The first half of each row gates the second."""

    operation = "SiLU and multiply"
    param_names = ("tokens", "intermediate")
    presets = DENSE

    @classmethod
    def shapes_for(cls, model):
        return [(tokens, model.intermediate) for tokens in TOKENS]

    def make(self, tokens, intermediate):
        self.x = self.normal(tokens, 2 * intermediate)

    def reference(self, *shape):
        return silu_and_mul(self.x.float())

    def facts(self, *shape):
        return {"bytes": 3 * self.x.nbytes // 2}


def silu_and_mul(x):
    gate, up = x.chunk(2, dim=-1)
    return gate * gate.sigmoid() * up


class Rotary(Operation):
    """Rotate the strided queries and keys of a fused projection in place. The output is `q, k`."""

    operation = "rotary embedding"
    param_names = ("tokens", "heads", "kv_heads", "head_dim")
    presets = DENSE
    in_place = True
    theta, context = 1e4, 8192

    @classmethod
    def shapes_for(cls, model):
        return [(tokens, *model.attention) for tokens in TOKENS]

    def make(self, tokens, heads, kv_heads, head_dim):
        self.qkv = self.normal(tokens, heads + 2 * kv_heads, head_dim)
        self.q, self.k, _ = self.qkv.split([heads, kv_heads, kv_heads], dim=1)
        self.positions = self.shuffled(max(tokens, self.context))[:tokens] % self.context

    def turns(self):
        """Return each position's rotation of each pair. A head's two halves make the pairs."""
        pairs, options = self.q.shape[-1] // 2, {"dtype": torch.float64, "device": self.device}
        rates = self.theta ** (-torch.arange(pairs, **options) / pairs)
        return (1j * torch.arange(self.context, **options)[:, None] * rates).exp()

    def reference(self, *shape):
        turns = self.turns()[self.positions, None]
        turned = (torch.complex(*x.double().chunk(2, dim=-1)) * turns for x in (self.q, self.k))
        return [torch.cat([pairs.real, pairs.imag], dim=-1) for pairs in turned]

    def facts(self, *shape):
        return {"bytes": 2 * size_of(self.q, self.k)}
