"""AWQ dequantisation by vllm's CUDA op and by its Triton kernel."""

from common import awq, gpus
from kernreg import import_first


class _Cuda:
    @classmethod
    def unsupported(cls, gpu):
        return gpus.below(gpu, (7, 5))

    def load(self):
        op = import_first("vllm._custom_ops").awq_dequantize
        return lambda qweight, scales, qzeros: op(qweight, scales, qzeros, 0, 0, 0)


class _Triton:
    def load(self):
        module = import_first("vllm.model_executor.layers.quantization.awq_triton")
        return module.awq_dequantize_triton


class Cuda(_Cuda, awq.OneGroup):
    """vllm._custom_ops.awq_dequantize, with one group. Not the default on Hopper."""

    title = "CUDA AWQ"
    baseline = "sgl-kernel:awq.Cuda"


class CudaGrouped(_Cuda, awq.Grouped):
    """vllm._custom_ops.awq_dequantize, with groups of 128 rows. Not the default on Hopper."""

    title = "grouped CUDA AWQ"
    baseline = "sgl-kernel:awq.CudaGrouped"


class Triton(_Triton, awq.OneGroup):
    """awq_dequantize_triton (VLLM_USE_TRITON_AWQ=1), with one group. Not the default on Hopper."""

    title = "Triton AWQ"
    baseline = "awq.Cuda"


class TritonGrouped(_Triton, awq.Grouped):
    """awq_dequantize_triton, with groups of 128 rows. Not the default on Hopper."""

    title = "grouped Triton AWQ"
    baseline = "awq.CudaGrouped"
