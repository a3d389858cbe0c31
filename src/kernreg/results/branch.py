"""The tracked branch, whose commits are listed beside their results."""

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
        """Measured or not, oldest first. Empty for releases."""
        return named(read_commits(self.path, self._library), self.tags())

    def tags(self) -> list[Revision]:
        """Measured or not, and on any branch, in the order of their versions."""
        return read_tags(self._folder, self._library)

    def add_tags(self, seen: Sequence[Revision]) -> None:
        """One that a clone lacks stays, for that may be shallow."""
        with locked(self._folder):
            if seen:
                write_tags(self._folder, merged(self.tags(), seen))

    def seen_in(self, repository: Repository) -> list[Revision]:
        seen = repository.branch_commits(repository.branch)
        remedy = "Run `git fetch --unshallow` in it." if repository.is_shallow else ""
        self.require_related(seen, repository, remedy)
        return seen

    def require_related(self, seen: Sequence[Revision], source: object, remedy: str = "") -> None:
        """Another repository's commits would take the place of the stored ones."""
        if self.measured() and (listed := self.commits()) and not {*seen} & {*listed}:
            raise KernregError(
                f"{source} shares no commit with the history in {self._folder}. "
                + (remedy or "Take the repository that was measured, or move that folder away.")
            )

    def extend(self, seen: Sequence[Revision]) -> None:
        with locked(self._folder):
            write_commits(self.path, spliced(self.commits(), seen))

    def strays(self) -> list[str]:
        """A note on the measured commits that a history leaves out, if there are any."""
        listed = {each.commit[:8] for each in (*self.commits(), *self.tags())}
        if strays := self.measured() - listed:
            return [
                f"Left out of {self._library}, for not being on its tracked branch: {len(strays)} "
                f"of the measured commits, such as {min(strays)}. Each run lists that branch anew."
            ]
        return []

    def measured(self) -> set[str]:
        """The first 8 digits of each hash that has results."""
        return {path.name[:8] for path in self._folder.glob("*/*-*.json")}


def history_file(library: Library) -> Path:
    results = Workspace.of(library).results_of(library)
    return results / FILE_NAME if library.of_commits else library.release_list


def stored_history(library: Library) -> History:
    """It needs neither an index nor a repository."""
    return History.read(history_file(library), library.name)


def ranking(commits: Sequence[Revision]) -> Callable[[Revision], Any]:
    """A key to sort by. A commit that is not among these comes first."""
    ranks = {each: rank for rank, each in enumerate(commits)}
    return lambda each: ranks.get(each, -1) if each.is_commit else each.version
