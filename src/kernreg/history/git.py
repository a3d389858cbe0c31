"""The order of commits in a git repository that is already on this machine."""

import os
import subprocess
from pathlib import Path


def first_parents(repository: Path, branch: str | None) -> dict[str, str]:
    """A branch's own commits and their subjects, oldest first. Empty if any is missing.

    With no branch it takes git's default one, or else main, master or HEAD.
    """
    if not ((repository / ".git").exists() or (repository / "objects").is_dir()):
        return {}
    if _git(repository, "rev-parse", "--is-shallow-repository") != ["false"]:
        return {}
    default = _git(repository, "config", "init.defaultBranch") or []
    names = [branch, f"origin/{branch}"] if branch else [*default, "main", "master", "HEAD"]
    options = ("--first-parent", "--reverse", "--format=oneline", "--encoding=UTF-8")
    listings = (
        _git(repository, "rev-list", *options, "--end-of-options", name, "--") for name in names
    )
    lines: list[str] = next(filter(None, listings), [])
    return dict(line.partition(" ")[::2] for line in lines)


def _git(repository: Path, *arguments: str) -> list[str] | None:
    # In a hook, git's own variables would name another repository.
    env = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE")}
    try:
        done = subprocess.run(
            ["git", "-C", repository, *arguments], env=env, capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    return [line for line in done.stdout.decode(errors="replace").split("\n") if line]
