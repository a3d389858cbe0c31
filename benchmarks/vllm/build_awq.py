"""Builds vllm's AWQ op alone: python build_awq.py SOURCE TARGET

TARGET gets a package `vllm` with the release's own CUDA and Triton kernels, unmodified, under the
names that its wheel has for them.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import torch
from torch.utils import cpp_extension

TRITON_KERNEL = "vllm/model_executor/layers/quantization/awq_triton.py"
GLUE = {
    "__init__.py": "",
    "triton_utils.py": "import triton\nimport triton.language as tl\n",
    "_custom_ops.py": (
        "import os, torch\n"
        "torch.ops.load_library(os.path.join(os.path.dirname(__file__), 'awq.so'))\n"
        "awq_dequantize = torch.ops._C.awq_dequantize\n"
    ),
}
# The oldest torch whose stable ABI has all that the op uses: 2.11.
STABLE_ABI = ["-DUSE_CUDA", "-DTORCH_TARGET_VERSION=0x020B000000000000ULL"]


def main(source, target):
    (target / TRITON_KERNEL).parent.mkdir(parents=True)
    shutil.copyfile(source / TRITON_KERNEL, target / TRITON_KERNEL)
    for name, text in GLUE.items():
        (target / "vllm" / name).write_text(text)
    compile_op(source / "csrc", target / "vllm" / "awq.so")


def compile_op(csrc, library):
    nvcc = shutil.which(f"{cpp_extension.CUDA_HOME}/bin/nvcc")
    if not nvcc:
        sys.exit("error: there is no nvcc. Set CUDA_HOME, or use --build wheel")
    (kernels,) = csrc.rglob("awq/gemm_kernels.cu")  # it has moved twice
    capability = os.environ["TORCH_CUDA_ARCH_LIST"].replace(".", "")
    # A slim CUDA toolkit lacks cuBLAS's headers, which torch's own requirements bring.
    headers = [
        *cpp_extension.include_paths(),
        *Path(torch.__file__).parents[1].glob("nvidia/*/include"),
    ]
    command = [
        *(nvcc, Path(__file__).with_name("binding.cu"), "-o", library, f"-arch=sm_{capability}"),
        *("-O3", "-std=c++20", "--expt-relaxed-constexpr", "-shared", "-Xcompiler=-fPIC"),
        *(STABLE_ABI if "torch::stable" in kernels.read_text() else []),
        *(f"-I{folder}" for folder in (kernels.parent, csrc)),
        *(f"-isystem={folder}" for folder in headers),
        *(f"-L{folder}" for folder in cpp_extension.library_paths()),
        *("-ltorch", "-ltorch_cpu", "-ltorch_cuda", "-lc10", "-lc10_cuda"),
    ]
    sys.exit(subprocess.call(command))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
