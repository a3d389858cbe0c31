"""Writing new keys and values to a paged cache."""

import torch

from common.ops import attention

from .kernels import custom_ops


class _Write(attention.CacheWrite):
    def bind(self, kernel):
        scale = torch.ones((), device=self.device)

        def call():
            kernel(self.k, self.v, *self.caches, self.slots, "auto", scale, scale)
            return self.caches

        return call


class Write(_Write):
    """vllm._custom_ops.reshape_and_cache_flash, which the default attention backend calls."""

    title = "KV-cache write"

    def load(self):
        return custom_ops().reshape_and_cache_flash
