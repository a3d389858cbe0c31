"""FlashAttention 3, as sglang's default backend on Hopper calls it."""

import importlib.util
from functools import partial

from common import gpus, stack
from common.ops import attention
from kernreg import Skip

from . import find

# The server's pages hold one token each.
_PAGE = 1


def _kernels():
    """Import the kernels from sglang-kernel, or from sgl-fa3 in sglang 1.0.1 and later."""
    if any(name.startswith("sgl-fa3") for name in stack.requirements("sglang")):
        if not importlib.util.find_spec("sgl_fa3"):
            raise Skip("this release needs sgl-fa3: name one with --with")
        return find.kernels("sgl_fa3")
    find.kernels("sgl_kernel")
    if not importlib.util.find_spec("sgl_kernel.flash_ops"):
        raise Skip("this sglang-kernel lacks flash_ops, which a bundle has only for --gpu sm90")
    return find.kernels("sgl_kernel.flash_attn")


class _Flash:
    @classmethod
    def unsupported(cls, gpu):
        return gpus.other_than(gpu, [(9, 0)])

    def load(self):
        _kernels()
        modules = ("sglang.kernels.ops.attention", "sglang.jit_kernel")
        wrappers = (f"{package}.flash_attention" for package in modules)
        return find.kernels(*wrappers, "sgl_kernel.flash_attn").flash_attn_with_kvcache

    def bind(self, kernel):
        pages = self.paged(_PAGE)
        return self.bound(kernel, self.q, pages.k, pages.v, page_table=pages.table)

    def bound(self, kernel, q, *caches, **options):
        if q.shape[-1] > 256:
            raise Skip("FlashAttention 3 takes heads of up to 256")
        return partial(
            kernel,
            *(q, *caches),
            cache_seqlens=self.int32(self.lengths),
            cu_seqlens_q=self.q_starts,
            max_seqlen_q=max(self.queries),
            softmax_scale=self.scale,
            causal=True,
            num_splits=0,
            **options,
        )


class Decode(_Flash, attention.Decode):
    """flash_attn_with_kvcache, with one new token for each request."""

    title = "FlashAttention 3 decode"

    def bind(self, kernel):
        call = super().bind(kernel)
        batch, heads, head_dim = self.q.shape
        # From 0.5.11 the server makes one schedule for all the layers, so that is not timed.
        schedule = _kernels().get_scheduler_metadata(
            batch_size=batch,
            max_seqlen_q=1,
            max_seqlen_k=max(self.lengths),
            num_heads=heads,
            num_heads_k=self.k.shape[1],
            headdim=head_dim,
            cache_seqlens=call.keywords["cache_seqlens"],
            qkv_dtype=self.k.dtype,
            cu_seqlens_q=self.q_starts,
            page_size=_PAGE,
            causal=True,
        )
        return partial(call, scheduler_metadata=schedule)


class Prefill(_Flash, attention.Prefill):
    """flash_attn_with_kvcache, with whole prompts, whose keys it reads from the cache."""

    title = "FlashAttention 3 prefill"


class Extend(_Flash, attention.Extend):
    """flash_attn_with_kvcache, with new tokens after a cached prefix."""

    title = "FlashAttention 3 prefill after a prefix"


class LatentDecode(_Flash, attention.LatentDecode):
    """flash_attn_with_kvcache over an MLA cache."""

    title = "FlashAttention 3 MLA decode"

    def bind(self, kernel):
        pages, sizes = self.paged(_PAGE), [self.rank, self.q.shape[-1] - self.rank]
        (q_latent, q_rope), (latent, k_rope) = self.q.split(sizes, -1), pages.k.split(sizes, -1)
        return self.bound(kernel, q_rope, k_rope, latent, qv=q_latent, page_table=pages.table)
