"""AWQ dequantisation by sgl-kernel's compiled op."""

from common import awq, gpus

from . import kernels


class _Cuda:
    @classmethod
    def unsupported(cls, gpu):
        return gpus.below(gpu, (8, 0))

    def load(self):
        return kernels.op("awq_dequantize", "; it lives on in sglang, as awq.Jit")


class Cuda(_Cuda, awq.OneGroup):
    """sgl_kernel.awq_dequantize (to 0.4.6), with one group for the whole matrix."""

    title = "CUDA AWQ"
    baseline = "vllm:awq.Cuda"


class CudaGrouped(_Cuda, awq.Grouped):
    """sgl_kernel.awq_dequantize (to 0.4.6), with groups of 128 rows."""

    title = "grouped CUDA AWQ"
    baseline = "vllm:awq.CudaGrouped"
