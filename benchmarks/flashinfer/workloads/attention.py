"""Attention through flashinfer's wrappers, each with its default backend."""

from functools import cache, partial

from common import from_source
from common.ops import attention
from common.ops.base import FP8

from .base import _Jit

_PAGE = 16


def _planned(plan, run, *inputs):
    """Planning is what compiles, so it belongs to the first call."""
    plan_once = cache(plan)

    def call():
        plan_once()
        return run(*inputs)

    return call


def _layout(q, k):
    """The heads, the KV heads and their dimension."""
    return q.shape[1], *k.shape[1:]


class Prefill(_Jit, attention.Prefill):
    """BatchPrefillWithRaggedKVCacheWrapper."""

    title = "ragged prefill"

    def load(self):
        return from_source.flashinfer().BatchPrefillWithRaggedKVCacheWrapper

    def bind(self, kernel):
        wrapper = kernel(self.workspace(), "NHD")
        batch = self.q_starts, self.starts, *_layout(self.q, self.k)
        plan = partial(wrapper.plan, *batch, causal=True, q_data_type=self.q.dtype)
        return _planned(plan, wrapper.run, self.q, self.k, self.v)


class Extend(_Jit, attention.Extend):
    """BatchPrefillWithPagedKVCacheWrapper, whose cache already holds the new tokens."""

    title = "paged prefill"

    def load(self):
        return from_source.flashinfer().BatchPrefillWithPagedKVCacheWrapper

    def bind(self, kernel):
        wrapper, pages = kernel(self.workspace(), "NHD"), self.paged(_PAGE)
        batch = pages.starts, pages.indices, pages.last, *_layout(self.q, self.k), _PAGE
        plan = partial(wrapper.plan, self.q_starts, *batch, causal=True, q_data_type=self.q.dtype)
        return _planned(plan, wrapper.run, self.q, (pages.k, pages.v))


class DecodeFp8(_Jit, attention.Decode):
    """BatchDecodeWithPagedKVCacheWrapper on tensor cores, with bf16 queries and an FP8 cache."""

    title = "paged decode with FP8 KV"
    kv_dtype = FP8

    def load(self):
        return from_source.flashinfer().BatchDecodeWithPagedKVCacheWrapper

    def bind(self, kernel):
        wrapper, pages = kernel(self.workspace(), "NHD", use_tensor_cores=True), self.paged(_PAGE)
        batch = pages.starts, pages.indices, pages.last, *_layout(self.q, self.k), _PAGE
        plan = partial(wrapper.plan, *batch, q_data_type=self.q.dtype, kv_data_type=self.k.dtype)
        return _planned(plan, wrapper.run, self.q, (pages.k, pages.v))


class LatentDecode(_Jit, attention.LatentDecode):
    """BatchMLAPagedAttentionWrapper, on the latent and rotary parts of one cache."""

    title = "MLA decode"

    def load(self):
        return from_source.flashinfer().BatchMLAPagedAttentionWrapper

    def bind(self, kernel):
        wrapper, pages = kernel(self.workspace()), self.paged(_PAGE)
        widths = self.rank, self.q.shape[-1] - self.rank
        plan = partial(
            wrapper.plan,
            *(self.q_starts, pages.starts, pages.indices, self.int32(self.lengths)),
            *(self.q.shape[1], *widths, _PAGE),
            causal=False,
            sm_scale=self.scale,
            q_data_type=self.q.dtype,
            kv_data_type=self.k.dtype,
        )
        q, kv = self.q.split(widths, -1), pages.k.squeeze(2).split(widths, -1)
        return _planned(plan, wrapper.run, *q, *kv)
