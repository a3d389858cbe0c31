"""A list of releases or commits as an asv repository."""

from collections.abc import Collection
from pathlib import Path

from asv.repo import Repo

from kernreg.asv_plugin.messages import user_errors
from kernreg.errors import KernregError
from kernreg.history.ranges import History
from kernreg.results.codec import milliseconds


class Releases(Repo):  # type: ignore[misc]
    """A config selects this by `"dvcs": "releases"`. Its `repo` is a list such as releases.txt."""

    dvcs = "releases"
    _default_branch = "HEAD"

    @user_errors()
    def __init__(self, url: str, project: str) -> None:
        path = Path(url).resolve()
        self.history = History.read(path, path.parent.name)

    @classmethod
    def url_match(cls, url: str) -> bool:
        return False

    def pull(self) -> None:
        """Only `kernreg refresh` changes the list, so that every asv command works offline."""

    def get_range_spec(self, commit_a: str, commit_b: str) -> str:
        return f"{commit_a}..{commit_b}"

    def get_new_range_spec(self, latest_result: str, branch: str | None = None) -> str:
        return self.get_range_spec(latest_result, self.get_branch_name(branch))

    @user_errors()
    def get_hashes_from_range(self, range_spec: str) -> list[str]:
        return [revision.commit for revision in reversed(self.history.select(range_spec))]

    @user_errors()
    def get_hash_from_name(self, name: str | None) -> str:
        return self.history.resolve(self.get_branch_name(name)).commit

    def get_hash_from_parent(self, name: str) -> str:
        return self.get_hash_from_name(f"{self.get_name_from_hash(name) or name}^")

    def get_name_from_hash(self, commit: str) -> str | None:
        release = self.history.by_commit.get(commit)
        return release.name if release and not release.is_commit else None

    @user_errors()
    def get_date(self, name: str) -> int:
        return milliseconds(self.history.resolve(name).date)

    get_date_from_name = get_date

    def get_tags(self) -> dict[str, str]:
        return {r.name: r.commit for r in self.history.revisions if not r.is_commit}

    @user_errors()
    def get_branch_commits(self, branch: str | None) -> list[str]:
        return [r.commit for r in self.history.branch_commits(self.get_branch_name(branch))][::-1]

    @user_errors()
    def get_revisions(self, commits: Collection[str]) -> dict[str, int]:
        if unknown := set(commits) - self.history.by_commit.keys():
            raise KernregError(
                f"There are results for {min(unknown)[:8]}, which is not in the release list. "
                f"Run `kernreg refresh {self.history.library}`."
            )
        order = enumerate(self.history.by_commit)
        return {commit: revision for revision, commit in order if commit in commits}
