"""A gated delta net, by the kernels of the server's default backend. Each updates its states."""

import torch

from common.ops import delta_net
from kernreg import Skip, import_first

from . import find


class Chunked(delta_net.ChunkedDeltaRule):
    """chunk_gated_delta_rule, with the norms of its queries and keys."""

    title = "chunked delta rule"
    portable = in_place = True
    compile_ahead = False  # one of its kernels is autotuned

    def load(self):
        return find.fla("chunk").chunk_gated_delta_rule

    def bind(self, kernel):
        inputs = [x.flatten(0, 1)[None] for x in (self.q, self.k, self.v, self.log_decay)]
        inputs.append(self.beta.flatten(0, 1)[None].float())
        options = {
            "initial_state": self.state,
            "initial_state_indices": self.int32(range(len(self.state))),
            "cu_seqlens": self.starts,
            "use_qk_l2norm_in_kernel": True,
        }
        return lambda: (kernel(*inputs, **options)[0], self.state)

    def interpret(self, output):
        out, state = output
        return out.reshape(self.v.shape), state


class Step(delta_net.DeltaRuleStep):
    """fused_recurrent_gated_delta_rule_packed_decode, which also computes the gates."""

    title = "delta rule step"
    portable = in_place = True

    def load(self):
        return find.fla("fused_recurrent").fused_recurrent_gated_delta_rule_packed_decode

    def bind(self, kernel):
        batch, tokens, heads, _ = self.v.shape
        if tokens > 1:
            raise Skip("the kernel takes one token of each request")
        qkv = torch.cat([x.flatten(1) for x in (self.q, self.k, self.v)], 1)
        # log_decay = -exp(A_log) * softplus(a + dt_bias), and beta = sigmoid(b).
        a = self.log_decay[:, 0].neg().expm1().log().to(qkv.dtype)
        b = self.beta[:, 0].logit()
        a_log, dt_bias = self.state.new_zeros(heads), qkv.new_zeros(heads)
        arguments = (
            *(qkv, a, b, a_log, dt_bias, self.k.shape[-1] ** -0.5),
            *(self.state, torch.empty_like(self.v), self.int32(range(batch))),
        )
        return lambda: kernel(*arguments, use_qk_l2norm_in_kernel=True)


class CausalConv1d(delta_net.CausalConv1d):
    """causal_conv1d_fn, which takes its Triton kernel where a token's channels lie together."""

    title = "causal conv1d"
    portable = True

    def load(self):
        return import_first("sglang.srt.layers.attention.mamba.causal_conv1d").causal_conv1d_fn

    def bind(self, kernel):
        batch, tokens, _ = self.x.shape
        x, states = self.x.flatten(0, 1).T, self.state.mT.contiguous()
        options = {
            "conv_states": states,
            "has_initial_state": torch.ones(batch, dtype=torch.bool, device=self.device),
            "cache_indices": self.int32(range(batch)),
            "query_start_loc": self.starts,
            "seq_lens_cpu": [tokens] * batch,
        }
        return lambda: (kernel(x, self.weight, activation="silu", **options), states)

    def interpret(self, output):
        out, states = output
        return out.T.reshape(self.x.shape), states.mT
