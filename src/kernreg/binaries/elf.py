"""The sections of a 64-bit ELF file: a shared library, a cubin, or a code object for AMD's GPUs."""

import mmap
import struct
from typing import NamedTuple

Bytes = bytes | mmap.mmap
MAGIC = b"\x7fELF\x02\x01"
# The file's header tells where the section table is, the size and count of its entries, and which
# entry holds the names. An entry has the offset of its name, its start and its size.
_HEADER, _SECTION = struct.Struct("<40xQ10xHHH"), struct.Struct("<I20xQQ")


class Damaged(ValueError):
    """A binary contradicts itself, or exceeds a limit."""


class Section(NamedTuple):
    name: str
    start: int
    size: int


def unpack(layout: struct.Struct, data: Bytes, at: int) -> tuple[int, ...]:
    if at + layout.size > len(data):
        raise Damaged("it is cut short")
    return layout.unpack_from(data, at)


def sections_of(data: Bytes) -> list[Section]:
    table, step, count, names = unpack(_HEADER, data, 0)
    rows = [unpack(_SECTION, data, table + step * number) for number in range(count)]
    if data[: len(MAGIC)] != MAGIC or names >= count:
        raise Damaged("it is not a 64-bit ELF file with a table of sections")
    sections, room = [], len(data)
    for name, start, size in rows:
        at = min(rows[names][1] + name, len(data))
        end = data.find(b"\0", at)
        room -= end - at
        if end < 0 or room < 0:
            raise Damaged("the names of its sections do not fit into it")
        sections.append(Section(data[at:end].decode(errors="replace"), start, size))
    return sections


def require_within(data: Bytes, sections: list[Section]) -> None:
    """Refuse sections that exceed the file. Overlapping ones could take hours to read."""
    beyond = any(section.start + section.size > len(data) for section in sections)
    if beyond or sum(section.size for section in sections) > len(data):
        raise Damaged("its sections do not fit into it")
