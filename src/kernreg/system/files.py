"""Reading files that people edit, and writing files that must never be half written."""

import fcntl
import glob
import hashlib
import os
import shutil
import threading
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from pathlib import Path

from kernreg import limits
from kernreg.errors import KernregError, Unreadable
from kernreg.system import cleanup
from kernreg.text import clipped

_DRAFT = ".kernreg-draft"
_held: set[tuple[int, Path]] = set()


def read_text(path: Path, limit: int = limits.EDITED_FILE) -> str:
    """Return the file's text, without any byte-order mark or carriage returns."""
    if path.stat().st_size > limit:
        raise Unreadable(f"{path} is over the limit of {limit >> 20} MiB. Shorten or restore it.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Unreadable(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if (at := f"\n{text}".find("\n<<<<<<< ")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise Unreadable(
            f"{path}, line {line}: it has git's conflict markers. Resolve the conflict."
        )
    return text


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which then replaces the file in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}{_DRAFT}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str, *, durable: bool = False) -> None:
    """Replace a file in one step. A `durable` file also survives a power cut."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write(text)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def remove_drafts(folder: Path) -> None:
    """Delete the drafts that a killed process left. The caller must hold the folder's lock."""
    for draft in folder.rglob(f".*{_DRAFT}"):
        draft.unlink(missing_ok=True)


def require_own(path: Path, mark: str, proof: str = "") -> None:
    """Refuse to replace a file or folder that kernreg did not write.

    kernreg's own file contains `mark`. For a folder, `proof` is the path of such a file inside it.
    """
    if not path.exists() or (path.is_dir() and proof and not any(path.iterdir())):
        return
    if not ((file := path / proof).is_file() and mark.encode() in file.read_bytes()):
        raise KernregError(f"{path} was not written by kernreg, and would be lost. Move it away.")


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """Lock the folder, and yield an empty place inside it in which to build new contents."""
    draft = folder / _DRAFT
    with locked(folder):
        shutil.rmtree(draft, ignore_errors=True)  # A killed process may have left one.
        draft.mkdir()
        try:
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def discard_folder(folder: Path) -> None:
    """Delete a folder so that a kill never leaves a part of it under its name."""
    if folder.exists():
        with cleanup.scratch(folder.parent) as trash:
            folder.rename(trash / folder.name)


@contextmanager
def locked(folder: Path, waiting: Callable[[], None] | None = None) -> Iterator[None]:
    """Lock the folder itself, which leaves no lock file behind. A thread may lock it twice."""
    key = threading.get_ident(), folder
    if key in _held:
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if waiting:
                waiting()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        _held.add(key)
        yield
    finally:
        _held.discard(key)
        os.close(descriptor)


def digest(*parts: object) -> str:
    """Return a short key for a file or folder that depends on these values."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def code_digest(*folders: Path) -> str:
    return digest([path.read_bytes() for top in folders for path in sorted(top.rglob("*.py"))])


def files_in(folder: Path) -> list[Path]:
    """Return the relative paths of a folder's files, following links and leaving out bytecode."""
    paths = map(Path, glob.glob("**", root_dir=folder, recursive=True, include_hidden=True))  # noqa: PTH207
    return sorted(p for p in paths if (folder / p).is_file() and "__pycache__" not in p.parts)


def contents(folder: Path, but: Container[str] = ()) -> list[tuple[str, bytes]]:
    """Return each file's path and content, except under the top-level names in `but`."""
    kept = (path for path in files_in(folder) if path.parts[0] not in but)
    return [(str(path), (folder / path).read_bytes()) for path in kept]


def require_format(found: object, known: int, source: object) -> None:
    """Refuse a file whose format version this kernreg does not read."""
    if isinstance(found, int) and found > known:
        raise KernregError(f"{source} has format {found}, which needs a newer kernreg. Upgrade it.")
    if found != known:
        stated = "has no `format`" if found is None else f"states {clipped(repr(found))}"
        raise KernregError(f"{source} must state format {known}, but {stated}.")
