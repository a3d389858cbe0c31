"""The Triton MoE runner, whole: it picks its tuning file, sorts the tokens and sums the experts."""

from functools import cache

from common.ops import gemm, moe

from . import find


@cache
def _set_server_args():
    """The runner reads the server's options. With this model path, no model is looked for."""
    module = find.server("server_args")
    # If this option stayed on, it would change the gated norm's tiling for the rest of the process.
    options = find.accepted(module.ServerArgs, disable_piecewise_cuda_graph=True)
    module.set_global_server_args_for_scheduler(module.ServerArgs(model_path="dummy", **options))


class _Experts:
    in_place = True

    def load(self):
        find.hide_unusable_deep_gemm()
        _set_server_args()
        return find.moe("fused_moe")

    def bind(self, runner, **options):
        experts = len(self.w1)  # all local, or it would filter out those of other GPUs
        config = runner.MoeRunnerConfig(num_experts=experts, num_local_experts=experts)
        routing = (self.shares, self.chosen, None)
        return lambda: runner.fused_experts(self.x, self.w1, self.w2, routing, config, **options)


class Bf16(_Experts, moe.FusedMoe):
    """fused_experts, with bf16 weights."""

    title = "bf16 MoE"


class BlockFp8(_Experts, moe.BlockFp8Moe):
    """fused_experts, with FP8 weights in blocks."""

    title = "block FP8 MoE"

    def bind(self, runner):
        scales = {"w1_scale": self.w1_scales, "w2_scale": self.w2_scales}
        return super().bind(runner, use_fp8_w8a8=True, block_shape=[gemm.BLOCK] * 2, **scales)
