"""The files of a write-up. Each ends with a digest, which shows whether the user has edited it."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from kernreg.errors import KernregError
from kernreg.report.upstream.writeup import DIFF, SCRIPT
from kernreg.system.files import write_text

REPORT = "report.md"
_COMMENTS = {REPORT: "<!-- {} -->\n", SCRIPT: "# {}\n", DIFF: "# {}\n"}


def require_writable(folder: Path) -> None:
    if taken := next((path for path in (folder, *folder.parents) if path.is_file()), None):
        raise KernregError(f"{taken} is a file. Name a folder with -o.")
    for path in filter(Path.exists, map(folder.joinpath, _COMMENTS)):
        text = path.read_text("utf-8", "replace") if path.is_file() else ""
        if text != _signed(path.name, text[: text.rfind("\n", 0, -1) + 1]):
            raise KernregError(
                f"{path} was not written by kernreg, or was edited since, and would be lost. "
                "Move it away, or name another folder with -o."
            )


def write(folder: Path, texts: Mapping[str, str]) -> None:
    """Write these files, and delete those of an earlier write-up that this one lacks."""
    require_writable(folder)
    for name in _COMMENTS:
        if texts.get(name):
            write_text(folder / name, _signed(name, texts[name]))
        else:
            (folder / name).unlink(missing_ok=True)


def _signed(name: str, text: str) -> str:
    digest = hashlib.sha256(text.encode()).hexdigest()[:12]
    return text + _COMMENTS[name].format(f"Written by kernreg explain, {digest}")
