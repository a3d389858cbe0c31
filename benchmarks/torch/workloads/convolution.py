"""Convolutions of width 3 in bf16, as in the decoders of image and video models."""

import itertools

import torch

from common.inputs import Inputs
from kernreg import Cases

from .base import _Torch, array, tensor


class _Convolution(_Torch):
    param_names = ("channels", "extent")

    def setup(self, channels, extent):
        inputs, window = Inputs(self.device), [3] * len(extent)
        self.x = inputs.normal(1, channels, *extent)
        scale = (channels * 3 ** len(extent)) ** -0.5
        self.weight = inputs.normal(channels, channels, *window, scale=scale)

    def reference(self, channels, extent):
        import numpy as np

        padded = np.pad(array(self.x[0]), [(0, 0), *[(1, 1)] * len(extent)])
        weight, total = array(self.weight), 0
        for tap in itertools.product(range(3), repeat=len(extent)):
            shifted = (slice(start, start + size) for start, size in zip(tap, extent, strict=True))
            total += np.tensordot(weight[..., *tap], padded[:, *shifted], 1)
        return tensor(total)[None]


class Conv2d(_Convolution):
    """torch.nn.functional.conv2d."""

    title = "conv2d"
    params = Cases([(512, (64, 64)), (128, (256, 256))])

    def time_call(self, *shape):
        return torch.nn.functional.conv2d(self.x, self.weight, padding=1)


class Conv3d(_Convolution):
    """torch.nn.functional.conv3d."""

    title = "conv3d"
    params = Cases([(384, (4, 32, 32)), (96, (4, 128, 128))])

    def time_call(self, *shape):
        return torch.nn.functional.conv3d(self.x, self.weight, padding=1)
