"""The kernels of vllm's Triton attention backend, on shuffled pages of 16 tokens."""

from functools import partial

import torch

from common.ops import attention

from .kernels import module
from .kv_cache import _Write

# As in the backend, a decode with fewer programs than the first number is split into as many
# segments as the second.
MIN_PROGRAMS, SEGMENTS = 128, 16


class _Unified:
    portable = True

    def load(self):
        return module("v1.attention.ops.triton_unified_attention").unified_attention

    def bind(self, kernel):
        pages, (_, heads, head_dim) = self.paged(), self.q.shape
        threshold = MIN_PROGRAMS // self.k.shape[1]
        scratch = partial(self.q.new_empty, dtype=torch.float32)
        segments = threshold, heads, SEGMENTS
        options = {
            "cu_seqlens_q": self.q_starts,
            "max_seqlen_q": max(self.queries),
            "seqused_k": self.int32(self.lengths),
            "max_seqlen_k": max(self.lengths),
            "softmax_scale": self.scale,
            "causal": True,
            "window_size": (-1, -1),
            "block_table": pages.table,
            "softcap": 0,
            **dict.fromkeys(("q_descale", "k_descale", "v_descale")),
            "seq_threshold_3D": threshold,
            "num_par_softmax_segments": SEGMENTS,
            "softmax_segm_output": scratch(*segments, 1 << (head_dim - 1).bit_length()),
            "softmax_segm_max": scratch(segments),
            "softmax_segm_expsum": scratch(segments),
        }

        def call():
            kernel(self.q, pages.k, pages.v, self.out, **options)
            return self.out

        return call


class Decode(_Unified, attention.Decode):
    """unified_attention, with one new token for each request. Not the default on Hopper."""

    title = "unified decode attention"


class Extend(_Unified, attention.Extend):
    """unified_attention, with new tokens after a cached prefix. Not the default on Hopper."""

    title = "unified extend attention"


class CacheWrite(_Write):
    """triton_reshape_and_cache_flash. Not the default on Hopper."""

    title = "Triton KV-cache write"
    baseline = "kv_cache.Write"
    portable = True

    def load(self):
        writes = module("v1.attention.ops.triton_reshape_and_cache_flash")
        return writes.triton_reshape_and_cache_flash
