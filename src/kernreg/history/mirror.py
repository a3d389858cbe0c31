"""Bare copies of remote repositories, kept in the cache."""

import shutil
from pathlib import Path

from filelock import FileLock

from kernreg.addresses import without_logins
from kernreg.errors import KernregError
from kernreg.history.git import GitError, git
from kernreg.system.files import digest

_BRANCHES_AND_TAGS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")


class Mirror:
    def __init__(self, url: str, cache: Path) -> None:
        self._url = url
        self.address = without_logins(url)
        self.folder = cache / "repos" / f"{digest(self.address)}.git"

    def clone(self) -> None:
        """Clone the repository, unless the cache has it."""
        draft = self.folder.with_suffix(".draft")
        draft.parent.mkdir(parents=True, exist_ok=True)
        with self._lock():
            if self.folder.exists():
                return
            shutil.rmtree(draft, ignore_errors=True)
            try:
                git(Path(), "clone", "--bare", "--origin=origin", "--", self._url, str(draft))
            except GitError as error:
                raise KernregError(
                    f"Cannot clone {self.address}: {error}. Check the address and the network, "
                    "or name a clone on this machine with --repo."
                ) from None
            git(draft, "config", "remote.origin.url", self.address)
            draft.rename(self.folder)

    def fetch(self, *refspecs: str) -> None:
        """Fetch the `refspecs`, or else all branches and tags. Raises GitError."""
        with self._lock():
            git(self.folder, "fetch", "--prune", "--", self._url, *refspecs or _BRANCHES_AND_TAGS)

    def _lock(self) -> FileLock:
        return FileLock(self.folder.with_suffix(".lock"))
