"""Git's names for commits and ranges, and what they mean in a list of releases or commits."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from kernreg.errors import KernregError, did_you_mean
from kernreg.history import commits
from kernreg.history.commits import read_commits
from kernreg.history.releases import read_releases
from kernreg.history.tags import named, read_tags, version_of
from kernreg.model.revision import Kind, Revision

DEFAULT_RANGE = "HEAD~4..HEAD"
STEPPED = re.compile(r"(?P<base>[^~^]+)(?P<steps>(?:\^|~\d{0,9})*)")
_FORMS = "Write a version or a hash, HEAD, HEAD~3, or a range such as HEAD~10..HEAD."


def terms(spec: str) -> Iterator[tuple[str | None, str]]:
    """Yield the start and end of each range. Unlike in git, a lone name brings no ancestors."""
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

    branch = "HEAD"

    def __init__(
        self, library: str, revisions: Sequence[Revision], tags: Sequence[Revision] = ()
    ) -> None:
        """The `tags` may be off the branch. Such a tag can be named, but cannot bound a range."""
        self.library, self._tags = library, {tagged.tag: tagged for tagged in tags}
        self.revisions = tuple(revision for revision in revisions if not revision.yanked)
        self.by_commit = {revision.commit: revision for revision in revisions}
        self.ranks = {revision: rank for rank, revision in enumerate(revisions)}
        if not self.revisions:
            raise KernregError(f"{library} lists no releases. Run `kernreg refresh {library}`.")
        self._kind = revisions[0].kind

    @classmethod
    def read(cls, path: Path, library: str) -> "History":
        if path.name != commits.FILE_NAME:
            return cls(library, read_releases(path, library))
        if not (listed := read_commits(path, library)):
            raise KernregError(
                f"No commits of {library} are stored. `kernreg run {library}` measures some."
            )
        tags = read_tags(path.parent, library)
        return cls(library, named(listed, tags), tags)

    def resolve(self, name: str) -> Revision:
        """Return the revision that a version, a hash or HEAD names, with any `~N` or `^`."""
        revision = self._tags.get(name) or self._walk(name)
        if revision is None:
            raise KernregError(
                f"{name} lies before {self.revisions[0]}, the first {self._kind}. Name a later one."
            )
        return revision

    def select(self, spec: str) -> list[Revision]:
        """Return the union of the names and ranges, which commas or spaces separate."""
        chosen: set[Revision] = set()
        for start, end in terms(spec):
            last = self.resolve(end)
            if last not in self.ranks:
                raise KernregError(f"{end} is off the tracked branch. Give --repo.")
            # A start before the first is allowed: HEAD~10..HEAD suits a short history too.
            chosen.update(self.between(self._walk(start), last) if start else [last])
        if not chosen:
            raise empty_range(spec, self._kind, self.library)
        return sorted(chosen, key=self.ranks.__getitem__)

    def branch_commits(self, tip: str) -> list[Revision]:
        return self.between(None, self.resolve(tip))

    def between(self, after: Revision | None, last: Revision) -> list[Revision]:
        first = self.ranks[after] if after else -1
        return [r for r in self.revisions if first < self.ranks[r] <= self.ranks[last]]

    def _walk(self, name: str) -> Revision | None:
        match = STEPPED.fullmatch(name)
        if not match:
            raise KernregError(f"{name!r} does not name a {self._kind}. {_FORMS}")
        base = self._base(match["base"])
        steps = sum(int(count or 1) for count in re.findall(r"[~^](\d*)", match["steps"]))
        if not steps:
            return base
        older = [revision for revision in self.revisions if self.ranks[revision] < self.ranks[base]]
        return older[-steps] if steps <= len(older) else None

    def _base(self, name: str) -> Revision:
        if name.upper() == "HEAD":
            return self.revisions[-1]
        version = version_of(name)
        for commit, revision in self.by_commit.items():
            has_hash = len(name) >= 6 and commit.startswith(name.lower())
            its_version = version_of(revision.tag) if revision.is_commit else revision.version
            if has_hash or (version and version == its_version):
                return revision
        raise self.unknown(name)

    def unknown(self, name: str) -> KernregError:
        if self._kind is Kind.COMMIT:
            return KernregError(
                f"The stored commits of {self.library} have no {name!r}. Name a tag that is a "
                "version, or a hash on the tracked branch, or give --repo."
            )
        names = ["HEAD", *(release.name for release in self.revisions)]
        return KernregError(
            f"{self.library} has no release {name!r}.{did_you_mean(name, names)} The list runs "
            f"from {names[1]} to {names[-1]}; `kernreg refresh {self.library}` adds newer ones, "
            "and --repo takes commits."
        )
