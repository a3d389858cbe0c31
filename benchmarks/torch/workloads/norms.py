"""Norms over a model's hidden size, in bf16."""

from functools import cache

import torch

from common.inputs import Inputs

from .base import _Torch, array, rms_normed, sigmoid, tensor

_EPS = 1e-6


class _Norm(_Torch):
    param_names = ("tokens", "hidden")
    params = ([16, 4096], [4096])
    traffic = "bytes"

    @classmethod
    def shapes_for(cls, model):
        return [(tokens, model.hidden) for tokens in (16, 4096)]

    def setup(self, tokens, hidden):
        inputs = Inputs(self.device)
        # The mean is not zero, or the two norms would agree.
        self.x = (inputs.normal(tokens, hidden, dtype="float32") + 0.5).bfloat16()
        self.weight, self.bias = inputs.normal(hidden), inputs.normal(hidden)

    def facts(self, *shape):
        return {"bytes": 2 * self.x.nbytes}


class Rms(_Norm):
    """torch.nn.functional.rms_norm."""

    title = "RMS norm"

    def time_call(self, tokens, hidden):
        return torch.nn.functional.rms_norm(self.x, (hidden,), self.weight, _EPS)

    def reference(self, *shape):
        return tensor(rms_normed(array(self.x), _EPS) * array(self.weight))


class Layer(_Norm):
    """torch.nn.functional.layer_norm."""

    title = "layer norm"

    def time_call(self, tokens, hidden):
        return torch.nn.functional.layer_norm(self.x, (hidden,), self.weight, self.bias, _EPS)

    def reference(self, *shape):
        x, weight, bias = map(array, (self.x, self.weight, self.bias))
        return tensor(rms_normed(x - x.mean(-1, keepdims=True), _EPS) * weight + bias)


def _norm_and_silu(x, weight):
    wide = x.float()
    normed = wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + _EPS) * weight
    return torch.nn.functional.silu(normed).to(x.dtype)


@cache
def _compiled():
    # Tuning by time would give each cache another kernel.
    options = {"triton.autotune_pointwise": False, "dynamic_scale_rblock": False}
    return torch.compile(_norm_and_silu, fullgraph=True, dynamic=False, options=options)


class Compiled(_Norm):
    """An RMS norm and a SiLU, fused by torch.compile."""

    title = "compiled norm"
    first_calls = 1

    def load(self):
        return _compiled()

    def setup(self, tokens, hidden):
        super().setup(tokens, hidden)
        self.function = self.load()

    def time_call(self, *shape):
        return self.function(self.x, self.weight)

    def reference(self, *shape):
        normed = rms_normed(array(self.x), _EPS) * array(self.weight)
        return tensor(normed * sigmoid(normed))
