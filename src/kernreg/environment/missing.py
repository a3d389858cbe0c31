"""Guessing from a failed import which of its declared requirements a version lacks.

A library declares gigabytes that its kernels never import, so a version first gets just what
library.toml lists. What it declares is installed only once that has proved too little.
"""

import re
import shlex
from collections.abc import Collection, Iterable

from packaging.requirements import Requirement

from kernreg.environment.closure import name_of, satisfies
from kernreg.environment.host import TORCH_STACK
from kernreg.environment.installation import Installation
from kernreg.model.cures import OTHER_TORCH

_MISSING = re.compile(r"No module named '([\w.]+)'")
_MISMATCH = re.compile(r"\b(ImportError|ModuleNotFoundError|AttributeError)\b")
_LACKING_A_NAME = re.compile(r"\b(?:module|from|named) \\?'(\w+)")
# The innermost frame is a package's, and the library called it while being imported.
_RAISED_ON_IMPORT = re.compile(r"\((\w+)/[^()]*, called from [^()]*, in <module>\)")
# If no package is named like the missing module, all absent ones are tried, up to this many.
_MOST_GUESSES = 10


def suggests_a_missing_package(reason: str) -> bool:
    return bool(_MISMATCH.search(reason) or _RAISED_ON_IMPORT.search(reason))


def packages_to_install(
    declared: Iterable[Requirement], installed: Installation, listed: Collection[str], errors: str
) -> list[Requirement]:
    """Return the absent packages that the errors point to, and the `listed` ones that do not fit.

    Only a version that library.toml has listed is replaced, and never one of the host's.
    """
    absent, needs = [], []
    for need in (need for need in declared if name_of(need) not in TORCH_STACK):
        if not (present := installed.find(need.name)):
            absent.append(need)
        elif name_of(need) in listed and not satisfies(present.version, need):
            needs.append(need)
    for module in _MISSING.findall(errors):
        word = _letters(module.partition(".")[0])
        alike = [n for n in absent if word in _letters(n.name) or _letters(n.name) in word]
        needs += alike or (absent if len(absent) <= _MOST_GUESSES else [])
    return list(dict.fromkeys(needs))


def stack_remedy(declared: Iterable[Requirement], installed: Installation, reason: str) -> str:
    """Return a remedy if the error is in a torch or triton that the version has ruled out."""
    named = {*_LACKING_A_NAME.findall(reason), *_RAISED_ON_IMPORT.findall(reason)}
    suspects = (named | ({"torch"} if OTHER_TORCH in reason else set())) & {*TORCH_STACK}
    for need in (need for need in declared if name_of(need) in suspects):
        if (got := installed.find(name_of(need))) and not satisfies(got.version, need):
            asked = f"{name_of(need)}{need.specifier}"
            return f"It declares {asked}, and got {got.version}. Pass --with {shlex.quote(asked)}"
    return ""


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
