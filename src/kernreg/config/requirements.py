"""What one side of an upgrade installs, and reading that from a requirements file."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from kernreg import limits
from kernreg.errors import KernregError
from kernreg.privacy import conceal
from kernreg.system.files import read_text
from kernreg.text import clipped


class Address(str):
    """A URL or a path. A package from there may be a fork, whatever version it claims."""


# A package's exact version, or else its address or its range of versions.
Wanted = Version | str
ANY_VERSION = "any version"

_PYPI = "https://pypi.org/simple"
_INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[\s=]*([^\0]+)")
_INDEX = re.compile(
    r"(?:^|\s)(-i|-f|--(?:extra-)?index-url|--find-links)[\s=]*(\"[^\"]*\"|'[^']*'|\S+)"
)
_LONG_OPTIONS = {"-i": "--index-url", "-f": "--find-links"}
_EGG = re.compile(r"[#&]egg=([\w.-]+)")
_EXTRAS = re.compile(r"^[\w.-]+\s*\[\s*(\w[^]]*)\]")
_EDITABLE = re.compile(r"(?:-e|--editable)[\s=]*")
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
# How other kinds of package list begin, each with a command that gives a requirements file.
_OTHER_LISTS = {
    r"(name|channels|dependencies):|@EXPLICIT|[\w.-]+=[\w.!+]+=\w+$": (
        "conda run -n NAME pip list --format=freeze"
    ),
    r"(FROM|ARG) ": "docker run --rm --entrypoint python3 IMAGE -m pip freeze",
    r"Package\s+Version": "pip list --format=freeze",
}


@dataclass
class Requirements:
    wanted: dict[str, Wanted] = field(default_factory=dict)
    """What the side wants of each package, by canonical name.

    An index, a requirement for another platform, or an address that names no package may also
    change what is installed, and so each has an entry under its own text.
    """
    installed: set[str] = field(default_factory=set)
    """The names to install. The rest are constraints, which apply only if something needs them."""
    index: list[str] = field(default_factory=list)
    """The options that tell pip where the packages are."""
    extras: dict[str, list[str]] = field(default_factory=dict)
    other_platforms: set[str] = field(default_factory=set)
    """The entries whose environment markers do not hold here."""

    def add(self, name: str, wanted: Wanted, place: str, *, installed: bool = True) -> None:
        """Add an entry. The most exact wins: an address, then `1.0+cu130`, `1.0`, and a range."""
        earlier = self.wanted.setdefault(name, wanted)
        if installed:
            self.installed.add(name)
        if isinstance(earlier, Version) and isinstance(wanted, Version):
            if not (admits(earlier, str(wanted)) or admits(wanted, str(earlier))):
                raise KernregError(f"Fix {place}: {name} is already {earlier}. Keep one.")
            self.wanted[name] = max(earlier, wanted)
        elif isinstance(wanted, Version | Address) and not isinstance(earlier, Address):
            self.wanted[name] = wanted

    def add_index(self, option: str, address: str, shown: str = "") -> None:
        if address.rstrip("/") == _PYPI:  # Leave PyPI to pip, which may use a mirror of it.
            return
        self.wanted[f"the index {shown or address}"] = "used"
        if (word := f"{option}={address}") not in self.index:
            self.index.append(word)

    def add_line(self, line: str, place: str, *, installed: bool = True) -> None:
        name, wanted, applies = _parse(line, place)
        if not applies:
            self.other_platforms.add(name)
        self.add(name, wanted, place, installed=installed)
        self.extras.setdefault(name, []).extend(_EXTRAS.findall(line))

    def needs(self) -> list[Requirement]:
        """Return what pip is to install, in the versions that the side wants."""
        needs = []
        for name in sorted(self.installed - self.other_platforms):
            if isinstance(wanted := self.wanted[name], Address):
                raise KernregError(
                    f"{clipped(name)} comes from an address, and kernreg installs only from an "
                    "index. Make a virtual environment with it, and give its folder."
                )
            extras = ",".join(self.extras.get(name, ()))
            needs.append(Requirement(f"{name}[{extras}]{_specifier(wanted)}"))
        return needs


def admits(wanted: Wanted, version: str) -> bool:
    """Return True if pip would be content with this version from an index."""
    try:
        return SpecifierSet(_specifier(wanted)).contains(version, prereleases=True)
    except (InvalidSpecifier, ValueError):
        return False


def _specifier(wanted: Wanted) -> str:
    return f"=={wanted}" if isinstance(wanted, Version) else wanted.replace(ANY_VERSION, "")


class _Line(NamedTuple):
    text: str
    file: Path
    number: int
    is_constraint: bool

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.number}"


def read_requirements(path: Path) -> Requirements:
    side = Requirements()
    for line in _lines(path, set(), constraints=False):
        if line.text[0] != "-" or "\0" in line.text or _EDITABLE.match(line.text):
            side.add_line(line.text, line.place, installed=not line.is_constraint)
            continue
        for option, value in _INDEX.findall(line.text):
            address = _expanded(shown := _unquoted(value, line.place))
            if os.path.exists(beside := line.file.parent / address):  # noqa: PTH110
                address = str(beside.resolve())
            side.add_index(_LONG_OPTIONS.get(option, option), address, shown)
    return side


def _lines(path: Path, seen: set[tuple[str, bool]], *, constraints: bool) -> Iterator[_Line]:
    if (key := (os.path.realpath(path), constraints)) in seen:
        return
    if len(seen) >= limits.NESTING:
        raise KernregError(f"{path}: over {limits.NESTING} files are included. Merge some of them.")
    seen.add(key)
    continued = ""
    for number, raw in enumerate([*read_text(path).split("\n"), ""], 1):
        text = continued + re.split(r"(?:^|\s)#", raw)[0].strip()
        continued = f"{text[:-1]} " if text.endswith("\\") else ""
        if continued or not text:
            continue
        line = _Line(text, path, number, constraints)
        if not (included := _INCLUDE.fullmatch(text)):
            yield line
            continue
        name = _unquoted(included[2], line.place)
        if not os.path.isfile(file := path.parent / _expanded(name)):  # noqa: PTH113
            raise KernregError(
                f"Fix {line.place}: there is no file {clipped(name)}. Give its path from the "
                "folder of this one, and download it first if it is on the web."
            )
        yield from _lines(file, seen, constraints=included[1] in ("-c", "--constraint"))


def _unquoted(text: str, place: str) -> str:
    try:
        return " ".join(shlex.split(text))
    except ValueError:
        raise KernregError(f"Fix {place}: a quote is not closed.") from None


def _expanded(text: str) -> str:
    """Replace each ${VARIABLE} as pip does. A value in a URL is concealed, as a likely token."""

    def value(variable: re.Match[str]) -> str:
        setting = os.environ.get(variable[1])
        if setting and "://" in text and "://" not in setting:
            conceal([("TOKEN", setting)])
        return setting or variable[0]

    return _VARIABLE.sub(value, text)


def _parse(line: str, place: str) -> tuple[str, Wanted, bool]:
    """Return a line's name, what it wants, and whether it applies on this platform."""
    plain = _EDITABLE.sub("", line, count=1) if _EDITABLE.match(line) else line
    text = re.split(r"\s--", _expanded(plain))[0].strip()
    if re.match(r"(?!-)(?:[./~]|[\w+]+://|[^\s@]*(/|\.whl$))", text):
        egg = _EGG.search(text)
        name = _wheel_name(text) or (canonicalize_name(egg[1]) if egg else text)
        return name, Address(text), True
    try:
        need = Requirement(text)
        applies = not need.marker or need.marker.evaluate()
    except (InvalidRequirement, ValueError, KeyError, RecursionError):
        raise KernregError(
            f"Fix {place}: {clipped(line, 80)!r} is not a requirement. {_remedy(text)}"
        ) from None
    if applies:
        return canonicalize_name(need.name), _wanted(need), True
    return f"{need.name} where {need.marker}", str(_wanted(need)), False


def _remedy(text: str) -> str:
    if variable := _VARIABLE.search(text):
        return f"Set the variable {variable[1]}."
    commands = (command for start, command in _OTHER_LISTS.items() if re.match(start, text))
    return f"Give a file as `{next(commands, 'pip freeze')}` writes it."


def _wanted(need: Requirement) -> Wanted:
    if need.url:
        return Address(need.url)
    for clause in need.specifier:
        with suppress(ValueError):
            if clause.operator in ("==", "==="):
                return Version(clause.version)
    return str(need.specifier) or ANY_VERSION


def _wheel_name(address: str) -> str | None:
    try:
        return parse_wheel_filename(unquote(urlsplit(address).path).rpartition("/")[2])[0]
    except ValueError:
        return None
