"""Compiling one torch op from a library's own CUDA source, for the build scripts."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import torch
from torch.utils import cpp_extension


def loader(namespace, name):
    """Return the source of a module that loads the op from the `op.so` beside it."""
    return (
        "import os, torch\n"
        "torch.ops.load_library(os.path.join(os.path.dirname(__file__), 'op.so'))\n"
        f"{name} = torch.ops.{namespace}.{name}\n"
    )


def compile_op(binding, package, includes, options=()):
    """Write `op.so` into the package, and exit with nvcc's status."""
    nvcc = shutil.which(f"{cpp_extension.CUDA_HOME}/bin/nvcc")
    if not nvcc:
        sys.exit("error: there is no nvcc. Set CUDA_HOME, or take a release with --build wheel")
    capability = os.environ["TORCH_CUDA_ARCH_LIST"].replace(".", "")
    # A slim CUDA toolkit lacks cuBLAS's headers, which torch's own requirements bring.
    headers = [
        *cpp_extension.include_paths(),
        *Path(torch.__file__).parents[1].glob("nvidia/*/include"),
    ]
    command = [
        *(nvcc, binding, "-o", package / "op.so", f"-arch=sm_{capability}", *options),
        *("-O3", "-std=c++20", "--expt-relaxed-constexpr", "-shared", "-Xcompiler=-fPIC"),
        *(f"-I{folder}" for folder in includes),
        *(f"-isystem={folder}" for folder in headers),
        *(f"-L{folder}" for folder in cpp_extension.library_paths()),
        *("-ltorch", "-ltorch_cpu", "-ltorch_cuda", "-lc10", "-lc10_cuda"),
    ]
    sys.exit(subprocess.call(command))
