"""One state of a library: a release or a commit."""

import hashlib
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum

from packaging.version import Version

from kernreg.model.overrides import NO_OVERRIDES, Overrides

# This takes the place of a hash for a checkout with its uncommitted changes.
WORKTREE = "WORKTREE"
# This takes the place of the date of a release whose index gives none.
UNDATED = datetime.fromtimestamp(0, UTC)
HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


class Kind(StrEnum):
    RELEASE = "release"
    COMMIT = "commit"


@dataclass(frozen=True)
class Revision:
    """A release or a commit. Two revisions are equal if their names and overrides are."""

    library: str = field(compare=False)
    """The library's name. It is empty for a side of an upgrade that runs a program."""
    kind: Kind = field(compare=False)
    name: str
    """A normalised version, or the full hash of a commit."""
    date: datetime = field(default=UNDATED, compare=False)
    """The time of a release's first upload, or of a commit."""
    subject: str = field(default="", compare=False)
    home: str = field(default="", compare=False)
    """The web page of a commit's repository."""
    yanked: bool = field(default=False, compare=False)
    """The release was withdrawn. Ranges leave it out, but its results stay."""
    overrides: Overrides = NO_OVERRIDES
    """The dependencies of one side of a comparison. A revision that has any is never stored."""
    tag: str = field(default="", compare=False)
    """The commit's version tag, if it has one."""

    @property
    def is_commit(self) -> bool:
        return self.kind is Kind.COMMIT

    @property
    def version(self) -> Version:
        """The version to sort and select by. A commit counts as newer than every release."""
        return Version("999999" if self.is_commit else self.name)

    @property
    def commit(self) -> str:
        """The hash that asv uses. A release's hash is not changed by backports released later."""
        release = f"{self.library} {self.name}".encode()
        return self.name if self.is_commit else hashlib.sha1(release).hexdigest()

    @property
    def short_name(self) -> str:
        return self.tag or (self.name[:8] if self.is_commit else self.name)

    @property
    def label(self) -> str:
        name = self.short_name
        return f"{name} with {self.overrides.label}" if self.overrides else name

    @property
    def day(self) -> str:
        return "" if self.date == UNDATED else f"{self.date:%Y-%m-%d}"

    @property
    def link(self) -> str:
        return f"{self.home}/commit/{self.name}" if self.home else ""

    def __str__(self) -> str:
        return f"{self.library} {self.label}".lstrip()
