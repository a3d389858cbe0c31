"""Finding the driver that a library needs, from the versions of the PTX in its binaries."""

import mmap
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kernreg.model.cures import NEWER_DRIVER
from kernreg.worker.messages import Problem

# A fat binary starts with its magic number, version 1 and its header's size, then has its length.
_FAT_BINARY, _LENGTH = b"\x50\xed\x55\xba\x01\x00\x10\x00", struct.Struct("<Q")
# Each entry has its kind, the sizes of its header and its code, and its minor and major version.
_ENTRY, _PTX = struct.Struct("<H2xIQ8xHH"), 1


def with_driver_needed(problem: Problem, folders: Iterable[Path]) -> Problem:
    """If the driver is too old for the binaries in these folders, say which one would do."""
    if NEWER_DRIVER not in problem.reason:
        return problem
    binaries = (file for folder in folders for file in folder.rglob("*.so"))
    major, minor = max((v for file in binaries for v in _ptx_versions(file)), default=(0, 0))
    if major < 8:
        return problem
    # CUDA 12.0 came with PTX 8.0, and 13.0 with 9.0. CUDA's numbers skip 12.7.
    cuda = f"{major + 4}.{minor + ((8, 6) <= (major, minor) < (9, 0))}"
    needed = f"{NEWER_DRIVER}, one for CUDA {cuda}, because its PTX has version {major}.{minor}"
    return replace(problem, reason=problem.reason.replace(NEWER_DRIVER, needed))


def _ptx_versions(binary: Path) -> Iterator[tuple[int, int]]:
    with (
        suppress(OSError, ValueError, OverflowError, struct.error),
        binary.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        at = 0
        while (at := data.find(_FAT_BINARY, at)) >= 0:
            (length,) = _LENGTH.unpack_from(data, at + len(_FAT_BINARY))
            at += len(_FAT_BINARY) + _LENGTH.size
            end = at + length
            while at < end <= len(data):
                kind, header, size, minor, major = _ENTRY.unpack_from(data, at)
                if kind == _PTX:
                    yield major, minor
                at += max(header + size, _ENTRY.size)
