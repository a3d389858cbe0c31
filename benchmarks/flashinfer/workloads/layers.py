"""The small kernels of a transformer layer, other than its norms."""

from common import from_source
from common.ops import layers

from .base import _Jit


class SiluAndMul(_Jit, layers.SiluAndMul):
    """flashinfer.silu_and_mul, the gate of an MLP."""

    title = "silu_and_mul"
    version = "2"

    def load(self):
        return from_source.flashinfer().silu_and_mul

    def bind(self, kernel):
        return lambda: kernel(self.x)


class Rope(_Jit, layers.Rotary):
    """flashinfer.apply_rope_pos_ids_inplace, on queries and keys."""

    title = "rope"
    version = "2"

    def load(self):
        return from_source.flashinfer().apply_rope_pos_ids_inplace

    def bind(self, kernel):
        positions = self.positions.int()

        def call():
            kernel(self.q, self.k, positions, interleave=False, rope_theta=self.theta)
            return self.q, self.k

        return call
