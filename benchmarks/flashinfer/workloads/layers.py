"""The small kernels of a transformer layer, at the sizes of an 8B Llama."""

import importlib.util
import os
from functools import cache, cached_property
from unittest.mock import patch

import torch

from .base import _Flashinfer

_TOKENS = [16, 4096]  # a decode step, and a prefill
_EPS = 1e-6
_THETA = 1e4


@cache
def _with_cuda_kernels(norm):
    """flashinfer.norm picks its kernels as it is imported. This is a second, private import."""
    copy = importlib.util.module_from_spec(norm.__spec__)
    with patch.dict(os.environ, FLASHINFER_USE_CUDA_NORM="1"):
        norm.__spec__.loader.exec_module(copy)
    return copy


class RmsNorm(_Flashinfer):
    """flashinfer.rmsnorm, by its CUDA kernel even where that is not the default."""

    title = "rmsnorm"
    param_names = ("tokens", "hidden")
    params = (_TOKENS, [4096])

    @classmethod
    def shapes_for(cls, model):
        return [(tokens, model.hidden) for tokens in _TOKENS]

    def setup(self, tokens, hidden):
        self.norm = self.load().norm
        self.x, self.weight = self.normal(tokens, hidden), self.normal(hidden)

    @cached_property
    def rmsnorm(self):
        return _with_cuda_kernels(self.norm).rmsnorm

    def time_call(self, *shape):
        return self.rmsnorm(self.x, self.weight, eps=_EPS)

    def reference(self, *shape):
        x = self.x.float()
        return x * (x.square().mean(-1, keepdim=True) + _EPS).rsqrt() * self.weight

    def facts(self, *shape):
        return {"bytes": 2 * self.x.nbytes + self.weight.nbytes}


class SiluAndMul(_Flashinfer):
    """flashinfer.silu_and_mul, the gate of an MLP."""

    title = "silu_and_mul"
    param_names = ("tokens", "intermediate")
    params = (_TOKENS, [14336])

    @classmethod
    def shapes_for(cls, model):
        return [(tokens, model.intermediate) for tokens in _TOKENS]

    def setup(self, tokens, intermediate):
        self.silu_and_mul = self.load().silu_and_mul
        self.x = self.normal(tokens, 2 * intermediate)

    def time_call(self, *shape):
        return self.silu_and_mul(self.x)

    def reference(self, *shape):
        gate, up = self.x.float().chunk(2, dim=-1)
        return gate * gate.sigmoid() * up

    def facts(self, *shape):
        return {"bytes": 3 * self.x.nbytes // 2}


class Rope(_Flashinfer):
    """flashinfer.apply_rope_pos_ids, on queries and keys."""

    title = "rope"
    param_names = ("tokens", "heads", "kv_heads", "head_dim")
    params = (_TOKENS, [32], [8], [128])

    @classmethod
    def shapes_for(cls, model):
        return [(tokens, *model.attention) for tokens in _TOKENS]

    def setup(self, tokens, heads, kv_heads, head_dim):
        self.rope = self.load().apply_rope_pos_ids
        self.q = self.normal(tokens, heads, head_dim)
        self.k = self.normal(tokens, kv_heads, head_dim)
        self.positions = torch.randint(4096, [tokens], dtype=torch.int32, device=self.device)

    def time_call(self, *shape):
        return self.rope(self.q, self.k, self.positions, interleave=False, rope_theta=_THETA)

    def reference(self, tokens, heads, kv_heads, head_dim):
        steps = torch.arange(0, head_dim, 2, dtype=torch.float64, device=self.device)
        angles = self.positions[:, None, None] * _THETA ** (-steps / head_dim)

        def rotated(heads):
            turned = torch.complex(*heads.double().chunk(2, dim=-1)) * (1j * angles).exp()
            return torch.cat([turned.real, turned.imag], dim=-1)

        return rotated(self.q), rotated(self.k)

    def facts(self, *shape):
        return {"bytes": 2 * (self.q.nbytes + self.k.nbytes)}
