"""Builds sgl-kernel's AWQ op alone: python build_awq.py SOURCE TARGET"""

import sys
from pathlib import Path

from common import single_op


def main(source, target):
    package, kernels = target / "sgl_kernel", source / "csrc/gemm/awq_kernel.cu"
    package.mkdir()
    if not kernels.exists():
        (package / "__init__.py").touch()  # the workloads skip
        return
    (package / "__init__.py").write_text(single_op.loader("sgl_kernel", "awq_dequantize"))
    binding = Path(__file__).with_name("binding.cu")
    single_op.compile_op(binding, package, [kernels.parent, source / "include"], ["-DNDEBUG"])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
