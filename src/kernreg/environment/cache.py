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
            os.sync()  # or the writing would go on in the background while cases are timed
            complete.touch()
    return folder


def built_at(folder: Path) -> int | None:
    """None if it is gone. Another time means that it was deleted and built again."""
    try:
        return (folder / _COMPLETE).stat().st_mtime_ns
    except FileNotFoundError:
        return None
