"""Builds vllm's AWQ op alone: python build_awq.py SOURCE TARGET

TARGET gets a package `vllm` with the source's own CUDA and Triton kernels, unmodified, under the
names that a wheel has for them.
"""

import shutil
import sys
from pathlib import Path

from common import single_op

TRITON_KERNEL = "vllm/model_executor/layers/quantization/awq_triton.py"
GLUE = {
    "__init__.py": "",
    "triton_utils.py": "import triton\nimport triton.language as tl\n",
    "_custom_ops.py": single_op.loader("_C", "awq_dequantize"),
}
# The oldest torch whose stable ABI has all that the op uses: 2.11.
STABLE_ABI = ["-DUSE_CUDA", "-DTORCH_TARGET_VERSION=0x020B000000000000ULL"]


def main(source, target):
    (target / TRITON_KERNEL).parent.mkdir(parents=True)
    shutil.copyfile(source / TRITON_KERNEL, target / TRITON_KERNEL)
    for name, text in GLUE.items():
        (target / "vllm" / name).write_text(text)
    (kernels,) = source.glob("csrc/**/awq/gemm_kernels.cu")  # it has moved twice
    single_op.compile_op(
        Path(__file__).with_name("binding.cu"),
        target / "vllm",
        includes=[kernels.parent, source / "csrc"],
        options=STABLE_ABI if "torch::stable" in kernels.read_text() else [],
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
