"""The order of commits in a git repository that is already on this machine."""

import os
import subprocess
from pathlib import Path


def first_parents(repository: Path, branch: str | None) -> list[str] | None:
    """A branch's own commits, oldest first. None unless the repository has all of them.

    With no branch it takes git's default one, or else main, master or HEAD.
    """
    if not ((repository / ".git").exists() or (repository / "objects").is_dir()):
        return None
    if _git(repository, "rev-parse", "--is-shallow-repository") != ["false"]:
        return None
    default = _git(repository, "config", "init.defaultBranch") or []
    names = [branch, f"origin/{branch}"] if branch else [*default, "main", "master", "HEAD"]
    listings = (
        _git(repository, "rev-list", "--first-parent", "--reverse", "--end-of-options", name, "--")
        for name in names
    )
    return next(filter(None, listings), None)


def _git(repository: Path, *arguments: str) -> list[str] | None:
    # In a hook, git's own variables would name another repository.
    env = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE")}
    try:
        done = subprocess.run(
            ["git", "-C", repository, *arguments], env=env, capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.decode().split()
