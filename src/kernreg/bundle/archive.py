"""The bundle's data: one tar file, cut into parts.

Most wheels go unpacked into one xz stream. A file that several releases share is stored once, and
the versions of a file that changed lie side by side, where xz finds what they have in common. A
large wheel stays a wheel, because xz would take minutes over it at both ends.
"""

import fnmatch
import hashlib
import io
import json
import lzma
import math
import tarfile
import zipfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from shutil import which

from kernreg.bundle.run import STREAM
from kernreg.system import cleanup
from kernreg.system.terminal import Progress

# The window must reach back to the previous release's copy of a large binary.
_XZ = [{"id": lzma.FILTER_LZMA2, "preset": 3, "dict_size": 64 << 20}]
_PIECE = 1 << 20
# A wheel is large if the files that it keeps have more than this many bytes.
_LARGE = 150 << 20


@dataclass(frozen=True)
class Wheel:
    path: Path
    folder: str
    """The folder in which the host rebuilds the wheel."""
    omitted: Sequence[str] = ()
    """Patterns of the files that are left out. One that starts with ! brings files back."""
    stripped: Sequence[str] = ()
    """Patterns of the binaries that lose their debugging symbols."""

    def packs(self, name: str) -> bool:
        """The last pattern that matches decides."""
        matching = [p for p in self.omitted if fnmatch.fnmatch(name, p.removeprefix("!"))]
        return not name.endswith("/") and (not matching or matching[-1].startswith("!"))

    def members(self, source: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
        return [member for member in source.infolist() if self.packs(member.filename)]

    def read(self, source: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
        """Return a file's content, stripped if that is asked for and `strip` can do it."""
        if not (any(fnmatch.fnmatch(member.filename, p) for p in self.stripped) and which("strip")):
            return source.read(member)
        with cleanup.scratch() as folder:
            file = Path(source.extract(member, folder))
            cleanup.run(["strip", "--strip-unneeded", file])
            return file.read_bytes()

    @property
    def is_large(self) -> bool:
        with zipfile.ZipFile(self.path) as source:
            return sum(member.file_size for member in self.members(source)) > _LARGE

    def trimmed(self, folder: Path) -> Path:
        if not (self.omitted or self.stripped):
            return self.path
        copy = folder / self.path.name
        with zipfile.ZipFile(self.path) as source, zipfile.ZipFile(copy, "w") as wheel:
            for member in self.members(source):
                wheel.writestr(member, self.read(source, member))
        return copy


def write_archive(
    target: Path, files: Mapping[str, Path], wheels: Sequence[Wheel], progress: Progress
) -> None:
    large = [wheel for wheel in wheels if wheel.is_large]
    with cleanup.scratch() as scratch, tarfile.open(target, "w") as tar:
        _write_stream(scratch / STREAM, files, [w for w in wheels if w not in large], progress)
        tar.add(scratch / STREAM, STREAM)
        for wheel in large:
            progress(f"packing {wheel.path.name}")
            tar.add(wheel.trimmed(scratch), f"{wheel.folder}/{wheel.path.name}")


def _write_stream(
    target: Path, files: Mapping[str, Path], wheels: Sequence[Wheel], progress: Progress
) -> None:
    """Write plain files, the wheels' files as `blobs/N`, and an index of those, `wheels.json`."""
    with ExitStack() as stack:
        stream = stack.enter_context(lzma.open(target, "wb", filters=_XZ))
        tar = stack.enter_context(tarfile.open(fileobj=stream, mode="w|"))
        for name, path in files.items():
            _add(tar, name, path.read_bytes())

        members: list[tuple[Wheel, zipfile.ZipFile, zipfile.ZipInfo]] = []
        for wheel in wheels:
            source = stack.enter_context(zipfile.ZipFile(wheel.path))
            members += ((wheel, source, member) for member in wheel.members(source))
        # Sorting by base name first keeps the versions of a file together, even if it has moved.
        members.sort(key=lambda entry: entry[2].filename.split("/")[::-1])

        blobs: dict[bytes, int] = {}
        index: dict[str, dict[str, tuple[int, int]]] = defaultdict(dict)
        for done, (wheel, source, member) in enumerate(members):
            if done % 1000 == 0:
                progress("compressing", done / len(members))
            content = wheel.read(source, member)
            digest = hashlib.sha256(content).digest()
            if digest not in blobs:
                blobs[digest] = len(blobs)
                _add(tar, f"blobs/{blobs[digest]}", content)
            name = f"{wheel.folder}/{wheel.path.name}"
            index[name][member.filename] = blobs[digest], member.external_attr
        _add(tar, "wheels.json", json.dumps(index).encode())


def split(archive: Path, folder: Path, part_size: int | None) -> dict[str, str]:
    """Copy the archive into the folder in parts, and return each part's SHA-256 by name."""
    size = archive.stat().st_size
    step = part_size or size
    parts = {}
    with archive.open("rb") as source:
        for number in range(1, math.ceil(size / step) + 1):
            name, digest = f"data.{number:03}", hashlib.sha256()
            with (folder / name).open("wb") as part:
                while piece := source.read(min(_PIECE, step - part.tell())):
                    part.write(piece)
                    digest.update(piece)
            parts[name] = digest.hexdigest()
    return parts


def _add(tar: tarfile.TarFile, name: str, content: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(content)
    tar.addfile(member, io.BytesIO(content))
