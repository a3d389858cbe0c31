"""One state of a library: a release or a commit."""

import hashlib
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum

from packaging.version import Version

from kernreg.model.overrides import NO_OVERRIDES, Overrides

# Stands for the hash of a checkout with its uncommitted changes.
WORKTREE = "WORKTREE"
# Stands for the date of a release whose index gives none.
UNDATED = datetime.fromtimestamp(0, UTC)
HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


class Kind(StrEnum):
    RELEASE = "release"
    COMMIT = "commit"


@dataclass(frozen=True)
class Revision:
    """Two of one library are equal if their names and overrides are."""

    library: str = field(compare=False)
    """It is empty for a side of an upgrade on which a program runs."""
    kind: Kind = field(compare=False)
    name: str
    """A version in its normal form, or a full hash."""
    date: datetime = field(default=UNDATED, compare=False)
    """Of a release's first upload, or of the commit."""
    subject: str = field(default="", compare=False)
    home: str = field(default="", compare=False)
    """The web page of a commit's repository."""
    yanked: bool = field(default=False, compare=False)
    """Withdrawn since it was listed. Ranges leave it out, but its results keep their name."""
    overrides: Overrides = NO_OVERRIDES
    """Of one side of a comparison, on top of its library's. No such revision is stored."""
    tag: str = field(default="", compare=False)
    """Of a commit, if one that is a version names it."""

    @property
    def is_commit(self) -> bool:
        return self.kind is Kind.COMMIT

    @property
    def version(self) -> Version:
        """A commit comes after every release."""
        return Version("999999" if self.is_commit else self.name)

    @property
    def commit(self) -> str:
        """The hash by which asv knows it. No other release has a part in that of a release."""
        release = f"{self.library} {self.name}".encode()
        return self.name if self.is_commit else hashlib.sha1(release).hexdigest()

    @property
    def short_name(self) -> str:
        return self.tag or (self.name[:8] if self.is_commit else self.name)

    @property
    def label(self) -> str:
        return (
            f"{self.short_name} with {self.overrides.label}" if self.overrides else self.short_name
        )

    @property
    def day(self) -> str:
        """Empty if it is not known."""
        return "" if self.date == UNDATED else f"{self.date:%Y-%m-%d}"

    @property
    def link(self) -> str:
        return f"{self.home}/commit/{self.name}" if self.home else ""

    def __str__(self) -> str:
        return f"{self.library} {self.label}".lstrip()
