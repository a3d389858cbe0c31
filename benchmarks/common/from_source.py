"""Importing flashinfer so that it compiles its own kernels."""

import sys

from kernreg import import_first


def flashinfer():
    """A host's packages of compiled kernels would serve every commit with the same ones."""
    sys.modules["flashinfer_jit_cache"] = sys.modules["flashinfer_cubin"] = None
    return import_first("flashinfer")
