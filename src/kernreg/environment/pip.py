"""Running pip, and telling an unreachable index from a package that cannot be had."""

import re
import sys
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from kernreg.environment.installation import Variables
from kernreg.errors import Unavailable
from kernreg.history.index import PIP_OPTIONS, Index
from kernreg.system import cleanup
from kernreg.text import clipped, some


def pip(
    *arguments: str | Path, python: Path | None = None, wanted: str, env: Variables | None = None
) -> str:
    """Run a pip command, for another interpreter if one is given, and return what it printed.

    Raises Unavailable if what is `wanted` cannot be had, and a plain KernregError if nothing
    could be, because the index is unreachable.
    """
    target = ("--python", python) if python else ()
    status, said = cleanup.run(
        [sys.executable, "-m", "pip", *target, *arguments, "--quiet", *PIP_OPTIONS], env=env
    )
    if status == 0:
        return said
    cause = _cause(said)
    for name in re.findall(r"No matching distribution found for ([\w.-]+)", said):
        try:
            Index().files(name)  # pip does not say whether it had an answer
        except Unavailable as refusal:
            cause += f" ({refusal})"
    raise Unavailable(f"Cannot install {wanted}: {cause}")


def exact_version(need: Requirement) -> Version | None:
    pins = (each.version for each in need.specifier if each.operator == "==")
    exact = (Version(each) for each in pins if not each.endswith("*"))
    return next(iter(need.specifier.filter(exact, prereleases=True)), None)


def versions_of(need: Requirement, *options: str, python: Path | None = None) -> list[Version]:
    """Those that meet it and have a wheel, the newest first. Raises Unavailable if none does."""
    early = ["--pre"] if need.specifier.prereleases else []
    # --verbose undoes --quiet, under which pip would not print the list.
    command = ["index", "versions", "--verbose", "--only-binary=:all:", *early, *options, need.name]
    said = pip(*command, python=python, wanted=str(need))
    listed = "".join(re.findall(r"(?m)^Available versions: (.*)", said))
    versions = [Version(text) for text in listed.split(", ") if text]
    if not (meeting := sorted(need.specifier.filter(versions, prereleases=True), reverse=True)):
        raise Unavailable(f"Cannot install {need}: pip has wheels of {some(map(str, versions), 8)}")
    return meeting


def _cause(said: str) -> str:
    lines = [line.strip() for line in said.splitlines() if line.strip()]
    errors = [
        line.removeprefix("ERROR: ")
        for line in lines
        if line.startswith("ERROR: ") and "ResolutionImpossible" not in line
    ]
    diagnosed = " ".join(line.lstrip("×╰─> ") for line in lines if line.startswith(("×", "╰")))
    causes = errors or [diagnosed] * bool(diagnosed) or lines or ["pip gave no reason"]
    return clipped(causes[-1], 500)
