"""The linear attention of hybrid models. Each request has a state, which a call carries on."""

import torch

from kernreg import Cases

from .base import HYBRID, Operation, size_of
from .layers import rms_normed


class _DeltaRule(Operation):
    """The output is that of each token, and each request's last state.

    Inputs are [request, token, head, …], and a state is [request, head, value, key].
    """

    param_names = ("batch", "tokens", "k_heads", "v_heads", "k_dim", "v_dim")
    presets = HYBRID
    tolerance = 0.02  # a chunk's products are rounded to bf16 in turn

    @classmethod
    def shapes_for(cls, model):
        return [(*load, *model.delta_net[:4]) for load in cls.loads]

    def make(self, batch, tokens, k_heads, v_heads, k_dim, v_dim):
        self.q, self.k = (self.normal(batch, tokens, k_heads, k_dim) for _ in "qk")
        self.v = self.normal(batch, tokens, v_heads, v_dim)
        # The decay is slow enough for a state to outlast a chunk of 64 tokens.
        self.log_decay = -self.around(0.01, batch, tokens, v_heads)
        self.beta = self.normal(batch, tokens, v_heads).sigmoid()
        self.state = self.normal(batch, v_heads, v_dim, k_dim, dtype="float32", scale=0.1)
        self.starts = self.bounds([tokens] * batch)

    def unit(self, x):
        """Normalise queries or keys, since not every kernel does that itself."""
        return rms_normed(x) * x.shape[-1] ** -0.5

    def reference(self, batch, tokens, k_heads, v_heads, k_dim, v_dim):
        q, k = (self.unit(x).repeat_interleave(v_heads // k_heads, 2) for x in (self.q, self.k))
        state, outputs = self.state, []
        for at in range(tokens):
            state = state * self.log_decay[:, at, :, None, None].exp()
            miss = self.v[:, at, ..., None] - state @ k[:, at, ..., None]
            state = state + self.beta[:, at, :, None, None] * miss * k[:, at, :, None]
            outputs.append(state @ q[:, at, ..., None])
        return torch.stack(outputs, 1)[..., 0] * k_dim**-0.5, state

    def facts(self, batch, tokens, k_heads, v_heads, k_dim, v_dim):
        moved = size_of(self.q, self.k) + 2 * size_of(self.v, self.state)
        return {"bytes": moved, "flops": 6 * batch * tokens * v_heads * k_dim * v_dim}


class ChunkedDeltaRule(_DeltaRule):
    operation = "gated delta net prefill"
    params = Cases([(3, 1001, 16, 32, 128, 128)])
    loads = ((1, 512), (1, 4096))


class DeltaRuleStep(_DeltaRule):
    operation = "gated delta net step"
    loads = ((1, 1), (64, 1))


class CausalConv1d(Operation):
    """A depthwise convolution and a SiLU. The output is each token's, and the last inputs.

    `x` is [request, token, channel], and `state` has the tokens before those.
    """

    operation = "causal conv1d"
    param_names = ("batch", "tokens", "channels", "width")
    presets = HYBRID
    in_place = True

    @classmethod
    def shapes_for(cls, model):
        net = model.delta_net
        channels = 2 * net.k_heads * net.k_dim + net.v_heads * net.v_dim
        return [(*load, channels, net.conv_width) for load in ((16, 2), (1, 4096))]

    def make(self, batch, tokens, channels, width):
        self.x, self.state = (self.normal(batch, count, channels) for count in (tokens, width - 1))
        self.weight = self.normal(channels, width, scale=width**-0.5)
        self.starts = self.bounds([tokens] * batch)

    def reference(self, batch, tokens, channels, width):
        seen = torch.cat([self.state, self.x], 1).float()
        total = (seen.unfold(1, width, 1) * self.weight).sum(-1)
        return total * total.sigmoid(), seen[:, tokens:]

    def facts(self, *shape):
        return {"bytes": 2 * size_of(self.x, self.state)}
