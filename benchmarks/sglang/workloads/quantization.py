"""Dynamic quantisation of activations, before a GEMM in eight bits."""

from common.ops import quantization

from . import find


class PerTokenInt8(quantization.PerTokenInt8):
    """per_token_quant_int8, in Triton."""

    title = "per-token int8 quantisation"

    def load(self):
        return find.quantization("int8_kernel").per_token_quant_int8

    def bind(self, kernel):
        return lambda: kernel(self.x)


class PerTokenFp8(quantization.PerTokenFp8):
    """scaled_fp8_quant, which calls sgl-kernel's op until 0.5.17, and then a JIT kernel."""

    title = "per-token FP8 quantisation"

    def load(self):
        return find.quantization("fp8_kernel").scaled_fp8_quant

    def bind(self, kernel):
        return lambda: kernel(self.x, use_per_token_if_dynamic=True)


class PerGroupFp8(quantization.PerGroupFp8):
    """sglang_per_token_group_quant_fp8, in CUDA, with scales in row-major order."""

    title = "per-group FP8 quantisation"

    def load(self):
        return find.quantization("fp8_kernel").sglang_per_token_group_quant_fp8

    def bind(self, kernel):
        return lambda: kernel(self.x, self.group)
