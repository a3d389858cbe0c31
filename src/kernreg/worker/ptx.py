"""Finding the driver that a library needs, from the versions of the PTX in its binaries."""

import mmap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kernreg.binaries.fatbin import fat_binaries
from kernreg.model.cures import NEWER_DRIVER
from kernreg.model.targets import cuda_for
from kernreg.worker.messages import Problem


def with_driver_needed(problem: Problem, folders: Iterable[Path]) -> Problem:
    """If the driver is too old for the binaries in these folders, say which one would do."""
    if NEWER_DRIVER not in problem.reason:
        return problem
    binaries = (file for folder in folders for file in folder.rglob("*.so"))
    ptx = max((version for file in binaries for version in _ptx_versions(file)), default=(0, 0))
    if ptx < (8, 0):  # There is none, or `cuda_for` does not know it.
        return problem
    cuda, version = ("{}.{}".format(*numbers) for numbers in (cuda_for(ptx), ptx))
    needed = f"{NEWER_DRIVER}, one for CUDA {cuda}, because its PTX has version {version}"
    return replace(problem, reason=problem.reason.replace(NEWER_DRIVER, needed))


def _ptx_versions(binary: Path) -> Iterator[tuple[int, int]]:
    with (
        suppress(OSError, ValueError),
        binary.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        yield from (entry.ptx for entries in fat_binaries(data) for entry in entries if entry.ptx)
