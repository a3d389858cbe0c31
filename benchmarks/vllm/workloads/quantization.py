"""Dynamic FP8 quantisation of activations, by vllm's CUDA ops."""

from common.ops import quantization

from .kernels import custom_ops, fp8_utils


class PerTokenFp8(quantization.PerTokenFp8):
    """vllm._custom_ops.scaled_fp8_quant, with a scale for each token. Not the default on Hopper."""

    title = "per-token FP8 quantisation"

    def load(self):
        return custom_ops().scaled_fp8_quant

    def bind(self, kernel):
        return lambda: kernel(self.x, use_per_token_if_dynamic=True)


class PerGroupFp8(quantization.PerGroupFp8):
    """per_token_group_quant_fp8, with the column-major scales that CUTLASS takes."""

    title = "per-group FP8 quantisation"

    def load(self):
        return fp8_utils().per_token_group_quant_fp8

    def bind(self, kernel):
        return lambda: kernel(self.x, self.group, column_major_scales=True, use_ue8m0=False)
