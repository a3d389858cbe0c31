"""Importing flashinfer so that it compiles its own kernels."""

import sys

from kernreg import import_first


def flashinfer():
    """Hide the host's packages of compiled kernels, which would be the same for every commit."""
    sys.modules["flashinfer_jit_cache"] = sys.modules["flashinfer_cubin"] = None
    return import_first("flashinfer")
