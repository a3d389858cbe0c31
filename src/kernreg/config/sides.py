"""Reading a side of an upgrade: a requirements file, a pin, a lock or a virtual environment."""

import json
import os
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from importlib.metadata import Distribution
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.utils import canonicalize_name
from packaging.version import Version

from kernreg import limits
from kernreg.config.requirements import Address, Requirements, Wanted, read_requirements
from kernreg.errors import KernregError
from kernreg.system.documents import MISSHAPEN, parse_edited
from kernreg.system.files import read_text
from kernreg.text import clipped

_Table = Mapping[str, Any]


def read_side(text: str) -> Requirements:
    path = Path(text)
    if os.path.isdir(text):  # noqa: PTH112
        side = _of_virtualenv(path)
    elif os.path.exists(text):  # noqa: PTH110
        side = _of_lock(path) if path.suffix in (".toml", ".lock") else read_requirements(path)
    elif "==" in text:
        (side := Requirements()).add_line(text, "the argument")
    else:
        raise KernregError(
            f"There is no file or folder {clipped(text)}. Give a requirements file, a lock file, a "
            "virtual environment, or a pin such as vllm==0.34.0."
        )
    if not side.installed:
        raise KernregError(f"{text} names no package. Give another file.")
    return side


def _of_virtualenv(folder: Path) -> Requirements:
    """Read the metadata of an environment's packages, without running or changing anything."""
    sites = [
        str(site) for site in folder.glob("lib/*/site-packages") if not site.parent.is_symlink()
    ]
    if not sites:
        raise KernregError(
            f"{folder} is not a virtual environment. Name the folder that holds bin/ and lib/."
        )
    config, side = folder / "pyvenv.cfg", Requirements()
    remedy = f"Give a file as `{folder}/bin/python -m pip freeze` writes it."
    if config.exists() and re.search(r"(?i)system-site-packages\s*=\s*true", read_text(config)):
        raise KernregError(f"{folder} has the system's packages too. {remedy}")
    try:
        for package in Distribution.discover(path=sites):
            if not package.read_text("METADATA") and not package.read_text("PKG-INFO"):
                continue  # An interrupted uninstall leaves such a folder, and pip passes over it.
            origin = package.read_text("direct_url.json")
            wanted = _address(json.loads(origin)) if origin else Version(package.version)
            side.add(canonicalize_name(package.name), wanted, str(folder))
    except MISSHAPEN:
        raise KernregError(f"A package in {folder} has damaged metadata. {remedy}") from None
    return side


def _of_lock(path: Path) -> Requirements:
    lock = parse_edited(read_text(path, limits.STORED_FILE), path, _toml_or_nothing)
    side = Requirements()
    try:
        if "lock-version" in lock:
            packages = list(_of_pylock(lock))
        elif "version" in lock and "package" in lock:
            packages = list(_of_uv_lock(lock, path))
        else:
            raise KernregError(
                f"{path} is not a pylock.toml or uv.lock. Give the folder of its virtual "
                "environment, or a file as `pip freeze` writes it there."
            )
        for name, wanted, index in packages:
            side.add(canonicalize_name(name), wanted, str(path))
            if index:
                side.add_index("--extra-index-url", index)
    except MISSHAPEN:
        raise KernregError(
            f"{path} is damaged. Write it again with the tool that made it."
        ) from None
    return side


def _toml_or_nothing(text: str) -> _Table:
    """Some other tools write their lock files in JSON, which must not be reported as bad TOML."""
    return {} if text.lstrip().startswith("{") else tomllib.loads(text)


def _of_pylock(lock: _Table) -> Iterator[tuple[str, Wanted, str]]:
    """Yield what is installed by default: no extra, and the default groups (PEP 751)."""
    chosen = {"extras": frozenset(), "dependency_groups": frozenset(lock.get("default-groups", ()))}
    for package in lock["packages"]:
        if "marker" not in package or Marker(package["marker"]).evaluate(chosen, "lock_file"):
            source = package.get("vcs") or package.get("directory") or package.get("archive")
            wanted = _address(source) if source else Version(package["version"])
            yield package["name"], wanted, package.get("index", "")


def _of_uv_lock(lock: _Table, path: Path) -> Iterator[tuple[str, Wanted, str]]:
    """Yield what the projects need on this platform, with all of their extras and groups."""
    if lock.get("conflicts"):
        raise KernregError(
            f"{path} has extras or groups that exclude each other. Give a file as "
            "`uv export --extra NAME` writes it."
        )
    named = defaultdict(list)
    for package in lock["package"]:
        named[package["name"]].append(package)
    members = lock.get("manifest", {}).get("members", ())
    needs = [
        {**package, "extra": list(package.get("optional-dependencies", ()))}
        for package in lock["package"]
        if package["name"] in members or "." in package["source"].values()
    ]
    needs += [
        need
        for project in needs
        for group in project.get("dev-dependencies", {}).values()
        for need in group
    ]
    followed: set[tuple[int, str]] = set()
    while needs:
        need = needs.pop()
        if "marker" in need and not Marker(need["marker"]).evaluate():
            continue
        keys = need.keys() & {"version", "source"}
        (package,) = (p for p in named[need["name"]] if all(p[key] == need[key] for key in keys))
        lists = {"": package.get("dependencies", []), **package.get("optional-dependencies", {})}
        for extra in ("", *need.get("extra", ())):
            if (id(package), extra) not in followed:
                followed.add((id(package), extra))
                needs += lists.get(extra, [])
        if registry := package["source"].get("registry"):
            yield package["name"], Version(package["version"]), registry
        elif "virtual" not in package["source"]:
            yield package["name"], Address(next(iter(package["source"].values()))), ""


def _address(source: _Table) -> Address:
    """Return the place and the commit that pylock.toml or direct_url.json gives."""
    commit = source.get("commit-id") or source.get("vcs_info", {}).get("commit_id")
    place = source.get("url") or source["path"]
    return Address(f"{place}@{commit}" if commit else place)
