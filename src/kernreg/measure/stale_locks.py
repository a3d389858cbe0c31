"""The lock files of torch's extension builds, which outlast a worker that is killed in one."""

import os
from contextlib import suppress
from pathlib import Path


def remove_stale(extensions: Path) -> None:
    """Every later build would wait for them. One that is in use is held open."""
    for path in list(extensions.rglob("lock")):
        with suppress(FileNotFoundError):
            seen = path.stat()
            if not _is_open(seen) and path.stat() == seen:
                path.unlink()


def _is_open(file: os.stat_result) -> bool:
    for folder in Path("/proc").glob("[0-9]*/fd"):
        with suppress(OSError):  # another user's process, or one that has just ended
            for descriptor in folder.iterdir():
                with suppress(FileNotFoundError):
                    if os.path.samestat(descriptor.stat(), file):
                        return True
    return False
