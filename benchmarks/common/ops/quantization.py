"""Dynamic quantisation of activations to eight bits. The output is `codes, scales`."""

import torch

from .base import DENSE, FP8, MLA, TOKENS, Operation

LARGEST = {FP8: 448, "int8": 127}


def scaled(codes, scales):
    """Dequantise to float32. Each scale serves one of the equal blocks that tile the matrix."""
    for axis in (-2, -1):
        if (count := scales.shape[axis]) > 1:
            scales = scales.repeat_interleave(codes.shape[axis] // count, axis)
    return codes.float() * scales


class _Quantize(Operation):
    param_names = ("tokens", "hidden")
    presets = DENSE
    group = None
    quantized = True

    @classmethod
    def shapes_for(cls, model):
        return [(n, model.hidden) for n in TOKENS if model.hidden % (cls.group or 1) == 0]

    def make(self, tokens, hidden):
        """The last row is empty, as padding is."""
        sizes = self.around(1, tokens, 1)
        sizes[1:][-1:] = 0
        self.x = self.normal(tokens, hidden).mul_(sizes)

    def interpret(self, output):
        codes, scales = output
        scales = scales.reshape(len(codes), -1)
        return scaled(codes, scales), scales

    def reference(self, tokens, hidden):
        groups = self.x.float().view(tokens, -1, self.group or hidden)
        scales = groups.abs().amax(-1, keepdim=True).clamp(min=1e-10) / LARGEST[self.codes]
        codes = (groups / scales).round() if self.codes == "int8" else groups / scales
        return self.interpret((codes.flatten(1).to(getattr(torch, self.codes)), scales))

    def facts(self, *shape):
        return {"bytes": self.x.nbytes + self.x.numel()}


# These tolerances allow a kernel that multiplies by a reciprocal to round ties differently.
class PerTokenInt8(_Quantize):
    operation = "per-token int8 quantisation"
    codes, tolerance = "int8", (0.005, 1e-3)


class PerTokenFp8(_Quantize):
    operation = "per-token FP8 quantisation"
    codes, tolerance = FP8, (0.02, 1e-3)
    capability = (8, 9)


class PerGroupFp8(PerTokenFp8):
    operation = "per-group FP8 quantisation"
    presets = MLA
    group = 128
