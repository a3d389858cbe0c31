"""The state of the worker's process and of its CUDA context. This module never imports torch."""

import gc
import importlib.metadata
import importlib.util
import itertools
import platform
import random
import runpy
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from kernreg.model.measurement import TRITONS
from kernreg.worker.faults import problem_of
from kernreg.worker.messages import Problem

# The errors that have corrupted the CUDA context. Their frames keep the tensors alive, because
# under cudaMallocAsync, freeing memory in such a context aborts the worker before it can answer.
sticky_errors: list[BaseException] = []


def uses_gpu() -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and torch.cuda.is_initialized())


def synchronize() -> None:
    if uses_gpu():
        sys.modules["torch"].cuda.synchronize()


def is_sticky(error: BaseException) -> bool:
    """Return whether the error has corrupted the CUDA context, as an illegal access does."""
    try:
        synchronize()
    except RuntimeError:
        sticky_errors.append(error)
        return True
    return False


def problem_after(error: BaseException, folders: Sequence[Path]) -> Problem:
    return problem_of(error, folders, sticky=is_sticky(error))


def release_memory() -> None:
    """Free the GPU for the next worker, so that it needs room for only one worker's inputs."""
    if not sticky_errors:
        gc.collect()
        with suppress(RuntimeError):
            if uses_gpu():
                sys.modules["torch"].cuda.empty_cache()


def freeze_heap() -> None:
    """Exempt all that exists by now from garbage collection, so that each collection is quick."""
    gc.freeze()
    gc.enable()
    release_memory()


def seed_generators() -> None:
    """Seed the global generators that are imported, so that every version gets the same inputs."""
    random.seed(0)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


def versions(packages: Iterable[str]) -> dict[str, str]:
    """Return the versions of Python, torch, CUDA or HIP, triton, and these packages."""
    spec = importlib.util.find_spec("torch")
    assert spec
    torch = runpy.run_path(str(Path(str(spec.origin)).with_name("version.py")))
    found = {"python": platform.python_version(), "torch": torch["__version__"]}
    found |= {name: torch[name] for name in ("cuda", "hip") if torch.get(name)}
    for package in ("triton", *packages):
        names = TRITONS if package == "triton" else [package]
        for folder, name in itertools.product(sys.path, names):
            for distribution in importlib.metadata.distributions(name=name, path=[folder]):
                found.setdefault(package, distribution.version)
    return found
