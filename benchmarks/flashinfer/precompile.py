"""Compiles the workloads' kernels where there is no GPU, and adds them to copies of the wheels.

    python precompile.py 9.0a compiled wheels/*.whl --only layers sampling

It needs the GPU host's version of nvcc, and a Python with torch and the `requires` of library.toml.
The copies have a build tag, so pip prefers them where PIP_FIND_LINKS names OUTPUT. A module that
they lack is still compiled on first use, as is every CuTe DSL kernel.
"""

import argparse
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

from packaging.specifiers import SpecifierSet

# Where flashinfer looks for a module before it compiles one.
AHEAD_OF_TIME = "flashinfer/data/aot"


def main(architecture, output, wheels, only):
    output.mkdir(parents=True, exist_ok=True)
    cores = len(os.sched_getaffinity(0))
    os.environ.setdefault("MAX_JOBS", str(max(1, cores // len(wheels))))
    # A process can import only one release.
    with ProcessPoolExecutor(
        cores, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for written in pool.map(partial(precompile, architecture, output, only), wheels):
            print(written, flush=True)


def precompile(architecture, output, only, wheel):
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
            "FLASHINFER_USE_CUDA_NORM": "1",  # or 0.6.7 to 0.6.10 have no get_norm_module
        }
        compile_modules(architecture.startswith("9.0"), only)

        copy = Path(shutil.copyfile(wheel, scratch / "copy"))
        with zipfile.ZipFile(copy, "a", zipfile.ZIP_DEFLATED) as archive:
            for module in (scratch / "jit").rglob("*.so"):
                archive.write(module, f"{AHEAD_OF_TIME}/{module.stem}/{module.name}")
        return copy.replace(target)


def compile_modules(hopper, only):
    import tvm_ffi

    tvm_ffi.load_module = MagicMock()  # loading would need the driver
    import flashinfer

    for name in only:
        COMPILERS[name](flashinfer, hopper)


def decode(flashinfer, hopper):
    batch_prefill(flashinfer, "fa3" if hopper and among(flashinfer, ">=0.6.0,<0.6.4") else "fa2")


def attention(flashinfer, hopper):
    import torch

    backend = "fa3" if hopper else "fa2"
    for head_dim in (128, 256):
        batch_prefill(flashinfer, backend, head_dim)
        # These give an FP8 cache to fa3, which does not compile for bf16 queries.
        if not (hopper and among(flashinfer, ">=0.6.0,<0.6.4")):
            batch_prefill(flashinfer, "fa2", head_dim, kv_dtype="float8_e4m3fn")
    if among(flashinfer, "<0.6.0"):
        flashinfer.page.get_page_module()  # fa3 has the page table converted
    if among(flashinfer, ">=0.7.0"):
        batch_prefill(flashinfer, "fa2")  # for a few tokens after a long prefix
    dtypes = torch.bfloat16, torch.bfloat16, torch.bfloat16, torch.int32
    flashinfer.jit.gen_batch_mla_module(backend, *dtypes, 512, 64, False).build_and_load()


def layers(flashinfer, hopper):
    flashinfer.norm.get_norm_module()
    flashinfer.activation.get_act_and_mul_module("silu")
    flashinfer.rope.get_rope_module()


def sampling(flashinfer, hopper):
    flashinfer.sampling.get_sampling_module()
    if among(flashinfer, ">=0.6.14"):
        flashinfer.topk.get_topk_module()


def delta_net(flashinfer, hopper):
    if hopper and among(flashinfer, ">=0.6.0,<0.6.14"):
        flashinfer.gdn_prefill.get_gdn_prefill_module()


def batch_prefill(flashinfer, backend, head_dim=128, kv_dtype="bfloat16"):
    """Decode on tensor cores uses this module too."""
    import torch

    flashinfer.prefill.get_batch_prefill_module(
        backend,
        *(torch.bfloat16, getattr(torch, kv_dtype), torch.bfloat16),  # q, kv and the output
        torch.int32,  # the indices
        *(head_dim, head_dim),
        *(0, False, False, False),  # no position encoding, window, soft cap or fp16 reduction
    )


def among(flashinfer, releases):
    return flashinfer.__version__ in SpecifierSet(releases)


# For each file of workloads, the modules of its default shapes. Those of layers serve norms too.
COMPILERS = {each.__name__: each for each in (decode, attention, layers, sampling, delta_net)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("architecture")
    parser.add_argument("output", type=Path)
    parser.add_argument("wheels", type=Path, nargs="+")
    parser.add_argument("--only", nargs="+", choices=COMPILERS, default=list(COMPILERS))
    main(**vars(parser.parse_args()))
