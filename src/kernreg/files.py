"""Reading files that people edit, and writing files that must never be half written."""

import hashlib
import os
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path

from kernreg.errors import KernregError


def read_text(path: Path) -> str:
    """The file's text, less any byte-order mark and carriage returns."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise KernregError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft to write, which then replaces the file in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def digest(*parts: object) -> str:
    """A short key for a file or folder that depends on these."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def contents(folder: Path, but: Container[str] = ()) -> list[tuple[str, bytes]]:
    """The files in and below a folder, less bytecode and those under the names left out."""
    paths = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    kept = (path for path in paths if path.parts[0] not in but and "__pycache__" not in path.parts)
    return [(str(path), (folder / path).read_bytes()) for path in kept]


def require_format(found: object, known: int, source: object) -> None:
    """Refuse a file whose format version this kernreg does not read."""
    if isinstance(found, int) and found > known:
        raise KernregError(f"{source} has format {found}, which needs a newer kernreg. Upgrade it.")
    if found != known:
        raise KernregError(f"{source} must state format {known}, but states {found!r}.")
