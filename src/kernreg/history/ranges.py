"""Git's names for commits and ranges, and what they mean in a list of releases or commits."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

from packaging.version import Version

from kernreg.errors import KernregError, did_you_mean
from kernreg.history import commits
from kernreg.history.commits import Commit, read_commits
from kernreg.history.releases import Release, read_releases

# One state of a library. Each has a `commit` (asv's hash), a `date`, a `name` and a short `label`.
Edition: TypeAlias = Release | Commit

DEFAULT_RANGE = "HEAD~4..HEAD"
STEPPED = re.compile(r"(?P<base>[^~^]+)(?P<steps>(?:\^|~\d{0,9})*)")
_FORMS = "Write a version or a hash, HEAD, HEAD~3, or a range such as HEAD~10..HEAD."


def terms(spec: str) -> Iterator[tuple[str | None, str]]:
    """The start and end of each range. Unlike in git, a lone name has no ancestors with it."""
    for term in spec.replace(",", " ").split():
        start, dots, end = term.removesuffix("^!").partition("..")
        if ".." in end or end.startswith("."):
            raise KernregError(f"{term!r} is not a range. {_FORMS}")
        yield (start or "HEAD", end or "HEAD") if dots else (None, start)


def empty_range(spec: str, kind: str, library: str) -> KernregError:
    return KernregError(
        f"The range {spec!r} holds no {kind} of {library}. "
        "A..B runs from just after the older A up to the newer B."
    )


class History:
    """A library's releases in version order, or its stored commits. HEAD is the last."""

    def __init__(self, library: str, editions: Sequence[Edition]) -> None:
        self.library = library
        self.editions = tuple(e for e in editions if not (isinstance(e, Release) and e.yanked))
        self.by_commit = {edition.commit: edition for edition in editions}
        self.ranks = {edition: rank for rank, edition in enumerate(editions)}
        if not self.editions:
            raise KernregError(f"{library} lists no releases. Run `kernreg refresh {library}`.")
        self.of_commits = isinstance(editions[0], Commit)

    @classmethod
    def read(cls, path: Path, library: str) -> "History":
        if path.name != commits.FILE_NAME:
            return cls(library, read_releases(path, library))
        if not (listed := read_commits(path, library)):
            raise KernregError(
                f"No commits of {library} are stored. `kernreg run {library}` measures some."
            )
        return cls(library, listed)

    def resolve(self, name: str) -> Edition:
        """The one named by a version, a hash or HEAD, with any `~N` or `^` after it."""
        edition = self._walk(name)
        if edition is None:
            raise KernregError(
                f"{name} lies before {self.editions[0]}, the first {self._kind}. Name a later one."
            )
        return edition

    def select(self, spec: str) -> list[Edition]:
        """Those that names and ranges, separated by commas or spaces, add up to."""
        chosen: set[Edition] = set()
        for start, end in terms(spec):
            last = self.resolve(end)
            # A start before the first is allowed: HEAD~10..HEAD suits a short history too.
            chosen.update(self.between(self._walk(start), last) if start else [last])
        if not chosen:
            raise empty_range(spec, self._kind, self.library)
        return sorted(chosen, key=self.ranks.__getitem__)

    def between(self, after: Edition | None, last: Edition) -> list[Edition]:
        first = self.ranks[after] if after else -1
        return [each for each in self.editions if first < self.ranks[each] <= self.ranks[last]]

    @property
    def _kind(self) -> str:
        return "commit" if self.of_commits else "release"

    def _walk(self, name: str) -> Edition | None:
        match = STEPPED.fullmatch(name)
        if not match:
            raise KernregError(f"{name!r} does not name a {self._kind}. {_FORMS}")
        base = self._base(match["base"])
        steps = sum(int(count or 1) for count in re.findall(r"[~^](\d*)", match["steps"]))
        if not steps:
            return base
        older = [each for each in self.editions if self.ranks[each] < self.ranks[base]]
        return older[-steps] if steps <= len(older) else None

    def _base(self, name: str) -> Edition:
        if name.upper() == "HEAD":
            return self.editions[-1]
        version = _as_version(name)
        for commit, each in self.by_commit.items():
            hashed = len(name) >= 6 and commit.startswith(name.lower())
            if hashed or (isinstance(each, Release) and each.version == version):
                return each
        if self.of_commits:
            raise KernregError(
                f"The stored commits of {self.library} have no {name!r}. Name a hash on the "
                "tracked branch, or give --repo."
            )
        names = ["HEAD", *(each.name for each in self.editions)]
        raise KernregError(
            f"{self.library} has no release {name!r}.{did_you_mean(name, names)} The list runs "
            f"from {names[1]} to {names[-1]}; `kernreg refresh {self.library}` adds newer ones, "
            "and --repo takes commits."
        )


def _as_version(name: str) -> Version | None:
    try:
        return Version(name)
    except ValueError:
        return None
