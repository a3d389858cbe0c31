"""The environment variables of workers, and the conditions that are stored with each result."""

import fnmatch
import os
import re
from collections.abc import Mapping
from pathlib import Path

from kernreg.config.library import Library
from kernreg.environment.host import nvcc_version
from kernreg.environment.machine import Machine
from kernreg.environment.recipes import recipe_key
from kernreg.environment.sources import omitted_by_bundle
from kernreg.model.measurement import FLUSH_MIB, Build, Conditions, Run
from kernreg.privacy import is_secret, scrub
from kernreg.system.files import code_digest, digest
from kernreg.text import clipped, inert, printable

# These are all the caches of compiled code that torch, triton, tvm-ffi and the driver keep. No two
# versions share them, because a cache's key may miss what has changed.
_JIT_CACHES = {
    "CUDA_CACHE_PATH": "{jit}/cuda",
    "PYTORCH_KERNEL_CACHE_PATH": "{jit}",
    "TORCH_EXTENSIONS_DIR": "{jit}/extensions",
    "TORCHINDUCTOR_CACHE_DIR": "{jit}/inductor",
    "TRITON_CACHE_DIR": "{jit}/triton",
    "TVM_FFI_CACHE_DIR": "{jit}/tvm-ffi",
}
# Workers send no telemetry, and download no model unless a library's settings allow it.
_PRIVATE = {"DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}
# These variables change speed. No other is recorded, unless a library lists it.
_RECORDED = (
    "CUBLAS_WORKSPACE_CONFIG",
    "CUDA_DEVICE_MAX_CONNECTIONS",
    "CUDA_LAUNCH_BLOCKING",
    "CUDA_MODULE_LOADING",
    FLUSH_MIB,
    "MKL_NUM_THREADS",
    "NVIDIA_TF32_OVERRIDE",
    "OMP_NUM_THREADS",
    "PYTORCH_*ALLOC_CONF",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "TORCH_CUDA_ARCH_LIST",
    "TRITON_DEBUG",
    "TRITON_INTERPRET",
)
# torch appends these sentences to every CUDA or HIP error, whatever its cause.
_STOCK_ADVICE = re.compile(
    r"\s(Search for `\w+' in \S+ for more information\."
    r"|\w+ kernel errors might be asynchronously reported [\w ,]+\."
    r"|For debugging consider passing \w+=\d\.?"
    r"|Compile with `TORCH_USE_\w+_DSA` to enable device-side assertions\."
    r"|Device-side assertions? (were explicitly omitted|tracking was not enabled) [\w ;]+\.)"
)
_LONGEST_REASON, _LONGEST_LOG = 600, 24_000


def worker_env(env: Mapping[str, str], jit: Path) -> dict[str, str]:
    return with_caches({**_PRIVATE, **env}, jit)


def with_caches(env: Mapping[str, str], jit: Path) -> dict[str, str]:
    """Add the variables that keep all compiled code in `jit`, and expand `{jit}` in each value."""
    jit.mkdir(parents=True, exist_ok=True)
    variables = {**_JIT_CACHES, **env}
    return {name: value.replace("{jit}", str(jit)) for name, value in variables.items()}


def cache_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that place compiled code in `{jit}`, with those of `env`."""
    return {name: value for name, value in {**_JIT_CACHES, **env}.items() if "{jit}" in value}


def conditions(
    library: Library,
    machine: Machine,
    run: Run,
    versions: Mapping[str, str],
    env: Mapping[str, str],
    build_log: str,
) -> Conditions:
    env, patterns = {**os.environ, **env}, (*_RECORDED, *library.record_env)
    recorded = {name for pattern in patterns for name in fnmatch.filter(env, pattern)}
    tools = {"recipe": recipe_key(library)}
    if machine.gpu:
        tools |= {"driver": machine.gpu.driver, "nvcc": nvcc_version(), "card": machine.card_id}
    versions = {name: versions[name] for name in versions if name not in library.distributions}
    omitted = omitted_by_bundle() if library.build is Build.WHEEL else []
    return Conditions(
        build=f"wheel without {', '.join(omitted)}" if omitted else library.build,
        versions={**versions, **{name: version for name, version in tools.items() if version}},
        env={name: printable(env[name]) for name in sorted(recorded) if not is_secret(name)},
        cpu=machine.cpu,
        build_log=clipped(inert("\n".join(build_log.splitlines())), _LONGEST_LOG),
        workloads=code_of(library),
        run=run,
    )


def code_of(library: Library) -> str:
    """Return a digest of the library's workloads, its own scripts and its baseline."""
    borrowed = (lender.library.suite for lender in library.lenders)
    code = code_digest(library.suite, library.common, *borrowed)
    scripts = [file.read_bytes() for file in library.script_files]
    return digest(code, scripts, library.baseline) if scripts or library.baseline else code


def portable(reason: str) -> str:
    """Return the reason as it is stored: one line of bounded length, with nothing private."""
    words = _STOCK_ADVICE.sub("", inert(scrub(reason))).split()
    return clipped(" ".join(words), _LONGEST_REASON)
