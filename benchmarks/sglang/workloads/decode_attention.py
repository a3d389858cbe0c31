"""Decode attention: one new token of each request attends to that request's KV cache."""

import torch

from common.inputs import Inputs
from kernreg import Workload

from . import kernels

_SPLITS = 8


class _DecodeAttention(Workload):
    param_names = ("batch", "context", "heads", "kv_heads", "head_dim")
    compile_ahead = True
    traffic = "kv_bytes"

    def load(self):
        return kernels.attention("decode_attention").decode_attention_fwd

    def setup(self, batch, context, heads, kv_heads, head_dim):
        inputs, tokens = Inputs(self.device), batch * context
        self.kernel, self.scale = self.load(), head_dim**-0.5
        self.q = inputs.normal(batch, heads, head_dim)
        self.k, self.v = (inputs.normal(tokens, kv_heads, head_dim) for _ in "kv")
        self.out = torch.empty_like(self.q)
        self.arguments = (
            *(self.q, self.k, self.v, self.out),
            torch.arange(0, tokens + 1, context, dtype=torch.int32, device=self.device),
            torch.arange(tokens, device=self.device),
            torch.empty(batch, heads, _SPLITS, head_dim, device=self.device),  # each split's output
            torch.empty(batch, heads, _SPLITS, device=self.device),  # and its log-sum-exp
            torch.full((batch,), _SPLITS, dtype=torch.int32, device=self.device),
            *(_SPLITS, self.scale, 1.0, 1.0),  # K and V are not quantised
        )

    def time_call(self, *shape):
        self.kernel(*self.arguments)
        return self.out

    def reference(self, batch, context, heads, kv_heads, head_dim):
        def attend(q, k, v):
            scores = torch.einsum("hgd,khd->hgk", q.view(kv_heads, -1, head_dim), k) * self.scale
            return torch.einsum("hgk,khd->hgd", scores.softmax(-1), v).flatten(0, 1)

        requests = zip(self.q, self.k.split(context), self.v.split(context), strict=True)
        return torch.stack([attend(q.double(), k.double(), v.double()) for q, k, v in requests])

    def facts(self, *shape):
        return {"kv_bytes": self.k.nbytes + self.v.nbytes}


class MultiHead(_DecodeAttention):
    """decode_attention_fwd with a KV head for each query head, as in Llama 2 7B."""

    title = "multi-head decode"
    params = ([8], [2048], [32], [32], [128])


class Grouped(_DecodeAttention):
    """decode_attention_fwd with four query heads to a KV head, as in Llama 3 8B."""

    title = "grouped decode"
    params = ([32], [2048], [32], [8], [128])
