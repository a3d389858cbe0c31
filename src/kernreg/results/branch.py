"""The lists of the tracked branch's commits and of the tags, which lie beside the results."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.errors import KernregError
from kernreg.history.commits import FILE_NAME, read_commits, spliced, write_commits
from kernreg.history.ranges import History
from kernreg.history.repository import Repository
from kernreg.history.tags import merged, named, read_tags, write_tags
from kernreg.model.revision import Revision
from kernreg.system.files import locked


class Branch:
    def __init__(self, folder: Path, library: str) -> None:
        self._folder, self._library, self.path = folder, library, folder / FILE_NAME

    def commits(self) -> list[Revision]:
        """Return the branch's commits, measured or not, oldest first. Releases have none."""
        return named(read_commits(self.path, self._library), self.tags())

    def tags(self) -> list[Revision]:
        """Return the tagged commits of any branch, measured or not, in the order of versions."""
        return read_tags(self._folder, self._library)

    def add_tags(self, seen: Sequence[Revision]) -> None:
        """Add to the list of tags. No tag is removed, since the clone may be a shallow one."""
        with locked(self._folder):
            if seen:
                write_tags(self._folder, merged(self.tags(), seen))

    def seen_in(self, repository: Repository) -> list[Revision]:
        """Return the repository's commits on the tracked branch, if it is the one measured."""
        seen = repository.branch_commits(repository.branch)
        remedy = "Run `git fetch --unshallow` in it." if repository.is_shallow else ""
        self.require_related(seen, repository, remedy)
        return seen

    def require_related(self, seen: Sequence[Revision], source: object, remedy: str = "") -> None:
        """Refuse an unrelated repository, whose commits would replace the listed ones."""
        if self.measured() and (listed := self.commits()) and not {*seen} & {*listed}:
            raise KernregError(
                f"{source} shares no commit with the history in {self._folder}. "
                + (remedy or "Use the repository that was measured, or move that folder away.")
            )

    def extend(self, seen: Sequence[Revision]) -> None:
        with locked(self._folder):
            write_commits(self.path, spliced(self.commits(), seen))

    def strays(self) -> list[str]:
        """Return a note on the measured commits that are on neither list, if there are any."""
        listed = {revision.commit[:8] for revision in (*self.commits(), *self.tags())}
        if strays := self.measured() - listed:
            return [
                f"Left out of {self._library}: {len(strays)} of the measured commits, such as "
                f"{min(strays)}, which are not on the tracked branch as the last run saw it."
            ]
        return []

    def measured(self) -> set[str]:
        """Return the first 8 digits of each hash that has results."""
        return {path.name[:8] for path in self._folder.glob("*/*-*.json")}


def history_file(library: Library) -> Path:
    results = Workspace.of(library).results_of(library)
    return results / FILE_NAME if library.of_commits else library.release_list


def stored_history(library: Library) -> History:
    """Read the library's history from its stored list, without an index or a repository."""
    return History.read(history_file(library), library.name)


def ranking(commits: Sequence[Revision]) -> Callable[[Revision], Any]:
    """Return a sort key: releases by version, and commits in this order, unlisted ones first."""
    ranks = {commit: rank for rank, commit in enumerate(commits)}
    return lambda revision: ranks.get(revision, -1) if revision.is_commit else revision.version
