"""vllm's fused MoE: two Triton GEMMs, with CUDA ops to sort, activate, quantise and sum."""

from common.ops import gemm, moe

from .kernels import module


class _Experts:
    def load(self):
        return module("model_executor.layers.fused_moe.fused_moe").fused_experts

    def quant_config(self):
        return None

    def bind(self, kernel):
        inputs, config = (self.x, self.w1, self.w2, self.shares, self.chosen), self.quant_config()
        return lambda: kernel(*inputs, quant_config=config)


class Bf16(_Experts, moe.FusedMoe):
    """fused_experts, which picks its own tuning file. Not the default on Hopper from 0.35 on."""

    title = "fused MoE"


class BlockFp8(_Experts, moe.BlockFp8Moe):
    """fused_experts on block FP8 weights."""

    title = "block FP8 fused MoE"

    def quant_config(self):
        make = module("model_executor.layers.fused_moe.config").fp8_w8a8_moe_quant_config
        return make(self.w1_scales, self.w2_scales, block_shape=[gemm.BLOCK] * 2)
