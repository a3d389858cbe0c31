"""Random inputs with the same bits under every torch, which its own generators do not promise."""

import math
import os

import torch

# SplitMix64's three multipliers, as signed numbers, each with the shift that follows it.
_ROUNDS = ((-0x61C8864680B583EB, 30), (-0x40A7B892E31B1A47, 27), (-0x6B2FB644ECCEEE15, 31))
# The standard deviation of a sum of four uniform 16-bit integers.
_DEVIATION = 2**16 / math.sqrt(3)
# This many values are made at once. Each takes about 30 bytes meanwhile.
_PIECE = 1 << 24


class Inputs:
    """One stream of values. Make a new one in each `setup`."""

    def __init__(self, device):
        self._device, self._drawn = device, 0

    def normal(self, *shape, dtype="bfloat16", scale=1.0):
        """Return nearly normal values. Each is a sum of four uniform ones, within 3.5 `scale`."""
        values = torch.empty(math.prod(shape), dtype=getattr(torch, dtype), device=self._device)
        if len(values) > _PIECE and os.environ.get("KERNREG_COMPILE_ONLY"):
            # No kernel will read these values, and a CPU takes minutes to draw a model's weights.
            self._drawn += len(values)
            return values.view(shape)
        for piece in values.split(_PIECE):
            start, self._drawn = self._drawn, self._drawn + len(piece)
            words = torch.arange(start + 1, self._drawn + 1, device=self._device)
            for multiplier, shift in _ROUNDS:
                words *= multiplier
                words ^= (words >> shift) & ((1 << 64 - shift) - 1)
            sums = words.view(torch.int16).view(-1, 4).sum(-1, dtype=torch.int32)
            piece.copy_(sums.float() * (scale / _DEVIATION))
        return values.view(shape)
