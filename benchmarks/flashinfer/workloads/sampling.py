"""Sampling with one cut-off for the whole batch, and the default generator."""

from common import from_source
from common.ops.sampling import Sampling

from .base import _Jit

_TOP_K, _TOP_P = 50, 0.9


class TopK(_Jit, Sampling):
    """flashinfer.top_k_sampling_from_probs."""

    title = operation = "top-k sampling"
    top_k = _TOP_K

    def load(self):
        return from_source.flashinfer().top_k_sampling_from_probs

    def bind(self, kernel):
        return lambda: kernel(self.probabilities, self.top_k)


class TopP(_Jit, Sampling):
    """flashinfer.top_p_sampling_from_probs."""

    title = operation = "top-p sampling"
    top_p = _TOP_P

    def load(self):
        return from_source.flashinfer().top_p_sampling_from_probs

    def bind(self, kernel):
        return lambda: kernel(self.probabilities, self.top_p)


class TopKTopP(_Jit, Sampling):
    """flashinfer.top_k_top_p_sampling_from_probs."""

    title = operation = "top-k and top-p sampling"
    top_k, top_p = _TOP_K, _TOP_P

    def load(self):
        return from_source.flashinfer().top_k_top_p_sampling_from_probs

    def bind(self, kernel):
        return lambda: kernel(self.probabilities, self.top_k, self.top_p)


class TopKTopPFromLogits(_Jit, Sampling):
    """flashinfer.top_k_top_p_sampling_from_logits."""

    title = operation = "top-k and top-p sampling from logits"
    top_k, top_p = _TOP_K, _TOP_P

    def load(self):
        return from_source.flashinfer().top_k_top_p_sampling_from_logits

    def bind(self, kernel):
        return lambda: kernel(self.logits, self.top_k, self.top_p)


class FromLogits(_Jit, Sampling):
    """flashinfer.sampling_from_logits, which has no cut-off."""

    title = operation = "sampling from logits"

    def load(self):
        return from_source.flashinfer().sampling_from_logits

    def bind(self, kernel):
        return lambda: kernel(self.logits)
