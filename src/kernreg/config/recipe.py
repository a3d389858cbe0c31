"""Where a library's source is, and what is made of it: `[repo]` and `[source]` in library.toml."""

import glob
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.requirements import Requirement

from kernreg.addresses import located
from kernreg.config.schema import Schema, check_types

_REPO: Schema = {
    "url": (str, None),
    "branch": (str, None),
    "subfolders": (list, str),
    "known_by": (list, str),
}
_SOURCE: Schema = {
    "script": (str, None),
    "files": (list, str),
    "copy": (dict, str),
    "requires": (list, str),
    "build_requires": (list, str),
}


@dataclass(frozen=True)
class Repo:
    url: str
    """Or a path. Empty if none is known."""
    branch: str
    """Whose history is tracked. Empty for the repository's default."""
    subfolders: tuple[str, ...]
    """Where in it the project lies, or lay. The first that a commit has counts."""
    known_by: tuple[str, ...]
    """Paths, any of which tells a clone of it from another project of the same name."""

    @classmethod
    def parse(cls, table: Mapping[str, Any], folder: Path) -> "Repo":
        check_types(table, _REPO)
        url = located(table.get("url", ""), folder)
        subfolders, known_by = (
            tuple(map(_inside, table.get(k, []))) for k in ("subfolders", "known_by")
        )
        return cls(url, table.get("branch", ""), subfolders, known_by)


@dataclass(frozen=True)
class Recipe:
    """How to make what the workloads import from the project's source."""

    script: Path | None
    files: tuple[str, ...]
    """Patterns of the files that it takes."""
    copy: Mapping[str, str]
    """If there is no script: files and folders of the source, each with its place on the path."""
    requires: tuple[Requirement, ...] | None
    """None for those of the wheel."""
    build_requires: tuple[Requirement, ...]

    @classmethod
    def parse(cls, table: Mapping[str, Any], folder: Path) -> "Recipe":
        check_types(table, _SOURCE)
        copy = {_inside(old): _inside(new) for old, new in table.get("copy", {}).items()}
        if copy and table.keys() & {"script", "files", "build_requires"}:
            raise ValueError("[source] takes either `copy`, or a `script` with what that needs.")
        script = None if copy else folder / table.get("script", "")
        if script and not script.is_file():
            raise ValueError("[source] needs `copy`, or a `script` in the library's folder.")
        return cls(
            script,
            patterns_of(copy) or tuple(table.get("files", ["*"])),
            copy,
            tuple(map(Requirement, table["requires"])) if "requires" in table else None,
            tuple(map(Requirement, table.get("build_requires", []))),
        )


def patterns_of(paths: Iterable[str]) -> tuple[str, ...]:
    """That match these files, and all in these folders."""
    return tuple(glob.escape(path) + below for path in paths for below in ("", "/*"))


def _inside(text: str) -> str:
    path = PurePosixPath(text)
    if not path.parts or path.is_absolute() or ".." in path.parts:
        raise ValueError(f"{text!r} must be a relative path that has a name and no '..'.")
    return str(path)
