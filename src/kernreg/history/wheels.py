"""What a wheel requires, and where it runs."""

import os
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import Distribution
from pathlib import Path

from packaging.utils import parse_wheel_filename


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
    """Of its download."""
    metadata: Distribution | None = field(compare=False)
    """None if it cannot be read without the rest."""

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
