"""The files of a new workspace, each by its path from the workspace's root."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from kernreg.errors import KernregError
from kernreg.files import write_text
from kernreg.library import ASV_CONFIG, COMMITS, FILE_NAME
from kernreg.workspace import PACKAGE

# A wheel carries these files; an editable install finds them in its checkout.
_STARTER = PACKAGE / "starter" if (PACKAGE / "starter").is_dir() else PACKAGE.parents[1]
# The name that the templates go by.
_SAMPLE = "mykernels"
_NOT_A_LIBRARY = ("benchmarks", "common", "docs", "examples", "kernreg", "test", "tests", "tools")
_IGNORED = ("/.kernreg/", "/html/", "/kernreg-bundle/", "__pycache__/")
_PATH_KEYS = ("repo", "benchmark_dir", "results_dir", "html_dir")

Files = dict[str, str]


def built_in_names() -> list[str]:
    return sorted(path.parent.name for path in _STARTER.glob(f"benchmarks/*/{FILE_NAME}"))


def all_built_in() -> Files:
    return {**_read("benchmarks", "benchmarks"), ASV_CONFIG: _text(_STARTER / ASV_CONFIG)}


def built_in(name: str) -> Files:
    folders = (f"benchmarks/{name}", "benchmarks/common")
    return {path: text for folder in folders for path, text in _read(folder, folder).items()}


def own_library(name: str, package: Path | None, subfolder: str) -> Files:
    """`package` is seen from the workspace, and that from the top of its repository."""
    reserved = name.lower() in ("common", "kernreg") or name.lower().endswith(COMMITS)
    if reserved or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,99}", name):
        raise KernregError(
            f"{name!r} cannot name a library. Give --library a name of letters, digits, '_' and "
            f"'-' that is not common or kernreg, and does not end in {COMMITS}."
        )
    files = _named(name, _read("templates/library", f"benchmarks/{name}"))
    package = package or Path(name.replace("-", "_"))
    settings = f"benchmarks/{name}/{FILE_NAME}"
    edits = {f'"src/{name}" = "{name}"': f"{_quoted(package)} = {_quoted(package.name)}"}
    if subfolder:
        edits['# subfolders = ["python"]'] = f"subfolders = [{_quoted(subfolder)}]"
    for old, new in edits.items():
        files[settings] = files[settings].replace(old, new)
    return files


def root_config(name: str, files: Files) -> Files:
    """The library's asv config, for use at the root."""
    config = json.loads(files[f"benchmarks/{name}/{ASV_CONFIG}"])
    config |= {key: os.path.normpath(f"benchmarks/{name}/{config[key]}") for key in _PATH_KEYS}
    return {ASV_CONFIG: json.dumps(config, indent=4) + "\n"}


def workflows(name: str) -> Files:
    return _named(name, _read("templates/github", ".github/workflows"))


def package_in(root: Path, name: str) -> Path | None:
    """Where a project usually has it. Of several, the one with this name."""
    places = ("src/", "python/", "")
    found = (path.parent for place in places for path in sorted(root.glob(f"{place}*/__init__.py")))
    packages = [p for p in found if p.name.isidentifier() and p.name not in _NOT_A_LIBRARY]
    packages.sort(key=lambda path: path.name.lower() != name.lower().replace("-", "_"))
    return packages[0].relative_to(root) if packages else None


def write(root: Path, files: Mapping[str, str]) -> None:
    """All, or none if any would replace another file."""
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
            ignored.write("\n" * bool(listed) + "\n".join(missing) + "\n")


def _read(folder: str, place: str) -> Files:
    paths = (path for path in sorted((_STARTER / folder).rglob("*")) if path.is_file())
    return {
        f"{place}/{path.relative_to(_STARTER / folder)}": _text(path)
        for path in paths
        if "__pycache__" not in path.parts
    }


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _named(name: str, files: Files) -> Files:
    return {path: text.replace(_SAMPLE, name) for path, text in files.items()}


def _quoted(path: Path | str) -> str:
    return json.dumps(str(path), ensure_ascii=False)
