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

NO_DEPS = ("--no-deps", "--no-compile")
WHEELS_ONLY = "--only-binary=:all:"


def pip(
    *arguments: str | Path, python: Path | None = None, wanted: str, env: Variables | None = None
) -> str:
    """Run a pip command, for another interpreter if one is given, and return what it printed.

    Raises Unavailable if what is `wanted` cannot be had, and a plain KernregError if nothing
    could be, because the index is unreachable.
    """
    target = ("--python", python) if python else ()
    status, output = cleanup.run(
        [sys.executable, "-m", "pip", *target, *arguments, "--quiet", *PIP_OPTIONS], env=env
    )
    if status == 0:
        return output
    cause = _cause(output)
    for name in re.findall(r"No matching distribution found for ([\w.-]+)", output):
        try:
            Index().files(name)  # pip's message does not say whether an index answered.
        except Unavailable as refusal:
            cause += f" ({refusal})"
    raise Unavailable(f"Cannot install {wanted}: {cause}")


def exact_version(need: Requirement) -> Version | None:
    pins = (clause.version for clause in need.specifier if clause.operator == "==")
    exact = (Version(pin) for pin in pins if not pin.endswith("*"))
    return next(iter(need.specifier.filter(exact, prereleases=True)), None)


def versions_of(need: Requirement, *options: str, python: Path | None = None) -> list[Version]:
    """Return the fitting versions that have a wheel, newest first, or raise Unavailable."""
    pre = ["--pre"] if need.specifier.prereleases else []
    # --verbose undoes --quiet, under which pip would not print the list.
    command = ["index", "versions", "--verbose", WHEELS_ONLY, *pre, *options, need.name]
    output = pip(*command, python=python, wanted=str(need))
    listed = "".join(re.findall(r"(?m)^Available versions: (.*)", output))
    versions = [Version(text) for text in listed.split(", ") if text]
    if not (fitting := sorted(need.specifier.filter(versions, prereleases=True), reverse=True)):
        raise Unavailable(f"Cannot install {need}: pip has wheels of {some(map(str, versions), 8)}")
    return fitting


def _cause(output: str) -> str:
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = [
        line.removeprefix("ERROR: ")
        for line in lines
        if line.startswith("ERROR: ") and "ResolutionImpossible" not in line
    ]
    diagnosed = " ".join(line.lstrip("×╰─> ") for line in lines if line.startswith(("×", "╰")))
    last = lines[-1] if lines else "pip gave no reason"
    return clipped(errors[-1] if errors else diagnosed or last, 500)
