"""Finding sglang's kernels, which move between releases."""

import inspect
import sys

from common import stack
from kernreg import Skip, import_first

# Most kernels moved from the server's layers to the first of these in 0.5.16.
_OPS, _LAYERS = "sglang.kernels.ops", "sglang.srt.layers"


def attention(module):
    return _first(module, f"{_OPS}.attention", f"{_LAYERS}.attention.triton_ops")


def fla(module):
    return _first(module, f"{_OPS}.attention.fla", f"{_LAYERS}.attention.fla")


def quantization(module):
    return _first(module, f"{_OPS}.quantization", f"{_LAYERS}.quantization")


def gemm(module):
    """Import a module of GEMMs. Until 0.5.21 they lie among those of quantisation."""
    return _first(module, f"{_OPS}.gemm", f"{_OPS}.quantization", f"{_LAYERS}.quantization")


def moe(module):
    return _first(
        module, f"{_LAYERS}.moe.moe_runner.triton_utils", f"{_LAYERS}.moe.fused_moe_triton"
    )


def accepted(function, **options):
    """Return only the options that this release's function accepts."""
    names = inspect.signature(function).parameters
    return {name: value for name, value in options.items() if name in names}


def server(module):
    return _imported(f"sglang.srt.{module}")


def deep_gemm_obstacle():
    return stack.no_nvcc() or stack.other_torch("sglang")


def _first(module, *packages):
    return kernels(*(f"{package}.{module}" for package in packages))


def hide_unusable_deep_gemm():
    """Hide a DeepGEMM that cannot load, since sglang imports it for other kernels too.

    An engine's workloads must never call this.
    """
    if deep_gemm_obstacle():
        sys.modules.setdefault("deep_gemm", None)


def kernels(*modules):
    hide_unusable_deep_gemm()
    return _imported(*modules)


def _imported(*modules):
    try:
        return import_first(*modules)
    except ImportError as error:
        if "[sgl_kernel]" not in str(error):  # as its loader starts its messages
            raise
        raise Skip("it needs a sglang-kernel for this torch: name one with --with") from error
