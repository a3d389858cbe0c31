"""Reading a requirements file, or what `pip freeze` prints."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from kernreg import limits
from kernreg.errors import KernregError
from kernreg.system.files import read_text
from kernreg.text import clipped

# A package's version, or if it is not pinned to one, what the file says in its place.
Wanted = Version | str

_INCLUDE = re.compile(r"(?:-r|--requirement|-c|--constraint)[\s=]*([^\0]+)")
_INDEX = re.compile(r"(?:-i|-f|--(?:extra-)?index-url|--find-links)[\s=]*(.+)")
_EGG = re.compile(r"[#&]egg=([\w.-]+)")
_EDITABLE = re.compile(r"(?:-e|--editable)[\s=]*")


def read_requirements(path: Path) -> dict[str, Wanted]:
    """By canonical name. Whatever else may change what is installed stands for its own name.

    That is an index, a requirement for another platform, or an address that names no package.
    """
    wanted: dict[str, Wanted] = {}
    for place, line in _lines(path, set()):
        for name, own in _parse(line, place):
            earlier = wanted.setdefault(name, own)
            if isinstance(own, Version):
                if isinstance(earlier, Version) and earlier != own:
                    raise KernregError(f"Fix {place}: {name} is already {earlier}. Keep one.")
                wanted[name] = own
    return wanted


def _lines(path: Path, read: set[str]) -> Iterator[tuple[str, str]]:
    if (real := os.path.realpath(path)) in read:
        return
    if len(read) >= limits.NESTING:
        raise KernregError(f"{path} is one of over {limits.NESTING} files. Join them into fewer.")
    read.add(real)
    begun = ""
    for number, text in enumerate([*read_text(path).split("\n"), ""], 1):
        line = begun + re.split(r"(?:^|\s)#", text)[0].strip()
        begun = f"{line[:-1]} " if line.endswith("\\") else ""
        if line and not begun:
            if included := _INCLUDE.fullmatch(line):
                yield from _lines(path.parent / included[1], read)
            elif line[0] != "-" or "\0" in line or _EDITABLE.match(line) or _INDEX.match(line):
                yield f"{path}, line {number}", line


def _parse(line: str, place: str) -> Iterator[tuple[str, Wanted]]:
    if index := _INDEX.fullmatch(line):
        yield f"the index {index[1]}", "used"
        return
    plain = _EDITABLE.sub("", line, count=1) if _EDITABLE.match(line) else line
    text = re.split(r"\s--", plain)[0].strip()
    if re.match(r"(?!-)(?:[./~]|[\w+]+://|[^\s@]*(/|\.whl$))", text):
        egg = _EGG.search(text)
        yield _wheel(text) or (canonicalize_name(egg[1]) if egg else text, text)
        return
    try:
        need = Requirement(text)
        applies = not need.marker or need.marker.evaluate()
    except (InvalidRequirement, ValueError, KeyError, RecursionError):
        raise KernregError(
            f"Fix {place}: {clipped(line, 80)!r} is no requirement. Give a file as `pip freeze` "
            "writes it."
        ) from None
    if applies:
        yield canonicalize_name(need.name), _wanted(need)
    else:
        yield f"{need.name} where {need.marker}", str(_wanted(need))


def _wanted(need: Requirement) -> Wanted:
    if need.url:
        return wheel[1] if (wheel := _wheel(need.url)) else need.url
    for each in need.specifier:
        with suppress(ValueError):
            if each.operator in ("==", "==="):
                return Version(each.version)
    return str(need.specifier) or "any version"


def _wheel(address: str) -> tuple[str, Version] | None:
    try:
        return parse_wheel_filename(unquote(urlsplit(address).path).rpartition("/")[2])[:2]
    except ValueError:
        return None
