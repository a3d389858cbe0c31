"""Finding sglang's kernels, which move between releases."""

from kernreg import import_first

# They moved to the first of these in 0.5.16.
_ATTENTION = ("sglang.kernels.ops.attention", "sglang.srt.layers.attention.triton_ops")


def attention(module):
    return import_first(*(f"{package}.{module}" for package in _ATTENTION))
