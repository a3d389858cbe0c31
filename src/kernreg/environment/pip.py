"""Running pip, and telling an unreachable index from a package that cannot be had."""

import sys
from pathlib import Path

from kernreg.environment.installation import Variables
from kernreg.errors import Unavailable
from kernreg.history.index import Index
from kernreg.system import cleanup

_QUIET = ("--disable-pip-version-check", "--no-input", "--quiet", "--retries", "2")


def pip(
    *arguments: str | Path, python: Path | None = None, wanted: str, env: Variables | None = None
) -> None:
    """Run a pip command, for another interpreter if one is given.

    Raises Unavailable if what is `wanted` cannot be had, and a plain KernregError if nothing
    could be, because the index is unreachable.
    """
    target = ("--python", python) if python else ()
    command = [sys.executable, "-m", "pip", *target, *arguments, *_QUIET]
    status, said = cleanup.run(command, env=env)
    if status == 0:
        return
    index = Index.configured()
    if not index.disabled and index.url.startswith("http"):
        index.page("pip")
    raise Unavailable(f"Cannot install {wanted}: {_cause(said)}")


def _cause(said: str) -> str:
    lines = [line.strip() for line in said.splitlines() if line.strip()]
    errors = [
        line.removeprefix("ERROR: ")
        for line in lines
        if line.startswith("ERROR: ") and "ResolutionImpossible" not in line
    ]
    return (errors or lines or ["pip gave no reason"])[-1][:500]
