"""Decode attention: one new token of each request attends to that request's KV cache."""

import torch

from common.ops import attention
from kernreg import Cases, Skip

from . import find

_SPLITS = 8


class _Decode:
    portable = True

    def load(self):
        return find.attention("decode_attention").decode_attention_fwd

    def bind(self, kernel, **options):
        batch, heads, head_dim = self.out.shape
        arguments = (
            *(self.q, self.k, self.v, self.out),
            *(self.starts, torch.arange(len(self.k), device=self.device)),
            torch.empty(batch, heads, _SPLITS, head_dim, device=self.device),  # each split's output
            torch.empty(batch, heads, _SPLITS, device=self.device),  # and its log-sum-exp
            self.int32([_SPLITS] * batch),
            *(_SPLITS, self.scale, 1.0, 1.0),  # K and V are not quantised
        )

        def call():
            kernel(*arguments, **options)
            return self.out

        return call


class MultiHead(_Decode, attention.Decode):
    """decode_attention_fwd with a KV head for each query head. Not the default on Hopper."""

    title = "multi-head decode"
    params, presets = Cases([(8, 2048, 32, 32, 128)]), {}
    first_calls = 3

    @classmethod
    def shapes_for(cls, model):
        if model.attention.kv_heads < model.attention.heads:
            raise Skip("the model's heads are grouped")
        return super().shapes_for(model)


class Grouped(_Decode, attention.Decode):
    """decode_attention_fwd with several query heads to a KV head. Not the default on Hopper."""

    title = "grouped decode"
    first_calls = 3

    @classmethod
    def shapes_for(cls, model):
        if model.attention.kv_heads == model.attention.heads:
            raise Skip("the model's heads are not grouped")
        return super().shapes_for(model)
