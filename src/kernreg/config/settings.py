"""What a `library.toml` says."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from kernreg import limits
from kernreg.addresses import is_remote, is_web_address
from kernreg.config.borrowed import Borrowing
from kernreg.config.models import listed_models
from kernreg.config.packing import PACKING_KEYS, Packing
from kernreg.config.recipe import Recipe, Repo
from kernreg.config.schema import Schema, check_types, read_toml
from kernreg.config.scripts import Baseline, parse_scripts
from kernreg.model.architecture import Model
from kernreg.model.measurement import Build
from kernreg.model.scripts import Script
from kernreg.privacy import conceal, public_link

FILE_NAME, FORMAT = "library.toml", 1
WORKLOADS = "workloads"
URL_FIELDS = ("version", "python", "torch", "cuda", "arch")

_Value = TypeVar("_Value")
_SCHEMA: Schema = {
    "format": (int, None),
    "releases": (bool, None),
    "distribution": (str, None),
    "distribution_for": (dict, str),
    "first": (str, None),
    "requires": (list, str),
    "requires_for": (dict, list),
    "requires_alone": (list, str),
    "with_requirements": (bool, None),
    "borrow": (dict, dict),
    "torch_for": (dict, str),
    "wheel_url_for": (dict, str),
    "build": (str, None),
    "build_timeout": (int, None),
    "source": (dict, None),
    "repo": (dict, None),
    "env": (dict, str),
    "engine": (dict, None),
    "record_env": (list, str),
    "params": (dict, list),
    "models": (dict, int),
    WORKLOADS: (str, None),
    "script": (list, dict),
    "baseline": (dict, None),
    **PACKING_KEYS,
    "release_url": (str, None),
    "diff_url": (str, None),
}


@dataclass(frozen=True)
class EngineSettings:
    """The table [engine], for workloads that run in a release's whole environment."""

    kernels: tuple[str, ...]
    """The distributions whose versions are recorded, besides torch, triton and CUDA's."""
    env: Mapping[str, str]
    """These variables take the place of [env]."""

    @classmethod
    def parse(cls, table: Mapping[str, Any]) -> Self:
        check_types(table, {"kernels": (list, str), "env": (dict, str)})
        kernels = (canonicalize_name(name, validate=True) for name in table.get("kernels", []))
        return cls(tuple(kernels), _variables(table.get("env", {})))


@dataclass(frozen=True)
class Settings:
    folder: Path
    has_releases: bool
    distribution: str
    distribution_for: Mapping[SpecifierSet, str]
    first: Version
    requires: tuple[Requirement, ...]
    requires_for: Mapping[SpecifierSet, tuple[Requirement, ...]]
    requires_alone: tuple[Requirement, ...]
    with_requirements: bool
    """A release's wheel comes with all that it declares."""
    borrowings: tuple[Borrowing, ...]
    torch_for: Mapping[SpecifierSet, Requirement]
    wheel_url_for: Mapping[SpecifierSet, str]
    build: Build
    usual_build: Build
    build_timeout: int | None
    """In seconds."""
    source: Recipe | None
    repo: Repo
    env: Mapping[str, str]
    engine: EngineSettings
    record_env: tuple[str, ...]
    params: Mapping[str, list[Any]]
    models: tuple[Model, ...]
    """Its workloads take their shapes, as well as those of their own presets."""
    suite: Path
    """Its workloads. asv imports that folder by its name, so it is never the library's own."""
    scripts: tuple[Script, ...]
    baseline: Baseline | None
    packing: Packing
    release_url: str
    diff_url: str

    @classmethod
    def read(cls, folder: Path) -> Self:
        settings = read_toml(folder / FILE_NAME, FORMAT, partial(cls._parse, folder))
        local = [] if is_remote(settings.repo.url) else [settings.repo.url]
        conceal(settings.named_values, [*settings.folder.parents[1:2], *local])
        return settings

    @property
    def named_values(self) -> tuple[tuple[str, str], ...]:
        """Its variables and its scripts' options, any of which may be a secret or a path."""
        pairs = [*self.env.items(), *self.engine.env.items()]
        for script in self.scripts:
            for before, word in zip(("", *script.args), script.args, strict=False):
                option, equals, value = word.partition("=")
                if equals and word.startswith("-"):
                    pairs.append((option, value))
                elif not word.startswith("-"):
                    pairs.append(
                        (before if before.startswith("-") and "=" not in before else "", word)
                    )
        return tuple(pairs)

    @classmethod
    def _parse(cls, folder: Path, table: Mapping[str, Any]) -> Self:
        check_types(table, _SCHEMA)
        source = Recipe.parse(table["source"], folder.resolve()) if "source" in table else None
        build = build_named(table.get("build", Build.WHEEL), source, of_commits=False)

        def by_release(key: str, parse: Callable[[Any], _Value]) -> dict[SpecifierSet, _Value]:
            return {SpecifierSet(spec): parse(v) for spec, v in table.get(key, {}).items()}

        return cls(
            folder=folder.resolve(),
            has_releases=table.get("releases", True),
            distribution=_name(table.get("distribution", folder.name)),
            distribution_for=by_release("distribution_for", _name),
            first=Version(table.get("first", "0")),
            requires=_requirements(table.get("requires", [])),
            requires_for=by_release("requires_for", _requirements),
            requires_alone=_requirements(table.get("requires_alone", [])),
            with_requirements=table.get("with_requirements", False),
            borrowings=tuple(Borrowing.parse(*each) for each in table.get("borrow", {}).items()),
            torch_for=by_release("torch_for", _torch),
            wheel_url_for=by_release("wheel_url_for", _wheel_url),
            build=build,
            usual_build=build,
            build_timeout=_seconds(table.get("build_timeout")),
            source=source,
            repo=Repo.parse(table.get("repo", {}), folder),
            env=_variables(table.get("env", {})),
            engine=EngineSettings.parse(table.get("engine", {})),
            record_env=tuple(table.get("record_env", [])),
            params=table.get("params", {}),
            models=listed_models(table.get("models", {}), folder),
            suite=_suite(folder.resolve(), table.get(WORKLOADS)),
            scripts=parse_scripts(table.get("script", []), folder),
            baseline=Baseline.parse(table["baseline"], folder.name)
            if "baseline" in table
            else None,
            packing=Packing.parse(table),
            release_url=_link(table.get("release_url", ""), ("version",)),
            diff_url=_link(table.get("diff_url", ""), ("before", "after")),
        )


