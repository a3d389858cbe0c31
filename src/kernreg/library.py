"""A tracked library: its folder under `benchmarks/`, and the `library.toml` in it."""

import os
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from kernreg.errors import KernregError, did_you_mean
from kernreg.files import read_text, require_format
from kernreg.records import Build
from kernreg.text import is_web_address

FILE_NAME = "library.toml"
FORMAT = 1
ACKNOWLEDGED = "acknowledged.toml"
_ASV_CONFIG, _RELEASE_LIST = "asv.conf.json", "releases.txt"
URL_FIELDS = ("version", "python", "torch", "cuda", "arch")

_Value = TypeVar("_Value")
# Each key's type, as a container and what it holds.
_Schema = Mapping[str, tuple[type, type | None]]
_SCHEMA: _Schema = {
    "format": (int, None),
    "distribution": (str, None),
    "distribution_for": (dict, str),
    "first": (str, None),
    "requires": (list, str),
    "requires_for": (dict, list),
    "requires_alone": (list, str),
    "torch_for": (dict, str),
    "wheel_url_for": (dict, str),
    "build": (str, None),
    "source": (dict, None),
    "env": (dict, str),
    "record_env": (list, str),
    "params": (dict, list),
    "bundle_omits": (list, str),
    "release_url": (str, None),
    "diff_url": (str, None),
}
_SOURCE_SCHEMA: _Schema = {"script": (str, None), "files": (list, str), "requires": (list, str)}


@dataclass(frozen=True)
class Recipe:
    """How to build what the workloads need from a release's source."""

    script: Path
    files: tuple[str, ...]
    """Patterns of the files that the script reads."""
    requires: tuple[Requirement, ...]

    @property
    def inputs(self) -> list[Path]:
        """The script and the files beside it, less the library's settings."""
        settings = (FILE_NAME, ACKNOWLEDGED, _ASV_CONFIG, _RELEASE_LIST)
        beside = sorted(self.script.parent.iterdir())
        return [path for path in beside if path.is_file() and path.name not in settings]


@dataclass(frozen=True)
class Library:
    folder: Path
    distribution: str
    distribution_for: Mapping[SpecifierSet, str]
    first: Version
    requires: tuple[Requirement, ...]
    requires_for: Mapping[SpecifierSet, tuple[Requirement, ...]]
    requires_alone: tuple[Requirement, ...]
    torch_for: Mapping[SpecifierSet, Requirement]
    wheel_url_for: Mapping[SpecifierSet, str]
    build: Build
    source: Recipe | None
    env: Mapping[str, str]
    record_env: tuple[str, ...]
    params: Mapping[str, list[Any]]
    bundle_omits: tuple[str, ...]
    release_url: str
    diff_url: str

    @classmethod
    def load(cls, folder: Path) -> "Library":
        path = folder / FILE_NAME
        try:
            table = tomllib.loads(read_text(path))
            require_format(table.get("format"), FORMAT, path)
            _check_types(table, _SCHEMA)
            source = _recipe(folder.resolve(), table["source"]) if "source" in table else None

            def by_release(key: str, parse: Callable[[Any], _Value]) -> dict[SpecifierSet, _Value]:
                return {SpecifierSet(spec): parse(v) for spec, v in table.get(key, {}).items()}

            return cls(
                folder=folder.resolve(),
                distribution=_name(table.get("distribution", folder.name)),
                distribution_for=by_release("distribution_for", _name),
                first=Version(table.get("first", "0")),
                requires=_requirements(table.get("requires", [])),
                requires_for=by_release("requires_for", _requirements),
                requires_alone=_requirements(table.get("requires_alone", [])),
                torch_for=by_release("torch_for", _torch),
                wheel_url_for=by_release("wheel_url_for", _wheel_url),
                build=_build(table.get("build", Build.WHEEL), source),
                source=source,
                env=table.get("env", {}),
                record_env=tuple(table.get("record_env", [])),
                params=table.get("params", {}),
                bundle_omits=tuple(table.get("bundle_omits", [])),
                release_url=_link(table.get("release_url", ""), ("version",)),
                diff_url=_link(table.get("diff_url", ""), ("before", "after")),
            )
        except ValueError as error:
            raise KernregError(f"Fix {path}: {error}") from None

    def built_from(self, build: str | None = None) -> "Library":
        """With the build that is asked for here, or else by KERNREG_BUILD, or else its own."""
        asked = build or os.environ.get("KERNREG_BUILD") or self.build
        try:
            return replace(self, build=_build(asked, self.source))
        except ValueError as error:
            raise KernregError(
                f"Change --build or KERNREG_BUILD for {self.name}: {error}"
            ) from None

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def asv_config(self) -> Path:
        return self.folder / _ASV_CONFIG

    @property
    def release_list(self) -> Path:
        return self.folder / _RELEASE_LIST

    @property
    def acknowledged(self) -> Path:
        return self.folder / ACKNOWLEDGED

    @property
    def suite(self) -> Path:
        # asv imports this folder by its name, so it cannot be the library's own folder.
        return self.folder / "workloads"

    @property
    def common(self) -> Path:
        """The package of what several libraries' workloads share."""
        return self.folder.with_name("common")

    @property
    def recipe(self) -> Recipe | None:
        """None if releases come as wheels."""
        return self.source if self.build is Build.SOURCE else None

    def distribution_of(self, version: Version) -> str:
        return _first(self.distribution_for, version) or self.distribution

    def requirements(self, version: Version) -> tuple[Requirement, ...]:
        """What importing this release needs, besides torch."""
        if self.recipe:
            return self.recipe.requires
        extra = (needs for releases, needs in self.requires_for.items() if version in releases)
        return sum(extra, self.requires)

    def torch(self, version: Version) -> Requirement | None:
        """The torch that this release's wheel was built against. None if any will do."""
        return None if self.recipe else _first(self.torch_for, version)

    def wheel_url(self, version: Version) -> str | None:
        """With URL_FIELDS still to be filled in. None if the wheel is on the index."""
        url = _first(self.wheel_url_for, version)
        if self.wheel_url_for and url is None:  # the index's package of that name is another
            raise KernregError(f"Fix {self.folder / FILE_NAME}: wheel_url_for lacks {version}.")
        return url


