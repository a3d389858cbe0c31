"""The list of a branch's commits, which lets stored results do without git."""

from collections.abc import Sequence
from pathlib import Path

from kernreg import limits
from kernreg.addresses import is_web_address
from kernreg.errors import KernregError
from kernreg.model.revision import HASH, Kind, Revision
from kernreg.privacy import scrub
from kernreg.system.documents import parse_date
from kernreg.system.files import read_text, require_format, write_text

FILE_NAME = "commits.txt"
FORMAT = 1


def read_commits(path: Path, library: str) -> list[Revision]:
    """Return the commits oldest first, or none if the file does not exist."""
    if not path.exists():
        return []
    return parse_commits(read_text(path, limits.STORED_FILE), library, path)


def parse_commits(text: str, library: str, source: object) -> list[Revision]:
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
                commits.append(Revision(library, Kind.COMMIT, first, date, subject, home))
            elif first and not first.startswith("#"):
                raise ValueError(line)
        except ValueError:
            raise KernregError(
                f"{source}, line {number}: expected a hash, a date and a subject. Restore the "
                f"file, or delete it and have `kernreg run {library}` write it again."
            ) from None
    return commits


def write_commits(
    path: Path, commits: Sequence[Revision], what: str = "The tracked branch"
) -> None:
    write_text(path, commits_text(commits, what), durable=True)


def commits_text(commits: Sequence[Revision], what: str = "Commits") -> str:
    lines = [f"# {what}, oldest first. Each run rewrites this file.", f"format {FORMAT}"]
    if home := next((commit.home for commit in reversed(commits) if commit.home), ""):
        lines.append(f"home {home}")
    lines += (
        f"{c.commit} {c.date:%Y-%m-%dT%H:%M:%SZ} {scrub(c.subject)}".rstrip() for c in commits
    )
    return "\n".join(lines) + "\n"


def spliced(listed: Sequence[Revision], seen: Sequence[Revision]) -> list[Revision]:
    """Update the list with the commits `seen` in a clone, which may be shallow or rewritten."""
    places = {commit: at for at, commit in enumerate(listed)}
    before = listed[: places.get(seen[0], 0)]
    after = listed[places.get(seen[-1], len(listed)) + 1 :]
    return [*before, *seen, *after]
