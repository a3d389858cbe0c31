"""A shared library's fat binaries. Each holds one source file, compiled for several GPUs."""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernreg.binaries.elf import Bytes, Damaged, require_within, sections_of, unpack

# A fat binary starts with its magic number, version 1 and its header's size, then has its length.
_START, _HEADER = b"\x50\xed\x55\xba\x01\x00\x10\x00", struct.Struct("<8xQ")
# An entry has its kind; the sizes of its header, of its padded code and of its packed code; its
# minor and major version; its architecture; its flags; and the size of its unpacked code.
_ENTRY, _PTX, _CUBIN = struct.Struct("<H2xIQI4xHHI8xQ8xQ"), 1, 2
_PACKINGS = {0x2000: "lz4", 0x8000: "zstd"}
_SUFFIXES = {0x100000: "a", 0x200000: "f"}


class Entry(NamedTuple):
    """One source file as machine code for one architecture, or as PTX."""

    ptx: tuple[int, int] | None
    """The PTX version. It is None for machine code."""
    arch: int
    suffix: str
    """With `a`, as in sm_90a, the code runs on that architecture alone. With `f`, on its family."""
    start: int
    size: int
    packing: str
    unpacked_size: int

    def runs_on(self, arch: int) -> bool:
        if self.suffix == "a":
            return self.arch == arch
        is_portable = self.ptx and not self.suffix
        return self.arch <= arch and bool(is_portable or self.arch // 10 == arch // 10)


def fat_binaries(library: Bytes) -> Iterator[list[Entry]]:
    sections = [section for section in sections_of(library) if section.name == ".nv_fatbin"]
    require_within(library, sections)
    for section in sections:
        at, end = section.start, section.start + section.size
        while (found := library.find(_START, at, end)) >= 0:
            if library[at:found].strip(b"\0"):
                raise Damaged("one of its fat binaries has no header")
            (length,) = unpack(_HEADER, library, found)
            if (at := found + _HEADER.size + length) > end:
                raise Damaged("one of its fat binaries is longer than their section")
            yield list(_entries(library, found + _HEADER.size, at))
        if library[at:end].strip(b"\0"):
            raise Damaged("one of its fat binaries has no header")


def loaded_by(entries: Sequence[Entry], arch: int) -> Entry | None:
    """Return the entry that the driver would load: the closest machine code, or else PTX."""
    usable = (entry for entry in entries if entry.runs_on(arch))
    return max(usable, key=lambda e: (not e.ptx, e.arch, e.suffix == "a", e.suffix), default=None)


def _entries(library: Bytes, at: int, end: int) -> Iterator[Entry]:
    while at < end:
        kind, header, padded, packed, minor, major, arch, flags, full = unpack(_ENTRY, library, at)
        start, at = at + header, at + header + padded
        if header < _ENTRY.size or at > end or packed > padded:
            raise Damaged("an entry does not fit into its fat binary")
        packing = next((name for flag, name in _PACKINGS.items() if flags & flag), "")
        suffix = next((name for flag, name in _SUFFIXES.items() if flags & flag), "")
        sizes = (packed, packing, full) if packing else (padded, "", padded)
        if kind in (_PTX, _CUBIN):
            yield Entry((major, minor) if kind == _PTX else None, arch, suffix, start, *sizes)
