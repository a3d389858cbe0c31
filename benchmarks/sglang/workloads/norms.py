"""The norms before and after a gated delta net."""

from common.ops import layers

from . import find


class L2(layers.L2Norm):
    """l2norm_fwd, of each head of the queries or keys."""

    title = "L2 norm"
    portable = True

    def load(self):
        return find.fla("l2norm").l2norm_fwd

    def bind(self, kernel):
        return lambda: kernel(self.x, layers.EPS)


class GatedRms(layers.GatedRmsNorm):
    """rms_norm_gated, of each head of the output."""

    title = "gated RMS norm"
    portable = True

    def load(self):
        return find.fla("layernorm_gated").rms_norm_gated

    def bind(self, kernel):
        return lambda: kernel(
            x=self.x, weight=self.weight, bias=None, z=self.gate, eps=layers.EPS, is_rms_norm=True
        )
