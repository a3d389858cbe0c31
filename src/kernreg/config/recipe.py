"""Where a library's source is and how it is built: `[repo]` and `[source]` in library.toml."""

import glob
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.requirements import Requirement

from kernreg.addresses import located
from kernreg.config.schema import Table


@dataclass(frozen=True)
class Repo:
    url: str
    """The repository's address or path, or "" if none is known."""
    branch: str
    """The tracked branch, or "" for the repository's default branch."""
    subfolders: tuple[str, ...]
    """The folders in which the project may lie. A commit uses the first one that it has."""
    known_by: tuple[str, ...]
    """Any of these paths tells a clone of this repository from another project of the same name."""

    @classmethod
    def parse(cls, entries: Mapping[str, Any], folder: Path) -> "Repo":
        with Table(entries) as table:
            subfolders = tuple(map(_relative, table.list_of("subfolders", str)))
            known_by = tuple(map(_relative, table.list_of("known_by", str)))
            url = located(table.text("url"), folder)
            return cls(url, table.text("branch"), subfolders, known_by)


@dataclass(frozen=True)
class Recipe:
    """How to make what the workloads import from the project's source."""

    script: Path | None
    files: tuple[str, ...]
    """Patterns of the source files that the build reads."""
    copy: Mapping[str, str]
    """In place of a script: the files and folders to copy, each with its place on Python's path."""
    requires: tuple[Requirement, ...] | None
    """What importing the build needs, or None if that is the same as for the wheel."""
    build_requires: tuple[Requirement, ...]

    @classmethod
    def parse(cls, entries: Mapping[str, Any], folder: Path) -> "Recipe":
        with Table(entries) as table:
            script, files = folder / table.text("script"), table.list_of("files", str)
            places = table.dict_of("copy", str)
            requires = tuple(map(Requirement, table.list_of("requires", str)))
            tools = tuple(map(Requirement, table.list_of("build_requires", str)))
        copy = {_relative(source): _relative(target) for source, target in places.items()}
        if copy and entries.keys() & {"script", "files", "build_requires"}:
            raise ValueError("[source] takes either `copy`, or a `script` with what that needs.")
        if not (copy or script.is_file()):
            raise ValueError("[source] needs `copy`, or a `script` in the library's folder.")
        files = files if "files" in entries else patterns_of(copy) or ("*",)
        needs = requires if "requires" in entries else None
        return cls(None if copy else script, files, copy, needs, tools)


def patterns_of(paths: Iterable[str]) -> tuple[str, ...]:
    """Return patterns that match these files, and everything in these folders."""
    return tuple(glob.escape(path) + below for path in paths for below in ("", "/*"))


def _relative(text: str) -> str:
    path = PurePosixPath(text)
    if not path.parts or path.is_absolute() or ".." in path.parts:
        raise ValueError(f"{text!r} must be a relative path that has a name and no '..'.")
    return str(path)
