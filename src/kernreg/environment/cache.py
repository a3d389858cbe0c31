"""Folders that are built once and then kept."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

_COMPLETE = ".complete"


def once(folder: Path, build: Callable[[Path], None]) -> Path:
    """Build a folder unless that was done before. An interrupted build starts over."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    complete = folder / _COMPLETE
    with FileLock(f"{folder}.lock"):
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)
            build(folder)
            os.sync()  # Otherwise the writing would go on in the background while cases are timed.
            complete.touch()
    return folder


def built_at(folder: Path) -> int | None:
    """Return the time at which a folder was built, or None if it is gone or incomplete."""
    try:
        return (folder / _COMPLETE).stat().st_mtime_ns
    except FileNotFoundError:
        return None


def empty(cache: Path) -> int:
    """Delete what the cache holds, and return its size. A file with several links counts once."""
    blocks = {}
    # kernreg makes no link at the top of its cache, so one leads to a folder of the user's.
    kinds = (kind for kind in cache.glob("*") if not kind.is_symlink())
    for path in [path for kind in kinds for path in kind.glob("*")]:
        if path.suffix == ".lock":
            continue  # A run may hold it.
        is_folder = path.is_dir() and not path.is_symlink()
        for member in [path, *path.rglob("*")] if is_folder else [path]:
            state = member.lstat()
            blocks[state.st_dev, state.st_ino] = state.st_blocks
        if is_folder:
            (path / _COMPLETE).unlink(missing_ok=True)  # A half-deleted folder is incomplete.
            shutil.rmtree(path)
        else:
            path.unlink()
    return 512 * sum(blocks.values())
