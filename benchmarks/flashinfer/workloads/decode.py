"""One decode step of a batch of sequences, over a paged KV cache."""

from functools import cached_property

import torch

from .base import _Flashinfer

_LOADS = [[1, 4096], [16, 1024], [64, 4096], [256, 256]]
_PAGE = 16


class Paged(_Flashinfer):
    """BatchDecodeWithPagedKVCacheWrapper on tensor cores, with its default backend."""

    title = "paged decode"
    param_names = ("batch_context", "heads", "kv_heads", "head_dim", "page")
    params = (_LOADS, [32], [8], [128], [_PAGE])

    @classmethod
    def shapes_for(cls, model):
        return [(load, *model.attention, _PAGE) for load in _LOADS]

    def setup(self, batch_context, heads, kv_heads, head_dim, page):
        batch, context = batch_context
        pages = -(-context // page)
        self.q = self.normal(batch, heads, head_dim)
        self.cache = self.normal(batch * pages, 2, page, kv_heads, head_dim)
        self.table = torch.randperm(batch * pages, dtype=torch.int32, device=self.device)
        self.plan = (
            torch.arange(batch + 1, dtype=torch.int32, device=self.device) * pages,
            self.table,
            self.table.new_full([batch], context - (pages - 1) * page),
            *(heads, kv_heads, head_dim, page),
        )
        self.wrapper = self.load().BatchDecodeWithPagedKVCacheWrapper(
            self.workspace(), "NHD", use_tensor_cores=True
        )

    @cached_property
    def run(self):
        """Planning is what compiles, so it belongs to the first call."""
        self.wrapper.plan(*self.plan, q_data_type=self.q.dtype, kv_data_type=self.cache.dtype)
        return self.wrapper.run

    def time_call(self, *shape):
        return self.run(self.q, self.cache)

    def reference(self, batch_context, heads, kv_heads, head_dim, page):
        batch, context = batch_context
        pages = self.cache[self.table.view(batch, -1)]
        k, v = (each.flatten(1, 2)[:, :context].float() for each in pages.unbind(2))
        q = self.q.float().view(batch, kv_heads, -1, head_dim)
        weights = (torch.einsum("bhgd,bthd->bhgt", q, k) * head_dim**-0.5).softmax(-1)
        return torch.einsum("bhgt,bthd->bhgd", weights, v).flatten(1, 2)

    def facts(self, *shape):
        return {"bytes": self.cache.nbytes + 2 * self.q.nbytes}
