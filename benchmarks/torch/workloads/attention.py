"""scaled_dot_product_attention in bf16: a decode step, and a causal prefill."""

from contextlib import nullcontext

import torch

from common import gpus
from common.inputs import Inputs
from kernreg import Cases, Skip

from .base import _Torch, array, softmax, tensor


class _Sdpa(_Torch):
    operation = "scaled dot-product attention"
    param_names = ("batch", "queries", "context", "heads", "head_dim")
    params = Cases([(8, 1, 2048, 32, 128), (1, 2048, 2048, 32, 128)])
    backend = ""

    @classmethod
    def unsupported(cls, gpu):
        return gpus.below(gpu, (8, 0), " for bf16") if gpu.capability else None

    def setup(self, batch, queries, context, heads, head_dim):
        inputs = Inputs(self.device)
        self.q = inputs.normal(batch, heads, queries, head_dim)
        self.k, self.v = (inputs.normal(batch, heads, context, head_dim) for _ in "kv")
        self.causal = queries == context

    def time_call(self, *shape):
        attention, functional = torch.nn.attention, torch.nn.functional
        backend = self.backend and getattr(attention.SDPBackend, self.backend)
        try:
            with attention.sdpa_kernel(backend) if self.backend else nullcontext():
                return functional.scaled_dot_product_attention(
                    self.q, self.k, self.v, is_causal=self.causal
                )
        except RuntimeError as error:
            if "No available kernel" in str(error):
                raise Skip("this backend declines the shape") from None
            raise

    def reference(self, batch, queries, context, heads, head_dim):
        import numpy as np

        hidden = np.triu(np.full((queries, context), -np.inf, "float32"), 1) if self.causal else 0
        q, k, v = (array(x.flatten(0, 1)) for x in (self.q, self.k, self.v))
        scale = head_dim**-0.5
        rows = [softmax(q[h] @ k[h].T * scale + hidden) @ v[h] for h in range(batch * heads)]
        return tensor(np.stack(rows)).view(self.q.shape)


class Default(_Sdpa):
    """scaled_dot_product_attention, by the backend that torch chooses."""

    title = "SDPA"
    first_calls = 1  # cuDNN builds its kernels on first use


class Flash(_Sdpa):
    """scaled_dot_product_attention, by torch's copy of FlashAttention."""

    title = "flash SDPA"
    backend = "FLASH_ATTENTION"
    baseline = "attention.Default"


class Efficient(_Sdpa):
    """scaled_dot_product_attention, by the memory-efficient kernels."""

    title = "memory-efficient SDPA"
    backend = "EFFICIENT_ATTENTION"
    baseline = "attention.Default"


class Cudnn(_Sdpa):
    """scaled_dot_product_attention, by cuDNN."""

    title = "cuDNN SDPA"
    backend = "CUDNN_ATTENTION"
    baseline = "attention.Default"


class Math(_Sdpa):
    """scaled_dot_product_attention, by plain matmuls and a softmax."""

    title = "math SDPA"
    backend = "MATH"
