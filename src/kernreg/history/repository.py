"""A library's git repository. A user's own clone is only ever read."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from kernreg.addresses import home_page, is_remote, located, without_logins
from kernreg.config.library import Library
from kernreg.errors import KernregError
from kernreg.history.git import GitError, ask, first_parents, git
from kernreg.history.mirror import Mirror
from kernreg.history.ranges import STEPPED, empty_range, terms
from kernreg.history.tags import in_order, named, version_of
from kernreg.model.revision import HASH, WORKTREE, Kind, Revision
from kernreg.system.terminal import Say

_PULL_REQUEST = re.compile(r"(?:refs/)?((?:pull|merge-requests)/\d+/(?:head|merge))")


class Repository:
    """A repository takes the names and ranges that History does, and all of git's own names."""

    def __init__(self, library: Library, cache: Path, say: Say | None = None) -> None:
        """A remote repository is cloned, if the cache lacks it."""
        self._library = library
        if not (location := library.location):
            raise KernregError(
                f"The repository of {library.name} is not known. Name it with --repo, or as the "
                f"`url` of [repo] in {library.settings_file}."
            )
        path = Path(location if is_remote(location) else located(location, Path()))
        self._mirror = Mirror(location, cache) if is_remote(location) or path.is_file() else None
        if self._mirror and not self._mirror.folder.exists():
            if say:
                say(f"Cloning {self}, once.")
            self._mirror.clone()
        self.folder = self._mirror.folder if self._mirror else _top_of(path)

    def __str__(self) -> str:
        return without_logins(self._library.location)

    def fetch(self, remark: Say) -> None:
        try:
            if self._mirror:
                self._mirror.fetch()
        except GitError as error:
            remark(f"The copy of {self} may be behind, because it cannot be fetched: {error}.")

    @cached_property
    def origin(self) -> str:
        """The address that the repository was cloned from, or else its folder."""
        url = ask(self.folder, "config", "remote.origin.url") or ""
        return url if is_remote(url) else located(url or ".", self.folder)

    @property
    def home(self) -> str:
        """The repository's web page. A clone with no remote gets that of the library's own."""
        return home_page(self.origin) or home_page(self._library.repo.url)

    @cached_property
    def is_checkout(self) -> bool:
        return git(self.folder, "rev-parse", "--is-bare-repository") == "false"

    @cached_property
    def is_shallow(self) -> bool:
        return git(self.folder, "rev-parse", "--is-shallow-repository") == "true"

    @cached_property
    def has_changes(self) -> bool:
        """Whether there are uncommitted changes. A new file counts, unless git ignores it."""
        options = ("--porcelain", "--untracked-files=normal", "--ignore-submodules=none")
        return self.is_checkout and bool(git(self.folder, "status", *options))

    @cached_property
    def branch(self) -> str:
        """The tracked branch. If origin has a longer branch of the same name, that one counts."""
        if wanted := self._library.repo.branch:
            names = [wanted]
        else:
            head = "refs/remotes/origin/HEAD" if self.is_checkout else "HEAD"
            default = ask(self.folder, "symbolic-ref", "--short", head) or ""
            names = [default.removeprefix("origin/"), "main", "master"]
        for name in filter(None, names):
            if found := list(filter(self._hash, [name, f"origin/{name}"])):
                return max(found, key=self._depth)
        if wanted:
            raise KernregError(
                f"{self} has no branch {wanted!r}. Fetch it, or change the branch that "
                f"{self._library.name} is set to track."
            )
        return "HEAD"

    @cached_property
    def tags(self) -> list[Revision]:
        """The commits on any branch whose tags are versions, in the order of those versions."""
        fields = "%(refname:strip=2)%00%(objectname)%00%(*objectname)"
        listed = git(self.folder, "for-each-ref", f"--format={fields}", "refs/tags").split("\n")
        rows = (line.split("\0") for line in listed if line)
        hashes = {tag: peeled or direct for tag, direct, peeled in rows if version_of(tag)}
        if not hashes:
            return []
        commits = {c.name: c for c in self._untagged(*hashes.values(), walk=False)}
        tagged = [replace(commits[h], tag=tag) for tag, h in hashes.items() if h in commits]
        graph = git(self.folder, "rev-list", "--parents", "--simplify-by-decoration", "--tags")
        return in_order(tagged, {c: rest for c, *rest in map(str.split, graph.splitlines())})

    def branch_commits(self, tip: str) -> list[Revision]:
        """Return a commit and all its first parents, oldest first."""
        return self._commits(self._require(tip))

    def resolve(self, name: str) -> Revision:
        if name.upper() != WORKTREE:
            commit = self._require(name)
            return self._commits(commit, f"{commit}^!")[-1]
        if not self.is_checkout:
            raise KernregError(f"{self} has no working tree. Name two commits, or a checkout.")
        now = datetime.now(UTC)
        return Revision(self._library.name, Kind.COMMIT, WORKTREE, now, "uncommitted changes")

    def select(self, spec: str) -> list[Revision]:
        depths: dict[Revision, int] = {}
        for start, end in terms(spec):
            last = self._require(end)
            chosen = self._commits(last, *self._excluding(start) if start else [f"{last}^!"])
            first = self._depth(last) - len(chosen)
            depths |= {commit: depth for depth, commit in enumerate(chosen, first)}
        if not depths:
            raise empty_range(spec, "commit", self._library.name)
        return sorted(depths, key=depths.__getitem__)

    def between(self, after: Revision, last: Revision) -> list[Revision]:
        """Return `last` and its first parents, except for those that `after` contains."""
        return self._commits(f"{after.commit}..{last.commit}")

    def parents(self, commit: Revision) -> list[Revision]:
        return list(map(self.resolve, git(self.folder, "rev-parse", f"{commit.commit}^@").split()))

    def _commits(self, *names: str) -> list[Revision]:
        return named(self._untagged(*names), self.tags)

    def _untagged(self, *names: str, walk: bool = True) -> list[Revision]:
        name, home = self._library.name, self.home
        return [
            Revision(name, Kind.COMMIT, commit, datetime.fromtimestamp(time, UTC), subject, home)
            for commit, time, subject in first_parents(self.folder, *names, walk=walk)
        ]

    def _excluding(self, start: str) -> list[str]:
        """A start before the first commit is allowed: HEAD~10..HEAD suits a short history too."""
        stepped = STEPPED.fullmatch(start)
        if stepped and not self._hash(start) and not self.is_shallow:
            self._require(stepped["base"])  # This makes a mirror fetch a commit that it lacks.
            return [f"^{found}"] if (found := self._hash(start)) else []
        return [f"^{self._require(start)}"]

    def _require(self, name: str) -> str:
        if name.upper() == WORKTREE:
            raise KernregError(
                "Uncommitted changes are not stored. `kernreg compare --measure` takes them."
            )
        if self._mirror and (stepped := STEPPED.fullmatch(name)):
            self._fetch_unlisted(self._mirror, stepped["base"])
        if commit := self._hash(name):
            return commit
        if self.is_shallow:
            remedy = "It is a shallow clone, which `git fetch --unshallow` completes."
        elif self._hash("HEAD"):
            remedy = "Name a hash, a branch or a tag that it has, with any ~N after it."
        else:
            remedy = "Commit something first."
        raise KernregError(f"{self} has no commit {name!r}. {remedy}")

    def _fetch_unlisted(self, mirror: Mirror, name: str) -> None:
        """A mirror follows branches and tags. It gets a pull request or its commit on demand."""
        with suppress(GitError):
            if request := _PULL_REQUEST.fullmatch(name):
                mirror.fetch(f"+refs/{request[1]}:refs/{request[1]}")
            elif HASH.fullmatch(name) and not self._hash(name):
                mirror.fetch(f"{name}:refs/kernreg/{name}")

    def _hash(self, name: str) -> str | None:
        name = re.sub(r"(?i)^head(?=$|[~^])", "HEAD", name)
        options = ("--verify", "--quiet", "--end-of-options")
        commit = ask(self.folder, "rev-parse", *options, f"{name}^{{commit}}") or ""
        return commit if HASH.fullmatch(commit) else None

    def _depth(self, name: str) -> int:
        options = ("--count", "--first-parent", "--end-of-options")
        return int(git(self.folder, "rev-list", *options, name, "--"))


def _top_of(path: Path) -> Path:
    try:
        bare = git(path, "rev-parse", "--is-bare-repository") == "true"
        return Path(git(path, "rev-parse", "--absolute-git-dir" if bare else "--show-toplevel"))
    except GitError as error:
        raise KernregError(
            f"Cannot read a git repository at {path}: {error}. Name a clone, or its address."
        ) from None
