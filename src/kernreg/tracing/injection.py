"""Build tracer.c, and set the environment variables that load it into a program."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from kernreg.errors import KernregError
from kernreg.system import cleanup
from kernreg.text import clipped

# CUPTI lies in one of these subfolders of a CUDA toolkit, or of a folder of Python packages.
_CUPTI = ("extras/CUPTI/lib64", "lib64", "lib", "nvidia/*/lib")


def build_tracer(folder: Path) -> Path:
    """Compile the tracer into this folder, which takes a fraction of a second."""
    library, source = folder / "tracer.so", Path(__file__).with_name("tracer.c")
    if not (compiler := shutil.which(os.environ.get("CC") or "cc") or shutil.which("gcc")):
        raise KernregError("Tracing a program needs a C compiler. Install gcc, or set CC.")
    if {" ", ":"} & {*str(folder)}:  # Both separate the entries of LD_PRELOAD.
        raise KernregError(
            f"No library can be preloaded from {folder}. Set TMPDIR to a plain path."
        )
    options = ("-shared", "-fPIC", "-O2", "-o", library, source, "-ldl", "-lpthread")
    status, output = cleanup.run([compiler, *options])
    if status:
        raise KernregError(f"{compiler} cannot build the tracer: {clipped(output)} Set CC to gcc.")
    return library


def tracing(
    env: Mapping[str, str], tracer: Path, trace: Path, places: Iterable[Path]
) -> dict[str, str]:
    """Return an environment in which a program is traced into `trace`, by a CUPTI in `places`."""
    patterns = [f"{folder}/libcupti.so.[0-9][0-9]" for folder in _CUPTI]
    copies = (file for place in places for pattern in patterns for file in place.glob(pattern))
    return {
        **env,
        "CUDA_INJECTION64_PATH": str(tracer),
        "LD_PRELOAD": f"{env.get('LD_PRELOAD', '')} {tracer}".strip(),
        "KERNREG_CUPTI": "\n".join([*map(str, copies), "libcupti.so"]),
        "KERNREG_TRACE": str(trace),
    }
