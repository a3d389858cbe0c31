"""Reading a library's `library.toml`."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, starmap
from pathlib import Path
from typing import Any, Self

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from kernreg import limits
from kernreg.addresses import is_remote, is_web_address
from kernreg.config.borrowed import Baseline, Borrowing
from kernreg.config.models import listed_models
from kernreg.config.packing import Packing
from kernreg.config.recipe import Recipe, Repo
from kernreg.config.schema import Table, read_toml
from kernreg.config.scripts import parse_scripts
from kernreg.model.architecture import Model
from kernreg.model.measurement import Build
from kernreg.model.scripts import Script
from kernreg.privacy import conceal, public_link

FILE_NAME, FORMAT = "library.toml", 1
WORKLOADS = "workloads"
URL_FIELDS = ("version", "python", "torch", "cuda", "arch")


@dataclass(frozen=True)
class EngineSettings:
    """The table [engine], for workloads that run in a release's whole environment."""

    kernels: tuple[str, ...]
    """The distributions whose versions are recorded, besides torch, triton and CUDA's."""
    env: Mapping[str, str]
    """These variables take the place of [env]."""

    @classmethod
    def parse(cls, entries: Mapping[str, Any]) -> Self:
        with Table(entries) as table:
            kernels = (canonicalize_name(n, validate=True) for n in table.list_of("kernels", str))
            return cls(tuple(kernels), _variables(table.dict_of("env", str)))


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
    """A release's wheel is installed with all the dependencies that it declares."""
    borrowings: tuple[Borrowing, ...]
    torch_for: Mapping[SpecifierSet, Requirement]
    wheel_url_for: Mapping[SpecifierSet, str]
    build: Build
    usual_build: Build
    """The build that is used unless --build or KERNREG_BUILD asks for another."""
    build_timeout: int | None
    """The seconds that one build may take."""
    source: Recipe | None
    repo: Repo
    env: Mapping[str, str]
    engine: EngineSettings
    record_env: tuple[str, ...]
    params: Mapping[str, list[Any]]
    models: tuple[Model, ...]
    """The workloads take the shapes of these models, besides those of their own presets."""
    suite: Path
    """The folder of workloads. asv imports it by its name, so it cannot be the library's folder."""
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
        """The variables and the scripts' options, whose values may be secrets or private paths."""
        pairs = [*self.env.items(), *self.engine.env.items()]
        for script in self.scripts:
            for previous, word in pairwise(("", *script.args)):
                if not word.startswith("-"):
                    follows_option = previous.startswith("-") and "=" not in previous
                    pairs.append((previous if follows_option else "", word))
                elif "=" in word:
                    option, _, value = word.partition("=")
                    pairs.append((option, value))
        return tuple(pairs)

    @classmethod
    def _parse(cls, folder: Path, entries: Mapping[str, Any]) -> Self:
        def by_release(key: str, kind: type, parse: Callable[..., Any]) -> dict[SpecifierSet, Any]:
            values: dict[str, Any] = table.dict_of(key, kind)
            return {SpecifierSet(releases): parse(value) for releases, value in values.items()}

        with Table(entries) as table:
            table.get("format", int, FORMAT)
            source, baseline = table.get("source", dict, None), table.get("baseline", dict, None)
            recipe = None if source is None else Recipe.parse(source, folder.resolve())
            build = table.text("build", Build.WHEEL)
            settings = cls(
                folder=folder.resolve(),
                has_releases=table.get("releases", bool, True),
                distribution=_name(table.text("distribution", folder.name)),
                distribution_for=by_release("distribution_for", str, _name),
                first=Version(table.text("first", "0")),
                requires=_requirements(table.list_of("requires", str)),
                requires_for=by_release("requires_for", list, _requirements),
                requires_alone=_requirements(table.list_of("requires_alone", str)),
                with_requirements=table.get("with_requirements", bool, False),
                borrowings=tuple(starmap(Borrowing.parse, table.dict_of("borrow", dict).items())),
                torch_for=by_release("torch_for", str, _torch),
                wheel_url_for=by_release("wheel_url_for", str, _wheel_url),
                build=Build.WHEEL,
                usual_build=Build.WHEEL,
                build_timeout=_seconds(table.get("build_timeout", int, None)),
                source=recipe,
                repo=Repo.parse(table.get("repo", dict, {}), folder),
                env=_variables(table.dict_of("env", str)),
                engine=EngineSettings.parse(table.get("engine", dict, {})),
                record_env=table.list_of("record_env", str),
                params=table.dict_of("params", list),
                models=listed_models(table.dict_of("models", int), folder),
                suite=_suite(folder.resolve(), table.get(WORKLOADS, str, None)),
                scripts=parse_scripts(table.list_of("script", dict), folder),
                baseline=None if baseline is None else Baseline.parse(baseline, folder.name),
                packing=Packing.parse(table),
                release_url=_link(table.text("release_url"), ("version",)),
                diff_url=_link(table.text("diff_url"), ("before", "after")),
            )
        # This comes after the check of the keys, since a mistyped [source] is the likelier cause.
        build = build_named(build, recipe, of_commits=False)
        return replace(settings, build=build, usual_build=build)


def _name(text: str) -> str:
    return Requirement(text).name


def _requirements(texts: Sequence[object]) -> tuple[Requirement, ...]:
    return tuple(Requirement(str(text)) for text in texts)


def _suite(folder: Path, path: str | None) -> Path:
    if path is None:
        return folder / WORKLOADS
    suite = Path(os.path.normpath(folder / path))
    if suite == folder or "\0" in path or not (suite / "__init__.py").is_file():
        raise ValueError(f"{WORKLOADS} must be the path of a package, which {suite} is not.")
    return suite


def _seconds(count: int | None) -> int | None:
    if count is not None and not 0 < count < limits.LONGEST_TIMEOUT:
        raise ValueError("build_timeout must be a number of seconds, under a week.")
    return count


def _variables(table: dict[str, str]) -> dict[str, str]:
    for name, value in table.items():
        if not name or "=" in name or "\0" in name + value:
            raise ValueError(f"{name!r} cannot be set. It needs a name without '=', and no NUL.")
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
