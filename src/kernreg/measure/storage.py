"""Noticing a full disk or a deleted cache, which must never be stored as a library's failure."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kernreg.environment.cache import built_at
from kernreg.environment.installation import Installation
from kernreg.errors import FREE_SOME_ROOM, InstallError, KernregError

# With fewer free bytes than this, a failure may be the disk's.
_LEAST_ROOM = 1 << 20


class StorageWatch:
    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._in_use: dict[Path, int | None] = {}
        """The folders of the cache that workers run from, each with the time of its build."""

    @contextmanager
    def measuring(self) -> Iterator[None]:
        """Watch the cache during one run. What is deleted between two runs is installed again."""
        self._in_use.clear()
        try:
            yield
        except (OSError, InstallError):
            self.require_cache()
            raise
        finally:
            self._in_use.clear()

    def watch(self, installation: Installation) -> None:
        assert installation.site
        for folder in (installation.site, installation.python.parents[1]):
            self._in_use.setdefault(folder, built_at(folder))

    def require_cache(self) -> None:
        """Without its files a release would fail, be skipped, or give way to the host's copy."""
        if any(built_at(folder) != then for folder, then in self._in_use.items()):
            raise KernregError(
                f"{self._cache} was deleted during the run, and what was measured since is not "
                "stored. Run it again."
            )

    def require_room(self) -> None:
        for folder in (self._cache, self._cache / "jit", Path(tempfile.gettempdir())):
            if folder.exists() and shutil.disk_usage(folder).free < _LEAST_ROOM:
                raise KernregError(f"The disk of {folder} is full. {FREE_SOME_ROOM}")
