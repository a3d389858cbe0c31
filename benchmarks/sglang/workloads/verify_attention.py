"""Speculative decoding's verify step: a few draft tokens attend to a long prefix."""

import torch

from kernreg import Skip, Workload

from . import find


class _VerifyAttention(Workload):
    operation = "verify attention"
    param_names = ("context", "draft", "heads", "kv_heads", "head_dim")
    params = ([1024, 2048, 4096, 8192, 16384], [4], [16], [2], [256])
    dtype = "bfloat16"
    compile_ahead = True
    traffic = "kv_bytes"

    @classmethod
    def shapes_for(cls, model):
        return [(context, 4, *model.attention) for context in (2048, 16384)]

    def setup(self, context, draft, heads, kv_heads, head_dim):
        def normal(*shape):
            return torch.randn(shape, dtype=getattr(torch, self.dtype), device=self.device)

        def bounds(length):
            return torch.tensor([0, length], dtype=torch.int32, device=self.device)

        self.kernel = self.load()
        self.q = normal(draft, heads, head_dim)
        self.k, self.v = normal(draft, kv_heads, head_dim), normal(draft, kv_heads, head_dim)
        self.k_cache = normal(context, kv_heads, head_dim)
        self.v_cache = normal(context, kv_heads, head_dim)
        self.out = torch.empty_like(self.q)
        self.scale = head_dim**-0.5
        self.arguments = (
            *(self.q, self.k, self.v, self.out, self.k_cache, self.v_cache),
            *(bounds(draft), bounds(context), torch.arange(context, device=self.device)),
            *(None, True, None),  # causal, with no custom mask
            *(draft, 1.0, 1.0),  # the longest extension; K and V are not quantised
        )

    def time_call(self, *shape):
        if self.kernel(*self.arguments, sm_scale=self.scale) is False:
            raise Skip("the kernel declines this shape")
        return self.out

    def reference(self, context, draft, heads, kv_heads, head_dim):
        q = self.q.double().view(draft, kv_heads, heads // kv_heads, head_dim)
        k = torch.cat([self.k_cache, self.k]).double()
        v = torch.cat([self.v_cache, self.v]).double()
        scores = torch.einsum("qhgd,khd->hgqk", q, k) * self.scale
        visible = torch.ones(draft, context + draft, dtype=torch.bool, device=self.device)
        weights = scores.masked_fill(~visible.tril(context), -torch.inf).softmax(-1)
        return torch.einsum("hgqk,khd->qhgd", weights, v).flatten(1, 2)

    def facts(self, *shape):
        return {"kv_bytes": self.k_cache.nbytes + self.v_cache.nbytes}


class Extend(_VerifyAttention):
    """Verify attention by the general kernel, extend_attention_fwd. Not the default on Hopper."""

    title = "extend attention"

    def load(self):
        return find.attention("extend_attention").extend_attention_fwd


class SplitKV(_VerifyAttention):
    """verify_splitkv_fwd (from 0.5.14), which splits the prefix. Not the default on Hopper."""

    title = "split-KV attention"
    baseline = "verify_attention.Extend"

    def load(self):
        return find.attention("verify_splitkv").verify_splitkv_fwd
