"""RMS norms, by vllm's CUDA ops."""

import torch

from common.ops import layers

from .kernels import custom_ops


class _Rms:
    def load(self):
        return custom_ops().rms_norm

    def bind(self, kernel):
        def call():
            out = torch.empty_like(self.x)
            kernel(out, self.x, self.weight, layers.EPS)
            return out

        return call


class Rms(_Rms, layers.RmsNorm):
    """vllm._custom_ops.rms_norm. Not the default on Hopper."""

    title = "RMS norm"


class HugeRms(_Rms, layers.HugeRmsNorm):
    """vllm._custom_ops.rms_norm, of over 2³¹ values. Not the default on Hopper."""

    title = "huge RMS norm"


class AddRms(layers.AddRmsNorm):
    """vllm._custom_ops.fused_add_rms_norm. Not the default on Hopper."""

    title = "fused add and RMS norm"

    def load(self):
        return custom_ops().fused_add_rms_norm

    def bind(self, kernel):
        def call():
            kernel(self.x, self.residual, self.weight, layers.EPS)
            return self.x, self.residual

        return call
