"""What this process runs on, and whether it is still fit to. It never imports torch itself."""

import gc
import importlib.metadata
import importlib.util
import itertools
import platform
import runpy
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from kernreg.model.measurement import TRITONS
from kernreg.worker.faults import problem_of
from kernreg.worker.messages import Problem

# Under cudaMallocAsync, freeing memory in a spoilt context aborts the process before it has
# answered. The error that spoilt it is kept, and its frames keep the tensors.
spoilt_by: list[BaseException] = []


def uses_gpu() -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and torch.cuda.is_initialized())


def is_healthy(error: BaseException) -> bool:
    """False after an error that stays with the CUDA context, such as an illegal access."""
    try:
        if uses_gpu():
            sys.modules["torch"].cuda.synchronize()
    except RuntimeError:
        spoilt_by.append(error)
        return False
    return True


def problem_after(error: BaseException, folders: Sequence[Path]) -> Problem:
    return problem_of(error, folders, healthy=is_healthy(error))


def release_memory() -> None:
    """Workers take turns, so a pool needs room for one copy of a workload's inputs only."""
    gc.collect()
    with suppress(RuntimeError):
        if uses_gpu():
            sys.modules["torch"].cuda.empty_cache()


def settle() -> None:
    """What is imported by now is left out of every later collection, which is then quick."""
    gc.freeze()
    gc.enable()
    release_memory()


def versions(packages: Iterable[str]) -> dict[str, str]:
    spec = importlib.util.find_spec("torch")
    assert spec
    torch = runpy.run_path(str(Path(str(spec.origin)).with_name("version.py")))
    found = {"python": platform.python_version(), "torch": torch["__version__"]}
    found |= {name: torch[name] for name in ("cuda", "hip") if torch.get(name)}
    for package in ("triton", *packages):
        names = TRITONS if package == "triton" else [package]
        for place, name in itertools.product(sys.path, names):
            for each in importlib.metadata.distributions(name=name, path=[place]):
                found.setdefault(package, each.version)
    return found
