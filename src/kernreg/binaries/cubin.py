"""The kernels in a cubin, which is an ELF file with a section `.text.NAME` for each."""

import hashlib
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from kernreg.binaries.elf import Section, require_within, sections_of, unpack
from kernreg.model.measurement import LaunchConfig
from kernreg.model.targets import RESERVED_SHARED

_TEXT, _INFO, _SHARED = ".text.", ".nv.info", ".nv.shared."
# From Volta on, every instruction has this many bytes.
_INSTRUCTION = 16
# A symbol has flags, of which one marks a kernel, and the number of its section.
_SYMBOL, _IS_KERNEL = struct.Struct("<5xBH16x"), 0x10
# An attribute has a form, a key and a length. In one form, that many bytes of value follow.
_ATTRIBUTE, _WITH_BYTES = struct.Struct("<BBH"), 4
_REGISTERS, _STACK, _BLOCK_BOUNDS = 0x2F, 0x12, (0x05, 0x10)
_SYMBOL_VALUE, _EXTENTS = struct.Struct("<II"), struct.Struct("<III")
_COMPILER = re.compile(rb"Cuda compilation tools, release [\d.]{1,9}, V([\d.]{1,15})")


class MachineCode(NamedTuple):
    digest: str
    instructions: int


def digest_of(code: bytes) -> str:
    return hashlib.sha256(code).hexdigest()[:12]


def kernels_in(cubin: bytes) -> Iterator[tuple[str, MachineCode]]:
    """Yield each kernel's symbol and code. Paths and line numbers do not affect the digest."""
    for section in sections_of(cubin):
        if section.name.startswith(_TEXT):
            yield section.name.removeprefix(_TEXT), _code_in(cubin, section)


def configs_in(cubin: bytes) -> Iterator[tuple[str, LaunchConfig]]:
    """Yield what is known of each kernel before a launch. `block` is its launch bound, if any.

    A device function that is linked, and not inlined, counts as a kernel.
    """
    sections = sections_of(cubin)
    read = (_TEXT, _INFO, ".symtab")
    require_within(cubin, [section for section in sections if section.name.startswith(read)])
    named, absent = {section.name: section for section in sections}, Section("", 0, 0)
    figures = {}
    for key, at in _attributes(cubin, named.get(_INFO, absent)):
        if key in (_REGISTERS, _STACK):
            symbol, value = unpack(_SYMBOL_VALUE, cubin, at)
            figures[key, symbol] = value

    table, symbols = named.get(".symtab", absent), {}
    for symbol in range(table.size // _SYMBOL.size):
        flags, number = unpack(_SYMBOL, cubin, table.start + symbol * _SYMBOL.size)
        if flags & _IS_KERNEL:
            symbols[number] = symbol
    # From Hopper on, a cubin also counts the shared memory that the driver keeps for itself.
    reserved = RESERVED_SHARED if f"{_SHARED}reserved.0" in named else 0
    texts = {
        s.name: (symbols.get(n, 0), s) for n, s in enumerate(sections) if s.name.startswith(_TEXT)
    }
    for symbol, text in texts.values():
        name = text.name.removeprefix(_TEXT)
        attributes = _attributes(cubin, named.get(f"{_INFO}.{name}", absent))
        block = next(
            (unpack(_EXTENTS, cubin, at) for key, at in attributes if key in _BLOCK_BOUNDS), ()
        )
        registers, local = (figures.get((key, symbol), 0) for key in (_REGISTERS, _STACK))
        shared = max(0, named.get(_SHARED + name, absent).size - reserved)
        yield name, LaunchConfig(*_code_in(cubin, text), registers, local, shared, (), block)


def compiler_of(cubin: bytes) -> str:
    """Return the version of the toolkit that built the cubin. Older toolkits record none."""
    found = _COMPILER.search(cubin)
    return found[1].decode() if found else ""


def _code_in(cubin: bytes, text: Section) -> MachineCode:
    code = cubin[text.start : text.start + text.size]
    return MachineCode(digest_of(code), text.size // _INSTRUCTION)


def _attributes(cubin: bytes, section: Section) -> Iterator[tuple[int, int]]:
    """Yield the key of each attribute whose value follows it, and the offset of that value."""
    at = section.start
    while at < section.start + section.size:
        form, key, length = unpack(_ATTRIBUTE, cubin, at)
        at += _ATTRIBUTE.size
        if form == _WITH_BYTES:
            yield key, at
            at += length
