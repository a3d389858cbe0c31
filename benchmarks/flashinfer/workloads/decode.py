"""One decode step of a batch of requests, over a paged KV cache."""

from functools import partial

from common import from_source
from common.ops import attention

from .base import PAGE, _Jit, layout, planned


class Paged(_Jit, attention.Decode):
    """BatchDecodeWithPagedKVCacheWrapper on tensor cores, with its default backend."""

    title = "paged decode"
    version = "2"

    def load(self):
        return from_source.flashinfer().BatchDecodeWithPagedKVCacheWrapper

    def bind(self, kernel):
        wrapper, pages = kernel(self.workspace(), "NHD", use_tensor_cores=True), self.paged(PAGE)
        batch = pages.starts, pages.indices, pages.last, *layout(self.q, self.k), PAGE
        plan = partial(wrapper.plan, *batch, q_data_type=self.q.dtype, kv_data_type=self.k.dtype)
        return planned(plan, wrapper.run, self.q, (pages.k, pages.v))
