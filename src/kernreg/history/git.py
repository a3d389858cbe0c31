"""Running git."""

import os
import subprocess
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from kernreg import limits
from kernreg.addresses import without_logins
from kernreg.errors import KernregError
from kernreg.text import printable

# git sets these for a hook. If kernreg runs in one, they would name the wrong repository.
_SET_BY_HOOKS = {
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
}
# Reading never refreshes the user's index, and nothing waits for a password.
_QUIET = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
# By default git waits forever for a server that stalls.
_PATIENCE = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "300"}
# git accepts any number as a commit's time, but Python's dates end here.
_END_OF_DATES = datetime(limits.YEARS.stop, 1, 1, tzinfo=UTC).timestamp()


class GitError(KernregError):
    """git has refused. The message is git's own."""


def git(folder: Path, *arguments: str, stdin: bytes = b"", into: IO[bytes] | None = None) -> str:
    """Return what git printed, without the last newline. File names keep their bytes."""
    env = {name: value for name, value in os.environ.items() if name not in _SET_BY_HOOKS}
    try:
        done = subprocess.run(
            ["git", "-C", folder, *arguments],
            env=_PATIENCE | env | _QUIET,
            input=stdin,
            stdout=into or subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    except FileNotFoundError:
        raise GitError("git is not installed, or is not on PATH") from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines() or ["git gave no reason"]
        cause = next((line for line in lines if line.startswith("fatal: ")), lines[-1])
        raise GitError(printable(without_logins(cause.removeprefix("fatal: ").rstrip("."))))
    return os.fsdecode(done.stdout or b"").removesuffix("\n")


def ask(folder: Path, *arguments: str) -> str | None:
    """Run git, and return None if it fails."""
    try:
        return git(folder, *arguments)
    except GitError:
        return None


def is_repository(folder: Path) -> bool:
    """Return whether this is the top folder of a checkout or a bare repository."""
    return (folder / ".git").exists() or (folder / "objects").is_dir()


def first_parents(folder: Path, *names: str, walk: bool = True) -> list[tuple[str, int, str]]:
    """Return the hash, time and subject of each first-parent commit, oldest first."""
    options = ("--first-parent", "--reverse", "--timestamp", "--format=oneline", "--encoding=UTF-8")
    walking = "--do-walk" if walk else "--no-walk"
    listing = git(folder, "rev-list", *options, walking, "--end-of-options", *names, "--")
    rows = (f"{line} ".split(" ", 2) for line in listing.split("\n") if line)
    return [
        (commit, int(time) if int(time) < _END_OF_DATES else 0, printable(subject).strip())
        for time, commit, subject in rows
    ]
