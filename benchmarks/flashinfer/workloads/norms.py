"""The norms by their default kernels: CUDA up to 0.6.6, and CuTe DSL from then on."""

import importlib

from common import from_source
from common.ops import layers

from .base import _Jit


def _norm():
    norm = from_source.flashinfer().norm
    if hasattr(norm, "__path__"):
        # If these do not import, flashinfer silently falls back to CUDA.
        importlib.import_module("flashinfer.norm.kernels")
    return norm


class _Rms(_Jit):
    def load(self):
        return _norm().rmsnorm

    def bind(self, kernel):
        return lambda: kernel(self.x, self.weight, eps=layers.EPS)


class Rms(_Rms, layers.RmsNorm):
    """flashinfer.rmsnorm."""

    title = "rmsnorm"


class HugeRms(_Rms, layers.HugeRmsNorm):
    """flashinfer.rmsnorm, at the shape of flashinfer's issue 3391."""

    title = "rmsnorm of over 2³¹ values"


class AddRms(_Jit, layers.AddRmsNorm):
    """flashinfer.fused_add_rmsnorm."""

    title = "fused add and rmsnorm"

    def load(self):
        return _norm().fused_add_rmsnorm

    def bind(self, kernel):
        def call():
            kernel(self.x, self.residual, self.weight, eps=layers.EPS)
            return self.x, self.residual

        return call
