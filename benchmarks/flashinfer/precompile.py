"""Compiles the workloads' kernels where there is no GPU, and adds them to copies of the wheels.

    python precompile.py ARCHITECTURE OUTPUT WHEEL...      such as: 9.0a compiled wheels/*.whl

It needs the GPU host's version of nvcc, and a Python with torch and the `requires` of library.toml.
The copies have a build tag, so pip prefers them where PIP_FIND_LINKS names OUTPUT. A module that
they lack is still compiled on first use.
"""

import multiprocessing
import os
import shutil
import sys
import tempfile
import zipfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import MagicMock

# Where flashinfer looks for a module before it compiles one.
AHEAD_OF_TIME = "flashinfer/data/aot"


def main(architecture, output, wheels):
    output.mkdir(parents=True, exist_ok=True)
    cores = len(os.sched_getaffinity(0))
    os.environ.setdefault("MAX_JOBS", str(max(1, cores // len(wheels))))
    # A process can import only one release.
    with ProcessPoolExecutor(
        cores, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for written in pool.map(partial(precompile, architecture, output), wheels):
            print(written, flush=True)


def precompile(architecture, output, wheel):
    target = output / wheel.name.replace("-py3-", "-1-py3-")
    if target.exists():
        return target
    with tempfile.TemporaryDirectory(dir=output) as name:
        scratch = Path(name).resolve()
        shutil.unpack_archive(wheel, scratch / "site", "zip")
        sys.path.insert(0, str(scratch / "site"))
        os.environ |= {
            "FLASHINFER_CUDA_ARCH_LIST": architecture,
            "FLASHINFER_WORKSPACE_BASE": str(scratch / "jit"),
            "FLASHINFER_JIT_DEBUG": "0",
            "FLASHINFER_JIT_VERBOSE": "0",
        }
        compile_modules(hopper=architecture.startswith("9.0"))

        copy = Path(shutil.copyfile(wheel, scratch / "copy"))
        with zipfile.ZipFile(copy, "a", zipfile.ZIP_DEFLATED) as archive:
            for module in (scratch / "jit").rglob("*.so"):
                archive.write(module, f"{AHEAD_OF_TIME}/{module.stem}/{module.name}")
        return copy.replace(target)


def compile_modules(hopper):
    """Those of the default shapes."""
    import torch
    import tvm_ffi
    from packaging.specifiers import SpecifierSet

    tvm_ffi.load_module = MagicMock()  # loading would need the driver
    import flashinfer

    fa3 = hopper and flashinfer.__version__ in SpecifierSet(">=0.6.0,<0.6.4")
    flashinfer.prefill.get_batch_prefill_module(
        "fa3" if fa3 else "fa2",
        *(torch.bfloat16, torch.bfloat16, torch.bfloat16, torch.int32),  # q, kv, output, indices
        *(128, 128),  # the head dimensions
        *(0, False, False, False),  # no position encoding, window, soft cap or fp16 reduction
    )
    flashinfer.norm.get_norm_module()
    flashinfer.activation.get_act_and_mul_module("silu")
    flashinfer.rope.get_rope_module()


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]), list(map(Path, sys.argv[3:])))
