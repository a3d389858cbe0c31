"""The files that `kernreg init` writes, each under its path from the workspace's root."""

import json
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from kernreg.config.existing import Existing, quoted
from kernreg.config.library import ASV_CONFIG, COMMITS, RELEASE_LIST, Library
from kernreg.config.settings import FILE_NAME
from kernreg.config.workspace import PACKAGE, Workspace
from kernreg.errors import KernregError
from kernreg.system.documents import parse_edited
from kernreg.system.files import files_in, read_text, write_text

# A wheel carries these files; an editable install finds them in its checkout.
_STARTER = PACKAGE / "starter" if (PACKAGE / "starter").is_dir() else PACKAGE.parents[1]
# The templates use this name in place of the library's.
_SAMPLE = "mykernels"
# The folders and modules that commonly lie beside a library, and are not part of it.
NOT_A_LIBRARY = (
    *("bench", "benchmark", "benchmarks", "common", "conftest", "docs", "examples", "kernreg"),
    *("noxfile", "scripts", "setup", "test", "tests", "tools"),
)
_IGNORED = ("/.kernreg/", "/html/", "/kernreg-bundle/", "__pycache__/")
_PATH_KEYS = ("repo", "benchmark_dir", "results_dir", "html_dir")

Files = dict[str, str]


def built_in_names() -> list[str]:
    return Workspace(_STARTER).library_names()


def all_built_in() -> Files:
    return {**_read("benchmarks", "benchmarks"), ASV_CONFIG: _text(_STARTER / ASV_CONFIG)}


def built_in(name: str) -> Files:
    library = Library.load(_STARTER / "benchmarks" / name)
    folders = [f"benchmarks/{folder.name}" for folder in library.folders]
    return {path: text for folder in folders for path, text in _read(folder, folder).items()}


def is_clone_of(name: str, project: Path) -> bool:
    """Whether this is the repository of a built-in library, and not just of the same name."""
    known_by = Library.load(_STARTER / "benchmarks" / name).repo.known_by
    return any((project / path).exists() for path in known_by)


def built_in_on_commits(name: str) -> Files:
    """Return a built-in library that tracks the commits of the repository around the workspace."""
    files, folder = built_in(name), f"benchmarks/{name}"
    del files[f"{folder}/{RELEASE_LIST}"]
    settings, config = f"{folder}/{FILE_NAME}", f"{folder}/{ASV_CONFIG}"
    no_releases = "releases = false  # Track commits, and not releases."
    text = re.sub(r"(?m)^format = .*", rf"\g<0>\n{no_releases}", files[settings])
    text = re.sub(r"(?m)^(\[repo\]\nurl = ).*", r'\1"../.."', text)
    return files | {settings: text, config: _template(name)[config]}


def own_library(name: str, modules: Sequence[Path], prefix: str) -> Files:
    """Return a new library. `modules` and `prefix`, the workspace, start at the repository."""
    reserved = name.lower() in ("common", "kernreg") or name.lower().endswith(COMMITS)
    if reserved or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,99}", name):
        raise KernregError(
            f"{name!r} cannot name a library. Give --library a name of letters, digits, '_' and "
            f"'-' that is not common or kernreg, and does not end in {COMMITS}."
        )
    files = _template(name)
    paths = [*modules, Path(prefix, "benchmarks", name, "example_kernel.py")]
    places = "".join(f"{quoted(path)} = {quoted(path.name)}\n" for path in paths)
    files[f"benchmarks/{name}/{FILE_NAME}"] += places
    return files


def offering(existing: Existing, files: Files, name: str, prefix: str) -> Files:
    """Add the repository's own benchmarks to library.toml, as comments to be uncommented."""
    path = f"benchmarks/{name}/{FILE_NAME}"
    top, gap, rest = files[path].partition("\n\n")
    settings = existing.settings(Path(prefix, path).parent)
    return files | {path: f"{top}\n{settings}{gap[1:]}{rest}{existing.tables()}"}


def root_config(name: str, files: Files) -> Files:
    """Return the library's asv config with its paths adjusted to the workspace's root."""
    config = json.loads(files[f"benchmarks/{name}/{ASV_CONFIG}"])
    config |= {key: os.path.normpath(f"benchmarks/{name}/{config[key]}") for key in _PATH_KEYS}
    return {ASV_CONFIG: json.dumps(config, indent=4) + "\n"}


def is_left_over(config: Path) -> bool:
    """Whether a root config is unedited, and belongs to a library that has been deleted."""
    text = config.read_text("utf-8", "replace") if config.is_file() else ""
    named = re.search(r'"project": "([\w-]+)"', text)
    if not named or (config.parent / "benchmarks" / (name := named[1])).exists():
        return False
    written = [_template(name), built_in(name)] if name in built_in_names() else [_template(name)]
    return any(root_config(name, files) == {ASV_CONFIG: text} for files in written)


def declared_name(project: Path) -> str:
    """Return the project's name in pyproject.toml, with underscores, or "" if it has none."""
    if (path := project / "pyproject.toml").is_file():
        match parse_edited(read_text(path), path, tomllib.loads):
            case {"project": {"name": str(name)}} | {"tool": {"poetry": {"name": str(name)}}}:
                return canonicalize_name(name).replace("-", "_")
    return ""


def workflows(name: str) -> Files:
    return _named(name, _read("templates/github", ".github/workflows"))


def modules_in(project: Path, name: str) -> list[Path]:
    """Return a project's top-level packages, or else its modules. One called `name` comes first."""
    folders = [project / "src", project / "python", project]
    packages = [path.parent for folder in folders for path in sorted(folder.glob("*/__init__.py"))]
    modules = [path for folder in folders for path in sorted(folder.glob("*.py"))]
    for paths in (packages, modules):
        usable = [path for path in paths if path.stem.isidentifier()]
        if found := {p.name: p for p in reversed(usable) if p.stem not in NOT_A_LIBRARY}:
            wanted = name.lower().replace("-", "_")
            ordered = sorted(found.values(), key=lambda path: (path.stem.lower() != wanted, path))
            return [path.relative_to(project) for path in ordered]
    return []


def write(root: Path, files: Mapping[str, str]) -> None:
    """Write all the files, or none of them if any would replace a different file."""
    workspace = Workspace(root)
    for folder in () if workspace.library_names() else (workspace.results, workspace.html):
        if any(folder.glob("*")):
            raise KernregError(
                f"{folder} has other files, and kernreg would write among them. Give the workspace "
                "a folder of its own: `kernreg init DIR --library NAME`."
            )
    for path, text in files.items():
        if (root / path).exists() and (root / path).read_bytes() != text.encode():
            raise KernregError(f"{root / path} already exists. Move it away, or name a new folder.")
    for path, text in files.items():
        write_text(root / path, text)
    (root / "results").mkdir(exist_ok=True)
    with (root / ".gitignore").open("a+", encoding="utf-8", errors="replace") as ignored:
        ignored.seek(0)
        listed = ignored.read().split()
        if missing := [pattern for pattern in _IGNORED if pattern not in listed]:
            ignored.write(("\n" if listed else "") + "\n".join(missing) + "\n")


def _read(folder: str, place: str) -> Files:
    paths = files_in(_STARTER / folder)
    return {f"{place}/{path}": _text(_STARTER / folder / path) for path in paths}


def _template(name: str) -> Files:
    return _named(name, _read("templates/library", f"benchmarks/{name}"))


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _named(name: str, files: Files) -> Files:
    return {path: text.replace(_SAMPLE, name) for path, text in files.items()}
