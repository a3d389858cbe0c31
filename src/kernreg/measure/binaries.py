"""Reading every compiled kernel of a wheel or a build, for one GPU."""

import mmap
import re
import shutil
import subprocess
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import lz4.block
import zstandard

from kernreg import limits
from kernreg.binaries import cubin, elf, fatbin
from kernreg.binaries.elf import Bytes, Damaged
from kernreg.errors import KernregError
from kernreg.model.code import Binaries, Ptx
from kernreg.model.measurement import Kernel
from kernreg.model.targets import Target
from kernreg.system import cleanup
from kernreg.system.files import files_in
from kernreg.text import clipped

_LIBRARY = re.compile(r"\.so(\.\d+)*$")
_PTX_KERNEL = re.compile(rb"\.entry\s+([\w$]+)")
# PTX numbers a function's labels and its stack by the place of that function in its file.
_PTX_NUMBERING = re.compile(rb"__(?:BB|local_depot)\d+")
_DEMANGLING_SECONDS, _DEMANGLING_KIB = 10, 64 << 10


def read_folder(folder: Path, target: Target, label: str) -> Binaries:
    paths = (path for path in files_in(folder) if _LIBRARY.search(path.name))
    return read_libraries(_mapped((f"{path} of {label}", folder / path) for path in paths), target)


def read_wheel(wheel: Path, target: Target) -> Binaries:
    """Nothing in it is installed or run."""

    def unpacked(archive: zipfile.ZipFile, copy: Path) -> Iterator[tuple[str, Path]]:
        members = [member for member in archive.infolist() if _LIBRARY.search(member.filename)]
        if sum(member.file_size for member in members) > limits.LIBRARIES:
            raise zipfile.BadZipFile(f"its libraries take over {limits.LIBRARIES >> 30} GiB")
        for member in members:
            with archive.open(member) as packed, copy.open("wb") as file:
                shutil.copyfileobj(packed, file, 1 << 20)
            yield f"{member.filename} of {wheel}", copy

    try:
        with zipfile.ZipFile(wheel) as archive, cleanup.scratch() as scratch:
            return read_libraries(_mapped(unpacked(archive, scratch / "library")), target)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise KernregError(f"{wheel} cannot be read as a wheel: {error}. Fetch it again.") from None


def _mapped(files: Iterable[tuple[str, Path]]) -> Iterator[tuple[str, Bytes]]:
    for name, path in files:
        with path.open("rb") as file:
            if file.read(len(elf.MAGIC)) == elf.MAGIC:  # A linker script has such a name too.
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as library:
                    yield name, library


def read_libraries(libraries: Iterable[tuple[str, Bytes]], target: Target) -> Binaries:
    """Each library comes with the name that an error gives it."""
    reader = _Reader(target)
    for name, library in libraries:
        try:
            reader.read(name, library)
        except (Damaged, zstandard.ZstdError, lz4.block.LZ4BlockError) as error:
            said = f"The machine code in {clipped(name)} cannot be read: {error}."
            raise KernregError(f"{said} Fetch or build it again.") from None
    found = reader.found
    names = iter(_demangled([k.name for k in found.kernels] + [k.name for k in found.ptx]))
    kernels = [replace(kernel, name=next(names)) for kernel in found.kernels]
    ptx = [kernel._replace(name=next(names)) for kernel in found.ptx]
    return replace(found, kernels=list(dict.fromkeys(kernels)), ptx=list(dict.fromkeys(ptx)))


class _Reader:
    def __init__(self, target: Target) -> None:
        self._target, self._room, self.found = target, limits.UNPACKED_CODE, Binaries()

    def read(self, name: str, library: Bytes) -> None:
        if any(section.name == ".hip_fatbin" for section in elf.sections_of(library)):
            self.found.unread.append(name)
        choices = [fatbin.loaded_by(own, self._target.sm) for own in fatbin.fat_binaries(library)]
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
                self.found.ptx += _ptx_kernels(code, entry.ptx)
            else:
                self.found.kernels += (Kernel(n, 0, 0, own) for n, own in cubin.configs_in(code))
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


def _ptx_kernels(text: bytes, version: tuple[int, int]) -> Iterator[Ptx]:
    _, *parts = _PTX_KERNEL.split(text)
    for symbol, rest in zip(parts[::2], parts[1::2], strict=True):
        body = rest.partition(b"\n}")[0].replace(symbol, b"")
        yield Ptx(symbol.decode(), cubin.digest_of(_PTX_NUMBERING.sub(b"", body)), version)


def _demangled(symbols: Sequence[str]) -> list[str]:
    """A short symbol can stand for gigabytes of text, so c++filt gets limits."""
    mangled = [symbol for symbol in dict.fromkeys(symbols) if re.fullmatch(r"(?a)_Z\w+", symbol)]
    if not mangled:
        return list(symbols)
    if not shutil.which("c++filt"):
        raise KernregError("The names of C++ kernels need c++filt. Install binutils.")
    with cleanup.scratch() as scratch:
        (scratch / "symbols").write_text("\n".join(mangled))
        script = f"ulimit -v {_DEMANGLING_KIB}; LC_ALL=C c++filt --no-recurse-limit <symbols"
        script += f" | head -c {limits.KERNEL_NAMES}"
        try:
            names = cleanup.run(["sh", "-c", script], _DEMANGLING_SECONDS, cwd=scratch)[1]
        except subprocess.TimeoutExpired:
            names = ""
    if len(names) >= limits.KERNEL_NAMES or len(names.splitlines()) != len(mangled):
        raise KernregError("The names of the kernels are damaged, for c++filt cannot read them.")
    readable = dict(zip(mangled, names.splitlines(), strict=True))
    return [readable.get(symbol, symbol) for symbol in symbols]
