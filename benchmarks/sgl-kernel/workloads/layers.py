"""The activation of a gated MLP."""

from common.ops import layers

from . import kernels


class SiluAndMul(layers.SiluAndMul):
    """sgl_kernel.silu_and_mul."""

    title = "SiLU and multiply"

    def load(self):
        return kernels.op("silu_and_mul")

    def bind(self, kernel):
        return lambda: kernel(self.x)
