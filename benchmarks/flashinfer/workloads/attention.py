"""Attention through flashinfer's wrappers, each with its default backend."""

from functools import partial

from common import from_source
from common.ops import attention
from common.ops.base import FP8

from . import decode
from .base import PAGE, _Jit, layout, planned


class Prefill(_Jit, attention.Prefill):
    """BatchPrefillWithRaggedKVCacheWrapper."""

    title = "ragged prefill"

    def load(self):
        return from_source.flashinfer().BatchPrefillWithRaggedKVCacheWrapper

    def bind(self, kernel):
        wrapper = kernel(self.workspace(), "NHD")
        batch = self.q_starts, self.starts, *layout(self.q, self.k)
        plan = partial(wrapper.plan, *batch, causal=True, q_data_type=self.q.dtype)
        return planned(plan, wrapper.run, self.q, self.k, self.v)


class Extend(_Jit, attention.Extend):
    """BatchPrefillWithPagedKVCacheWrapper, whose cache already holds the new tokens."""

    title = "paged prefill"

    def load(self):
        return from_source.flashinfer().BatchPrefillWithPagedKVCacheWrapper

    def bind(self, kernel):
        wrapper, pages = kernel(self.workspace(), "NHD"), self.paged(PAGE)
        batch = pages.starts, pages.indices, pages.last, *layout(self.q, self.k), PAGE
        plan = partial(wrapper.plan, self.q_starts, *batch, causal=True, q_data_type=self.q.dtype)
        return planned(plan, wrapper.run, self.q, (pages.k, pages.v))


class DecodeFp8(decode.Paged):
    """BatchDecodeWithPagedKVCacheWrapper on tensor cores, with bf16 queries and an FP8 cache."""

    operation = "decode attention with FP8 KV"
    title = "paged decode with FP8 KV"
    version = "1"
    kv_dtype = FP8


class LatentDecode(_Jit, attention.LatentDecode):
    """BatchMLAPagedAttentionWrapper, on the latent and rotary parts of one cache."""

    title = "MLA decode"

    def load(self):
        return from_source.flashinfer().BatchMLAPagedAttentionWrapper

    def bind(self, kernel):
        wrapper, pages = kernel(self.workspace()), self.paged(PAGE)
        widths = self.rank, self.q.shape[-1] - self.rank
        plan = partial(
            wrapper.plan,
            *(self.q_starts, pages.starts, pages.indices, self.int32(self.lengths)),
            *(self.q.shape[1], *widths, PAGE),
            causal=False,
            sm_scale=self.scale,
            q_data_type=self.q.dtype,
            kv_data_type=self.k.dtype,
        )
        q, kv = self.q.split(widths, -1), pages.k.squeeze(2).split(widths, -1)
        return planned(plan, wrapper.run, *q, *kv)
