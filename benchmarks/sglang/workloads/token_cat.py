"""FLUX.2 token concatenation with quantisation: sglang's fused kernels, and what they replace."""

import contextlib
import sys
from functools import cache
from types import SimpleNamespace

import torch

from common import gpus, token_cat
from kernreg import Skip, WrongOutput

from . import find

_LARGEST_FP8 = 448


@cache
def _fused(precision):
    name = f"try_flux2_token_cat_{precision}"
    with contextlib.suppress(Skip), _configs_may_clash():
        ops = find.kernels("sglang.kernels.ops.diffusion")
        if name in getattr(ops, "__all__", ()):
            return getattr(ops, name)
    raise Skip(f"this release has no {name}")


@contextlib.contextmanager
def _configs_may_clash():
    """0.5.19's import registers a model that later versions of transformers have themselves."""
    from transformers.models.auto.configuration_auto import CONFIG_MAPPING as configs

    register = configs.register
    configs.register = lambda name, config, **_: register(name, config, exist_ok=True)
    try:
        yield
    finally:
        del configs.register


@cache
def _fused_fp8_on_any_gpu():
    """sglang uses the fused kernel only from capability 10 on, though it needs only FP8.

    So its module alone is given a torch that reports such a GPU. The speed-up on an older GPU is
    not one that sglang's users get.
    """
    fused = _fused("fp8")
    cuda = SimpleNamespace(**vars(torch.cuda) | {"get_device_capability": lambda _=None: (10, 0)})
    sys.modules[fused.__module__].torch = SimpleNamespace(**vars(torch) | {"cuda": cuda})
    return fused


def _static_quant_fp8():
    _fused("fp8")  # earlier releases' cast needs sgl-kernel, and is compared with nothing
    return find.kernels("sglang.kernels.ops.quantization.fp8_kernel").static_quant_fp8


class _Fused:
    """A fused kernel, whose output must be bit-equal to that of `unfused`."""

    def time_call(self, tokens):
        output = self.kernel(self.attention, self.mlp, self.scale)
        if output is None:
            raise Skip("the fused kernel declines these inputs")
        return output

    def interpret(self, output):
        ours, theirs = (_as_bytes(side) for side in (output, self.unfused()))
        self.differing = int((ours != theirs).sum()) if len(ours) == len(theirs) else len(ours)
        if self.differing:
            raise WrongOutput(f"{self.differing} bytes are not bit-equal to the baseline's")
        return super().interpret(output)

    def facts(self, tokens):
        return super().facts(tokens) | {"differing_bytes": self.differing}


def _as_bytes(output):
    parts = output if isinstance(output, tuple) else [output]
    return torch.cat([part.flatten().view(torch.uint8) for part in parts])


class Nvfp4Baseline(token_cat.Nvfp4):
    """Concatenate, then fp4_quantize. It needs Blackwell, and has never run on it."""

    title = "unfused NVFP4 concatenation"
    first_calls = 0  # flashinfer's own history has it


class Nvfp4Fused(_Fused, token_cat.Nvfp4):
    """Concatenate and quantise at once (from 0.5.19). It needs Blackwell, and has never run."""

    title = "fused NVFP4 concatenation"
    baseline = "token_cat.Nvfp4Baseline"

    @classmethod
    def unsupported(cls, gpu):
        return gpus.other_than(gpu, [(10, 3)])

    def load(self):
        return _fused("nvfp4")

    def unfused(self):
        return super().load()(self.joined(), self.scale)


class _Fp8(token_cat.TokenCat):
    operation = "token concatenation to FP8"
    output_bits = 8
    # The kernels multiply by an approximate reciprocal, so any tie may round the other way.
    tolerance = 0.025

    @classmethod
    def unsupported(cls, gpu):
        return gpus.below(gpu, (8, 9))

    def interpret(self, output):
        return output.flatten(0, -2).float()

    def reference(self, tokens):
        scaled = self.joined().float() / self.scale
        return scaled.clamp(-_LARGEST_FP8, _LARGEST_FP8).to(torch.float8_e4m3fn).float()


class Fp8Baseline(_Fp8):
    """Concatenate, then cast to FP8 by static_quant_fp8, as sglang does when not fused."""

    title = "unfused FP8 concatenation"

    def load(self):
        return _static_quant_fp8()

    def time_call(self, tokens):
        return self.kernel(self.joined(), self.scale)[0]


class Fp8Fused(_Fused, _Fp8):
    """Concatenate and cast in one Triton kernel (from 0.5.19). Not the default on Hopper."""

    title = "fused FP8 concatenation"
    baseline = "token_cat.Fp8Baseline"

    def load(self):
        return _fused_fp8_on_any_gpu()

    def unfused(self):
        return _static_quant_fp8()(self.joined(), self.scale)[0]