def _name(text: str) -> str:
    return Requirement(text).name


def _requirements(texts: list[Any]) -> tuple[Requirement, ...]:
    return tuple(Requirement(str(text)) for text in texts)


def _suite(folder: Path, path: str | None) -> Path:
    if path is None:
        return folder / WORKLOADS
    suite = Path(os.path.normpath(folder / path))
    if suite == folder or "\0" in path or not (suite / "__init__.py").is_file():
        raise ValueError(f"{WORKLOADS} must be the path of a package, and {suite} is none.")
    return suite


def _seconds(count: int | None) -> int | None:
    if count is not None and not 0 < count < limits.LONGEST_TIMEOUT:
        raise ValueError("build_timeout must be a number of seconds, under a week.")
    return count


def _variables(table: dict[str, str]) -> dict[str, str]:
    for name, value in table.items():
        if not name or "=" in name or "\0" in name + value:
            raise ValueError(f"{name!r} cannot be set: a variable's name has no '=', and no NUL.")
    return table


def _torch(text: str) -> Requirement:
    if _name(text) != "torch":
        raise ValueError(f"torch_for takes requirements such as 'torch==2.11.*', not {text!r}.")
    return Requirement(text)


def _template(text: str, fields: Sequence[str]) -> str:
    try:
        text.format(**dict.fromkeys(fields, ""))
    except (LookupError, AttributeError, TypeError, ValueError):
        raise ValueError(f"{text} may have only these in braces: {', '.join(fields)}.") from None
    return text


def _wheel_url(text: str) -> str:
    if not _template(text, URL_FIELDS).endswith(".whl"):
        raise ValueError(f"{text} must end in .whl.")
    return text


def _link(text: str, fields: Sequence[str]) -> str:
    if text and not is_web_address(text):
        raise ValueError(f"{text} must start with https:// or http://.")
    return _template(public_link(text), fields)


def build_named(name: str, source: Recipe | None, of_commits: bool) -> Build:
    builds = (Build.SOURCE, Build.FULL) if of_commits else (Build.WHEEL, Build.SOURCE)
    if name.lower() not in builds:
        kind = "commit" if of_commits else "release"
        raise ValueError(f"the build of a {kind} must be {' or '.join(builds)}, not {name!r}.")
    if name.lower() == Build.SOURCE and source is None:
        raise ValueError(f"a build from source needs a [source] table in {FILE_NAME}.")
    return Build(name.lower())
