"""Which of its own requirements a version lacks, going by how its import has failed.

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
# With no name that is like the missing module's, all are tried, unless there are more than this.
_MOST_GUESSES = 10


def is_for_want_of_a_package(reason: str) -> bool:
    """Whether it may be."""
    return bool(_MISMATCH.search(reason) or _RAISED_ON_IMPORT.search(reason))


def wanted(
    declared: Iterable[Requirement], installed: Installation, ours: Collection[str], reasons: str
) -> list[Requirement]:
    """Of the versions that are there, only those that kernreg has chosen are `ours` to change."""
    found = {
        need: installed.find(need.name) for need in declared if name_of(need) not in TORCH_STACK
    }
    absent = [need for need, own in found.items() if not own]
    needs = [
        need
        for need, own in found.items()
        if own and name_of(need) in ours and not satisfies(own.version, need)
    ]
    for module in _MISSING.findall(reasons):
        word = _letters(module.partition(".")[0])
        alike = [n for n in absent if word in _letters(n.name) or _letters(n.name) in word]
        needs += alike or absent * (len(absent) <= _MOST_GUESSES)
    return list(dict.fromkeys(needs))


def unmet_stack(declared: Iterable[Requirement], installed: Installation, reason: str) -> str:
    """Return a remedy, if the error is with a torch or triton that the version has ruled out."""
    named = {*_LACKING_A_NAME.findall(reason), *_RAISED_ON_IMPORT.findall(reason)}
    lacking = (named | ({"torch"} if OTHER_TORCH in reason else set())) & {*TORCH_STACK}
    for need in (each for each in declared if name_of(each) in lacking):
        if (own := installed.find(name_of(need))) and not satisfies(own.version, need):
            asked = f"{name_of(need)}{need.specifier}"
            return f"It declares {asked}, and got {own.version}. Pass --with {shlex.quote(asked)}"
    return ""


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
