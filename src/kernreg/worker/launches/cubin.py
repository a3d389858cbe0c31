"""The kernels in a cubin, which is an ELF file with a section `.text.NAME` for each."""

import hashlib
import struct
from collections.abc import Iterator
from typing import NamedTuple

_TEXT = b".text."
# Of the file's header: where the section table is, its entries' size and count, and which entry
# holds the names. Of an entry: where its name is, and where its bytes are and how many.
_HEADER, _SECTION = struct.Struct("<40xQ10xHHH"), struct.Struct("<I20xQQ")
# In bytes, from Volta on.
_INSTRUCTION = 16


class MachineCode(NamedTuple):
    digest: str
    instructions: int


def kernels_in(cubin: bytes) -> Iterator[tuple[str, MachineCode]]:
    """Each by its symbol. Paths and line numbers lie in other sections, and change no digest."""
    table, step, count, names = _HEADER.unpack_from(cubin)
    sections = [_SECTION.unpack_from(cubin, table + step * n) for n in range(count)]
    for name, start, size in sections:
        at = sections[names][1] + name
        if cubin.startswith(_TEXT, at):
            symbol = cubin[at + len(_TEXT) : cubin.index(0, at)].decode()
            digest = hashlib.sha256(cubin[start : start + size]).hexdigest()[:12]
            yield symbol, MachineCode(digest, size // _INSTRUCTION)
