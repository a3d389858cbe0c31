"""A wheel on an index, whose metadata is read without downloading the rest."""

import io
import os
import re
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import Distribution
from pathlib import Path
from typing import Any

from packaging.utils import parse_wheel_filename

# Gives the bytes from one offset up to another.
_Ranges = Callable[[int, int], bytes]


class _Metadata(Distribution):
    def __init__(self, text: str) -> None:
        self._text = text

    def read_text(self, filename: str) -> str | None:
        return self._text if filename == "METADATA" else None

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(path)


@dataclass(frozen=True)
class RemoteWheel:
    file_name: str
    size: int
    ranges: _Ranges = field(compare=False)

    @cached_property
    def metadata(self) -> Distribution | None:
        """None if the server does not give ranges."""
        with suppress(zipfile.BadZipFile, OSError, ValueError):
            return metadata_in(zipfile.ZipFile(_RemoteFile(self.ranges, self.size)))
        return None

    def __str__(self) -> str:
        return "{} {}".format(*parse_wheel_filename(self.file_name))


def metadata_in(wheel: zipfile.ZipFile) -> Distribution:
    """It outlasts the archive."""
    (name,) = (each for each in wheel.namelist() if re.fullmatch(r"[^/]+-info/METADATA", each))
    return _Metadata(wheel.read(name).decode(errors="replace"))


def runs_on(file_name: str, markers: Mapping[str, str]) -> bool:
    python, arch = f"cp{markers['python_version'].replace('.', '')}", markers["platform_machine"]
    return any(
        (
            tag.abi in (python, "none")
            or (tag.abi == "abi3" and _minor(tag.interpreter) <= _minor(python))
        )
        and (tag.platform == "any" or ("linux" in tag.platform and tag.platform.endswith(arch)))
        for tag in parse_wheel_filename(file_name)[3]
    )


def _minor(interpreter: str) -> int:
    return int(interpreter.removeprefix("cp3"))


class _RemoteFile(io.RawIOBase):
    def __init__(self, ranges: _Ranges, size: int) -> None:
        self._ranges, self._size, self._at = ranges, size, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        stop = min(self._at + len(buffer), self._size)
        content = self._ranges(self._at, stop) if 0 <= self._at < stop else b""
        buffer[: len(content)] = content
        self._at += len(content)
        return len(content)
