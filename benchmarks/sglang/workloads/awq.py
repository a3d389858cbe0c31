"""AWQ dequantisation by sglang's JIT kernel, which took over from sgl-kernel's."""

from common import awq, gpus

from . import find


class _Jit:
    @classmethod
    def unsupported(cls, gpu):
        return gpus.below(gpu, (7, 5))

    def load(self):
        packages = ("sglang.kernels.ops.quantization", "sglang.jit_kernel")
        return find.kernels(*(f"{name}.awq_dequantize" for name in packages)).awq_dequantize


class Jit(_Jit, awq.OneGroup):
    """AWQ dequantisation, compiled on first use, with one group. Not the default on Hopper."""

    title = "JIT AWQ"
    baseline = "sgl-kernel:awq.Cuda"
    first_calls = 1


class JitGrouped(_Jit, awq.Grouped):
    """AWQ dequantisation, compiled on first use, in groups of 128. Not the default on Hopper."""

    title = "grouped JIT AWQ"
    baseline = "sgl-kernel:awq.CudaGrouped"
