"""Finding the Python that already has torch, and the host's CUDA compiler."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kernreg.errors import KernregError
from kernreg.model.measurement import TRITONS
from kernreg.system import cleanup

# This is the first torch that reports the size of the L2 cache, and all that a trace needs.
OLDEST_TORCH = (2, 5)
# Each release of these is built against one torch.
TORCH_EXTENSIONS = ("torchvision", "torchaudio")
# No library's requirements replace these. Only a stack does.
TORCH_STACK = ("torch", *TORCH_EXTENSIONS, "triton")

_INSPECT = """
import importlib.metadata, importlib.util, json, os, re, sys
spec = importlib.util.find_spec("torch")
paths = [path for path in sys.path if os.path.isdir(path)]
torch = ""
if spec and spec.origin:
    folder = os.path.dirname(spec.origin)
    paths.append(os.path.dirname(folder))  # an editable torch is not on sys.path
    if os.path.exists(file := os.path.join(folder, "version.py")):
        torch = open(file).read()
packages = {}
for found in importlib.metadata.distributions():
    packages.setdefault(str(found.name).lower().replace("_", "-"), found.version)
compiled = bool(spec and spec.cached and os.path.exists(spec.cached))
print(json.dumps(["%d.%d" % sys.version_info[:2], paths, packages, compiled, torch]))
"""
_TRY_THE_GPU = "import torch; torch.ones(1, device='cuda').add(1).item()"
# These errors are permanent. Any other, such as that of a busy or full card, may go away.
_LASTING = re.compile(
    r"no kernel image|invalid device function|driver.* too old|insufficient|No (CUDA|HIP) GPUs"
)


@dataclass(frozen=True)
class Host:
    """An interpreter whose packages the environments see, and never change."""

    executable: str
    python: str
    paths: tuple[str, ...]
    packages: Mapping[str, str]
    has_bytecode: bool
    """pip compiles what it installs; uv and many container images do not."""
    torch: str
    """`torch.__version__`, which unlike the package's version names the CUDA of the build."""
    cuda: str = ""
    hip: str = ""
    """The versions of CUDA and HIP that its torch is built for, if any."""

    @classmethod
    def inspect(cls, executable: str | Path) -> "Host | None":
        """Return None unless this is a working Python 3.11 or later, the first with `-P`."""
        command = [str(executable), "-P", "-c", _INSPECT]
        try:
            output = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout
            python, paths, packages, compiled, torch = json.loads(output.splitlines()[-1])
        except (OSError, ValueError, IndexError, subprocess.SubprocessError):
            return None
        # A triton under another name, such as triton-rocm, counts as triton.
        if triton := next(filter(None, map(packages.get, TRITONS)), None):
            packages["triton"] = triton
        built = (built_with(torch, field) for field in ("__version__", "cuda", "hip"))
        return cls(str(executable), python, tuple(dict.fromkeys(paths)), packages, compiled, *built)

    def gpu_refusal(self) -> str:
        """Return why its torch can never run on the first visible GPU, or an empty string."""
        output = _try_the_gpu(self.executable)
        lines = (line.strip() for line in output.splitlines() if _LASTING.search(line))
        return next((f"torch {self.torch} says: {line.rstrip('.')}" for line in lines), "")

    @property
    def pins(self) -> list[str]:
        return [f"{name}=={self.packages[name]}" for name in TORCH_STACK if name in self.packages]


def built_with(version_py: str, field: str) -> str:
    """Return a field from the text of torch's version.py, or an empty string if it is None."""
    return "".join(re.findall(rf"(?m)^{field}\b[^=]*= ['\"](.*)['\"]$", version_py))


def too_old(torch: str) -> str:
    """Return a sentence if kernreg's timers do not work on this version of torch."""
    found = re.match(r"(\d+)\.(\d+)", torch)
    if not found or (int(found[1]), int(found[2])) >= OLDEST_TORCH:
        return ""
    return "torch {} is too old: kernreg needs {}.{} or later".format(torch, *OLDEST_TORCH)


def find_host() -> Host | None:
    """Return the Python that KERNREG_PYTHON names, or else the first one that has torch."""
    if chosen := os.environ.get("KERNREG_PYTHON"):
        host = Host.inspect(chosen)
        if host is None or "torch" not in host.packages:
            raise KernregError(
                f"KERNREG_PYTHON is {chosen}, which is not a Python 3.11 or later with torch. "
                "Correct it or unset it."
            )
        return host
    on_path = (Path(folder, "python3") for folder in os.get_exec_path())
    others = [python for python in on_path if python.is_absolute() and python.is_file()]
    hosts = map(Host.inspect, dict.fromkeys([Path(sys.executable), *others]))
    return next((host for host in hosts if host and "torch" in host.packages), None)


def any_host() -> Host:
    """Return the Python that has torch, or else kernreg's own, for a job that needs no torch."""
    host = find_host() or Host.inspect(sys.executable)
    assert host
    return host


@cache
def nvcc_version() -> str:
    """Return the version of the nvcc that torch's extensions and JITs would find, if any."""
    return "".join(re.findall(r", V([\d.]+)", _ask_nvcc("--version")))


@cache
def cuda_home() -> str:
    """Return the toolkit of that nvcc, which a JIT cannot find behind a link or a script."""
    folders = re.findall(r"(?m)^#\$ _HERE_=(.+)", _ask_nvcc("--dryrun", "--compile", "any.cu"))
    return os.environ.get("CUDA_HOME") or "".join(map(os.path.dirname, folders))


def _ask_nvcc(*words: str) -> str:
    home = os.environ.get("CUDA_HOME")
    places = [*([f"{home}/bin/nvcc"] if home else []), "nvcc", "/usr/local/cuda/bin/nvcc"]
    nvcc = next(filter(None, map(shutil.which, places)), None)
    return cleanup.run([nvcc, *words])[1] if nvcc else ""


@cache
def _try_the_gpu(python: str) -> str:
    env = {**os.environ, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    with suppress(subprocess.TimeoutExpired):
        return cleanup.run([python, "-P", "-c", _TRY_THE_GPU], 120, env=env)[1]
    return ""
