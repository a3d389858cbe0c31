"""Compiles the workloads' kernels where there is no GPU, and adds them to copies of the wheels.

    python precompile.py 9.0a compiled wheels/*.whl --only layers sampling

It needs the GPU host's CUDA toolkit, and a Python with torch and the `requires` of library.toml.
The copies have a build tag, so pip prefers them where PIP_FIND_LINKS names OUTPUT. A module that
they lack is still compiled on first use, as is every CuTe DSL kernel.

Most of a module is variants, one to a file, that no default shape launches. --lean leaves those
out. A call that needs one then ends its process with an undefined symbol.
"""

import argparse
import multiprocessing
import os
import re
import shutil
import sys
import tempfile
import zipfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import MagicMock, patch

from packaging.specifiers import SpecifierSet

# Where flashinfer looks for a module before it compiles one.
AHEAD_OF_TIME = "flashinfer/data/aot"
# The files that hold one variant: of attention for a mask, of a delta net, or of top-k.
VARIANT = re.compile(r"_kernel_mask_\d|gdn_prefill_kernel_|^cub_topk$")
DECODE, EXTEND, PREFILL = "paged.*mask_0", "paged.*mask_1", "ragged.*mask_1"


def main(architecture, output, wheels, only, lean):
    output.mkdir(parents=True, exist_ok=True)
    cores = len(os.sched_getaffinity(0))
    os.environ.setdefault("MAX_JOBS", str(max(1, cores // len(wheels))))
    # A process can import only one release.
    with ProcessPoolExecutor(
        cores, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for written in pool.map(partial(precompile, architecture, output, only, lean), wheels):
            print(written, flush=True)


def precompile(architecture, output, only, lean, wheel):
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
        compile_modules(architecture.startswith("9.0"), only, lean)

        copy = Path(shutil.copyfile(wheel, scratch / "copy"))
        with zipfile.ZipFile(copy, "a", zipfile.ZIP_DEFLATED) as archive:
            for module in (scratch / "jit").rglob("*.so"):
                archive.write(module, f"{AHEAD_OF_TIME}/{module.stem}/{module.name}")
        return copy.replace(target)


def compile_modules(hopper, only, lean):
    import tvm_ffi

    tvm_ffi.load_module = MagicMock()  # loading would need the driver
    import flashinfer

    modules = Modules(flashinfer, hopper, lean)
    for name in only:
        getattr(modules, name)()


@dataclass
class Modules:
    """Each method compiles for one file of workloads. `layers` also serves the norms."""

    flashinfer: object
    hopper: bool
    lean: bool

    def decode(self):
        self.batch_prefill("fa3" if self.decodes_by_fa3 else "fa2", 128)
        self.batch_prefill("fa3" if self.decodes_by_fa3 else "fa2", 256)

    def attention(self):
        import torch

        backend = "fa3" if self.hopper else "fa2"
        for head_dim in (128, 256):
            self.batch_prefill(backend, head_dim)
            if not self.decodes_by_fa3:  # fa3 does not compile for an FP8 cache.
                self.batch_prefill("fa2", head_dim, "float8_e4m3fn")
        if self.among("<0.6.0"):
            self.flashinfer.page.get_page_module()  # fa3 has the page table converted
        if self.among(">=0.7.0"):
            self.batch_prefill("fa2", 128)
        dtypes = torch.bfloat16, torch.bfloat16, torch.bfloat16, torch.int32
        self.flashinfer.jit.gen_batch_mla_module(backend, *dtypes, 512, 64, False).build_and_load()

    def layers(self):
        if self.among("<0.6.7"):
            self.flashinfer.norm.get_norm_module()
        self.flashinfer.activation.get_act_and_mul_module("silu")
        self.flashinfer.rope.get_rope_module()

    def sampling(self):
        self.flashinfer.sampling.get_sampling_module()
        if self.among(">=0.6.14"):
            with self.keeping([]):  # sampling is deterministic, and CUB's top-k is not
                self.flashinfer.topk.get_topk_module()

    def delta_net(self):
        if self.hopper and self.among(">=0.6.0,<0.6.14"):
            # Grouped values, beta, a decay and a first state, but no checkpoints.
            with self.keeping(["bf16_g1b1a1i1(c0)?$"]):
                self.flashinfer.gdn_prefill.get_gdn_prefill_module()

    def batch_prefill(self, backend, head_dim, kv_dtype="bfloat16"):
        """Decode on tensor cores uses this module too."""
        import torch

        launched = [DECODE] * ((backend == "fa3") == self.decodes_by_fa3)
        if kv_dtype == "bfloat16" and (backend == "fa3") == self.hopper:
            launched += [PREFILL, EXTEND] if head_dim == 128 else [PREFILL]
        elif (kv_dtype, head_dim) == ("bfloat16", 128) and self.among(">=0.7.0"):
            launched += [EXTEND]  # of a few tokens after a long prefix
        with self.keeping(launched):
            self.flashinfer.prefill.get_batch_prefill_module(
                backend,
                *(torch.bfloat16, getattr(torch, kv_dtype), torch.bfloat16),  # q, kv, output
                torch.int32,  # the indices
                *(head_dim, head_dim),
                *(0, False, False, False),  # no position encoding, window, soft cap or fp16 sums
            )

    def keeping(self, variants):
        """Compile only these variants. A function is bound lazily, so the others may be absent."""
        if not self.lean:
            return nullcontext()
        core = self.flashinfer.jit.core
        generate = core.generate_ninja_build_for_op

        def kept(name):
            return not VARIANT.search(name) or any(re.search(variant, name) for variant in variants)

        def leaner(*, sources, **rest):
            return generate(sources=[path for path in sources if kept(path.stem)], **rest)

        return patch.object(core, "generate_ninja_build_for_op", leaner)

    @property
    def decodes_by_fa3(self):
        return self.hopper and self.among(">=0.6.0,<0.6.4")

    def among(self, releases):
        return self.flashinfer.__version__ in SpecifierSet(releases)


GROUPS = ("decode", "attention", "layers", "sampling", "delta_net")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("architecture")
    parser.add_argument("output", type=Path)
    parser.add_argument("wheels", type=Path, nargs="+")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--lean", action="store_true")
    main(**vars(parser.parse_args()))
