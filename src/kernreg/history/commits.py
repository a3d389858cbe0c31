"""A commit, and the list of a branch's commits that lets stored results do without git."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from kernreg import limits
from kernreg.addresses import is_web_address
from kernreg.documents import parse_date
from kernreg.errors import KernregError
from kernreg.files import read_text, require_format, write_text

FILE_NAME = "commits.txt"
FORMAT = 1
# Stands for the hash of a checkout with its uncommitted changes.
WORKTREE = "WORKTREE"
HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


@dataclass(frozen=True)
class Commit:
    library: str = field(compare=False)
    commit: str
    """Its hash."""
    date: datetime = field(compare=False)
    subject: str = field(compare=False)
    home: str = field(default="", compare=False)
    """The web page of its repository."""

    @property
    def name(self) -> str:
        return self.commit

    @property
    def label(self) -> str:
        return self.commit[:8]

    @property
    def link(self) -> str:
        return f"{self.home}/commit/{self.commit}" if self.home and self.commit != WORKTREE else ""

    def __str__(self) -> str:
        return f"{self.library} {self.label}"


def read_commits(path: Path, library: str) -> list[Commit]:
    """Oldest first. Empty if there is no such file."""
    if not path.exists():
        return []
    return parse_commits(read_text(path, limits.STORED_FILE), library, path)


def parse_commits(text: str, library: str, source: object) -> list[Commit]:
    commits, home = [], ""
    for number, line in enumerate(text.split("\n"), start=1):
        first, second, subject = [*line.strip().split(maxsplit=2), "", "", ""][:3]
        try:
            if first == "format":
                require_format(int(second), FORMAT, source)
            elif first == "home" and is_web_address(second):
                home = second
            elif HASH.fullmatch(first):
                date = parse_date(second)
                commits.append(Commit(library, first, date, subject, home))
            elif first and not first.startswith("#"):
                raise ValueError(line)
        except ValueError:
            raise KernregError(
                f"{source}, line {number}: expected a hash, a date and a subject. Restore the "
                f"file, or delete it and have `kernreg run {library}` write it again."
            ) from None
    return commits


def write_commits(path: Path, commits: Sequence[Commit]) -> None:
    lines = ["# The tracked branch, oldest first. Each run rewrites this file.", f"format {FORMAT}"]
    if home := next((each.home for each in reversed(commits) if each.home), ""):
        lines.append(f"home {home}")
    lines += (f"{c.commit} {c.date:%Y-%m-%dT%H:%M:%SZ} {c.subject}".rstrip() for c in commits)
    write_text(path, "\n".join(lines) + "\n", durable=True)


def spliced(listed: Sequence[Commit], seen: Sequence[Commit]) -> list[Commit]:
    """The list after a look at a clone, which may be shallow, behind, or rewritten."""
    places = {commit: at for at, commit in enumerate(listed)}
    before = listed[: places.get(seen[0], 0)]
    after = listed[places.get(seen[-1], len(listed)) + 1 :]
    return [*before, *seen, *after]
