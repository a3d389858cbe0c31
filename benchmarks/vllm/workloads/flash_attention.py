"""FlashAttention 3, as vllm's default backend on Hopper calls it, on shuffled pages of 16."""

from functools import partial

import torch

from common import gpus, stack
from common.ops import attention
from kernreg import Skip

from .kernels import module

# The backend allows this many splits in a step that is small enough for a CUDA graph.
GRAPH_TOKENS, GRAPH_SPLITS = 512, 32


class _Flash:
    @classmethod
    def unsupported(cls, gpu):
        return gpus.other_than(gpu, [(9, 0)])

    def load(self):
        stable_abi = module("version").__version_tuple__ >= (0, 28)
        if not stable_abi and (reason := stack.other_torch("vllm")):
            raise Skip(reason)
        flash = module("vllm_flash_attn.flash_attn_interface")
        if not flash.FA3_AVAILABLE:
            raise ImportError(flash.FA3_UNAVAILABLE_REASON)
        return flash

    def bind(self, flash):
        pages, lengths = self.paged(), self.int32(self.lengths)
        (tokens, heads, head_dim), kv_heads = self.q.shape, self.k.shape[1]
        if head_dim > 256:
            raise Skip("FlashAttention 3 takes heads of up to 256")
        options = {
            "cu_seqlens_q": self.q_starts,
            "max_seqlen_q": max(self.queries),
            "max_seqlen_k": max(self.lengths),
            "causal": True,
            "num_splits": GRAPH_SPLITS if tokens <= GRAPH_TOKENS else 0,
        }
        # The engine makes one schedule for all the layers of a step, so that is not timed.
        schedule = flash.get_scheduler_metadata(
            batch_size=len(lengths),
            num_heads_q=heads,
            num_heads_kv=kv_heads,
            headdim=head_dim,
            cache_seqlens=lengths,
            qkv_dtype=self.k.dtype,
            page_size=pages.k.shape[1],
            **options,
        )
        ones = torch.ones((), device=self.device).expand(len(lengths), kv_heads)
        return partial(
            flash.flash_attn_varlen_func,
            *(self.q, pages.k, pages.v),
            out=self.out,
            seqused_k=lengths,
            block_table=pages.table,
            softmax_scale=self.scale,
            scheduler_metadata=schedule,
            fa_version=3,
            **dict.fromkeys(("q_descale", "k_descale", "v_descale"), ones),
            **options,
        )


class Decode(_Flash, attention.Decode):
    """flash_attn_varlen_func, with one new token for each request."""

    title = "FlashAttention 3 decode"


class Prefill(_Flash, attention.Prefill):
    """flash_attn_varlen_func, with whole prompts, whose keys it reads from the cache."""

    title = "FlashAttention 3 prefill"


class Extend(_Flash, attention.Extend):
    """flash_attn_varlen_func, with new tokens after a cached prefix."""

    title = "FlashAttention 3 prefill after a prefix"