def _first(table: Mapping[SpecifierSet, _Value], version: Version) -> _Value | None:
    return next((value for releases, value in table.items() if version in releases), None)


def _name(text: str) -> str:
    return Requirement(text).name


def _requirements(texts: list[Any]) -> tuple[Requirement, ...]:
    return tuple(Requirement(str(text)) for text in texts)


def _torch(text: str) -> Requirement:
    if _name(text) != "torch":
        raise ValueError(f"torch_for takes requirements such as 'torch==2.11.*', not {text!r}.")
    return Requirement(text)


def _template(text: str, fields: Sequence[str]) -> str:
    try:
        text.format(**dict.fromkeys(fields, ""))
    except (LookupError, AttributeError, ValueError):
        raise ValueError(f"{text} may have only these in braces: {', '.join(fields)}.") from None
    return text


def _wheel_url(text: str) -> str:
    if not _template(text, URL_FIELDS).endswith(".whl"):
        raise ValueError(f"{text} must end in .whl.")
    return text


def _link(text: str, fields: Sequence[str]) -> str:
    if text and not is_web_address(text):
        raise ValueError(f"{text} must start with https:// or http://.")
    return _template(text, fields)


def _build(name: str, source: Recipe | None) -> Build:
    if name.lower() not in list(Build):
        raise ValueError(f"the build must be {' or '.join(Build)}, not {name!r}.")
    if name.lower() == Build.SOURCE and source is None:
        raise ValueError(f"a build from source needs a [source] table in {FILE_NAME}.")
    return Build(name.lower())


def _recipe(folder: Path, table: Mapping[str, Any]) -> Recipe:
    _check_types(table, _SOURCE_SCHEMA)
    script = folder / table.get("script", "")
    if not script.is_file():
        raise ValueError("the script of [source] must name a file in the library's folder.")
    files = tuple(table.get("files", ["*"]))
    return Recipe(script, files, _requirements(table.get("requires", [])))


def _check_types(table: Mapping[str, Any], schema: _Schema) -> None:
    for key, value in table.items():
        if key not in schema:
            raise ValueError(f"unknown key {key!r}.{did_you_mean(key, schema)}")
        outer, inner = schema[key]
        items = value.values() if isinstance(value, dict) else value
        if not isinstance(value, outer) or (inner and not all(isinstance(i, inner) for i in items)):
            wanted = f"{outer.__name__} of {inner.__name__}" if inner else outer.__name__
            raise ValueError(f"{key} must be a {wanted}.")
