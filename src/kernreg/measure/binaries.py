"""Reading every compiled kernel of a wheel or a build, for one GPU."""

import hashlib
import mmap
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import lz4.block
import zstandard

from kernreg import limits
from kernreg.binaries import cubin, elf, fatbin
from kernreg.binaries.elf import Bytes, Damaged
from kernreg.errors import KernregError
from kernreg.model.code import Binaries
from kernreg.model.measurement import Kernel, LaunchConfig
from kernreg.model.targets import Target
from kernreg.system import cleanup
from kernreg.system.files import files_in
from kernreg.system.symbols import demangled
from kernreg.text import clipped

_LIBRARY, _LONE_CODE = re.compile(r"\.so(\.\d+)*$"), (".cubin", ".fatbin", ".hsaco")
_PTX_KERNEL = re.compile(rb"\.entry\s+([\w$]+)")
_PTX_FUNCTION = re.compile(rb"\.(?:entry|func)\s+(?:\([^()]*\)\s*)?([\w$]+)")
# PTX numbers a function's labels and its stack by the place of that function in its file.
_PTX_NUMBERING = re.compile(rb"__(?:BB|local_depot)\d+")


def read_folder(folder: Path, target: Target, label: str) -> Binaries:
    paths = (path for path in files_in(folder) if _may_hold_code(path.name))
    return read_files(_mapped((str(path), folder / path) for path in paths), target, label)


def read_wheel(wheel: Path, target: Target) -> Binaries:
    """Nothing in the wheel is installed or run."""

    def unpacked(archive: zipfile.ZipFile, copy: Path) -> Iterator[tuple[str, Path]]:
        members = [member for member in archive.infolist() if _may_hold_code(member.filename)]
        if sum(member.file_size for member in members) > limits.LIBRARIES:
            raise zipfile.BadZipFile(f"its libraries take over {limits.LIBRARIES >> 30} GiB")
        for member in members:
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                # Python cannot limit how much memory the other methods take.
                raise zipfile.BadZipFile("it is not packed by deflate")
            with archive.open(member) as packed, copy.open("wb") as file:
                shutil.copyfileobj(packed, file, 1 << 20)
            yield member.filename, copy

    try:
        with zipfile.ZipFile(wheel) as archive, cleanup.scratch() as scratch:
            return read_files(_mapped(unpacked(archive, scratch / "library")), target, str(wheel))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise KernregError(f"{wheel} cannot be read as a wheel: {error}. Fetch it again.") from None


def _may_hold_code(name: str) -> bool:
    return bool(_LIBRARY.search(name)) or name.endswith(_LONE_CODE)


def _mapped(files: Iterable[tuple[str, Path]]) -> Iterator[tuple[str, Bytes]]:
    """Map each file into memory, except linker scripts and 32-bit libraries."""
    for name, path in files:
        with path.open("rb") as file:
            if b"\0" in (start := file.read(1 << 12)) and not start.startswith(b"\x7fELF\x01"):
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                    yield name, content


def read_files(files: Iterable[tuple[str, Bytes]], target: Target, label: str) -> Binaries:
    """Read the named files. `label` names their wheel or version in an error message."""
    reader = _Reader(target)
    for name, content in files:
        try:
            reader.read(name, content)
        except (Damaged, zstandard.ZstdError, lz4.block.LZ4BlockError) as error:
            cause = f"The machine code in {clipped(name)} of {label} cannot be read: {error}."
            raise KernregError(f"{cause} Fetch or build it again.") from None
    found = reader.found
    names = iter(demangled([kernel.name for kernel in found.kernels + found.ptx]))
    kernels, ptx = (
        list(dict.fromkeys([replace(kernel, name=next(names)) for kernel in group]))
        for group in (found.kernels, found.ptx)
    )
    return replace(found, kernels=kernels, ptx=ptx)


class _Reader:
    def __init__(self, target: Target) -> None:
        self._target, self._room, self.found = target, limits.UNPACKED_CODE, Binaries()

    def read(self, name: str, content: Bytes) -> None:
        is_lone = name.endswith(_LONE_CODE)
        sections = set() if is_lone else {section.name for section in elf.sections_of(content)}
        if ".nv_fatbin" in sections:
            self._read_fat_binaries(content)
        elif is_lone or sections & {".hip_fatbin", "__nv_relfatbin"}:
            self.found.unread[name] = hashlib.sha256(content).hexdigest()

    def _read_fat_binaries(self, library: Bytes) -> None:
        choices = [fatbin.loaded_by(fat, self._target.sm) for fat in fatbin.fat_binaries(library)]
        entries = list(filter(None, choices))
        self.found.unusable += len(choices) - len(entries)
        sizes = [entry.unpacked_size for entry in entries]
        self._room -= sum(sizes)
        if self._room < 0 or max(sizes, default=0) > limits.UNPACKED_ENTRY:
            raise Damaged(
                f"it unpacks to over {limits.UNPACKED_CODE >> 30} GiB, or one source file to over "
                f"{limits.UNPACKED_ENTRY >> 20} MiB"
            )
        for entry in entries:
            code = _unpacked(library, entry)
            if entry.ptx:
                self.found.ptx += _ptx_functions(code)
                self.found.ptx_kernels.update(_PTX_KERNEL.findall(code))
                self.found.ptx_version = max(self.found.ptx_version, entry.ptx)
            else:
                self.found.kernels += (Kernel(n, 0, 0, c) for n, c in cubin.configs_in(code))
                if compiler := cubin.compiler_of(code):
                    self.found.compilers.add(f"nvcc {compiler}")


def _unpacked(library: Bytes, entry: fatbin.Entry) -> bytes:
    code = library[entry.start : entry.start + entry.size]
    if entry.packing == "zstd":  # A stream does not trust the size that the frame states.
        code = zstandard.ZstdDecompressor().stream_reader(code).read(entry.unpacked_size + 1)
    elif entry.packing:
        code = lz4.block.decompress(code, uncompressed_size=entry.unpacked_size)
    if len(code) != entry.unpacked_size:
        raise Damaged("an entry does not unpack to its stated size")
    return code


def _ptx_functions(text: bytes) -> Iterator[Kernel]:
    """A function ends at the last closing brace before the next one. A declaration has none."""
    _, *parts = _PTX_FUNCTION.split(text)
    for symbol, rest in zip(parts[::2], parts[1::2], strict=True):
        if body := rest.rpartition(b"\n}")[0].replace(symbol, b""):
            digest = cubin.digest_of(_PTX_NUMBERING.sub(b"", body))
            yield Kernel(symbol.decode(), 0, 0, LaunchConfig(digest, 0, 0, 0, 0, (), ()))
