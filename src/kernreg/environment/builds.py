"""The folder that a release or commit is imported from, named after all that goes into it."""

import platform
import shutil
import sys
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from kernreg.config.library import DECLARATIONS, Library
from kernreg.environment.cache import built_at, once
from kernreg.environment.distributions import omitted_by_bundle, wheel_for
from kernreg.environment.host import TORCH_STACK, nvcc_version
from kernreg.environment.installation import Installation
from kernreg.environment.pip import pip
from kernreg.environment.recipes import (
    COMMIT_VERSION,
    add_metadata,
    keep_scripts,
    move_into_place,
    recipe_key,
    run_build,
    run_script,
)
from kernreg.environment.sources import NO_DEPS, WHEEL_ALONE, source_files
from kernreg.environment.trees import Trees
from kernreg.environment.virtualenvs import Virtualenvs
from kernreg.errors import InstallError
from kernreg.model.measurement import Gpu
from kernreg.model.overrides import Pin
from kernreg.model.revision import Revision
from kernreg.system import cleanup
from kernreg.system.files import contents, digest

# A build gets files and no git.
_UNVERSIONED = {"SETUPTOOLS_SCM_PRETEND_VERSION": COMMIT_VERSION}


class Builder:
    def __init__(self, virtualenvs: Virtualenvs, trees: Trees, gpu: Gpu | None) -> None:
        self._folder, self._progress = virtualenvs.cache / "builds", virtualenvs.progress
        self._virtualenvs, self._trees = virtualenvs, trees
        capability = gpu and gpu.capability
        self._target = {"TORCH_CUDA_ARCH_LIST": "{}.{}".format(*capability)} if capability else {}
        self._failed: dict[str, InstallError] = {}
        """A build may fail for want of a tool, so the next command tries it again."""

    def content(self, library: Library, revision: Revision) -> str:
        """Equal for two commits if they differ in no file that their build takes."""
        return self._trees.of(library, revision).key if revision.is_commit else revision.name

    def site(self, library: Library, revision: Revision, bare: Installation) -> Path:
        try:
            if revision.is_commit or library.recipe:
                return self._from_source(library, revision, bare)
        except InstallError as error:
            said = f"Cannot build {revision}: {error}"
            raise InstallError(said, error.log, error.fault) from None
        assert bare.host
        wheel = wheel_for(library, revision, bare.host.python, bare.torch, platform.machine())
        return self.wheel(library.name, revision.name, wheel, bare)

    def wheel(
        self, name: str, version: str, wheel: str, bare: Installation, *, or_source: bool = False
    ) -> Path:
        """`wheel` is a pin or a URL. With `or_source`, pip builds a version that has no wheel."""

        def install(site: Path) -> None:
            self._progress(f"installing {name} {version}")
            options = (*(NO_DEPS if or_source else WHEEL_ALONE), *bare.index, "--target", str(site))
            # pip would start a second time for another Python, though only its wheel tags count.
            python = None if bare.python.samefile(sys.executable) else bare.python
            pip("install", *options, wheel, python=python, wanted=f"{name} {version}")

        return self._once(f"{name}-{version}", _wheel_key(wheel, bare), install)

    def cached(self, name: str, bare: Installation) -> list[Pin]:
        """The versions of a distribution whose wheels are installed, in the order of that."""
        pins, folders = [], filter(built_at, self._folder.glob(f"{name}-[0-9]*/"))
        for folder in sorted(folders, key=lambda each: built_at(each) or 0):
            version, _, key = folder.name.removeprefix(f"{name}-").rpartition("-")
            if key == digest(_wheel_key(f"{name}=={version}", bare)):
                pins.append(Pin(name, Version(version)))
        return pins

    def declarations(self, library: Library, revision: Revision, bare: Installation) -> Path:
        """A folder with the files that say what it requires. Nothing is built for that."""
        if not (revision.is_commit or library.recipe):
            return self.site(library, revision, bare)

        def copy(folder: Path) -> None:
            with cleanup.scratch(self._folder) as scratch:
                source = source_files(library, revision, self._trees, scratch)
                folder.mkdir()
                for name in (each for each in DECLARATIONS if (source / each).is_file()):
                    (folder / name).parent.mkdir(exist_ok=True)
                    shutil.copyfile(source / name, folder / name)

        return self._once(f"{library.name}-{self.content(library, revision)}", DECLARATIONS, copy)

    def _from_source(self, library: Library, revision: Revision, bare: Installation) -> Path:
        recipe, env = library.recipe, bare.environ({**_UNVERSIONED, **self._target})

        def build(site: Path) -> None:
            self._progress(f"building {revision} {'from source' if recipe else 'in full'}")
            with cleanup.scratch(self._folder) as scratch:
                source = source_files(library, revision, self._trees, scratch)
                site.mkdir()
                keep_scripts(library, source, site)
                if recipe is None:
                    self._in_full(library, source, site, bare)
                elif recipe.script:
                    run_script(library, source, site, bare, env)
                else:
                    move_into_place(recipe.copy, source, site)
                if recipe:
                    add_metadata(library, revision, site)

        key: list[object] = [recipe_key(library), library.distribution, *library.own_scripts]
        if not (recipe and recipe.copy):
            key += [recipe and contents(library.common), bare.python, nvcc_version()]
            key += [each.name for each in bare.layers]
            key.append(env.get("TORCH_CUDA_ARCH_LIST"))
        return self._once(f"{library.name}-{self.content(library, revision)}", key, build)

    def _in_full(self, library: Library, source: Path, site: Path, bare: Installation) -> None:
        """Against the host's torch, and not the one that pip would fetch for the build alone."""
        assert bare.host
        python = self._virtualenvs.python(bare.host, _build_requirements(source))
        options = ("--no-deps", "--no-build-isolation", "--no-compile", "--no-input", "--verbose")
        install = (sys.executable, "-m", "pip", "--python", str(python), "install", *options)
        env = replace(bare, python=python).environ({**_UNVERSIONED, **self._target})
        run_build(library, [*install, "--target", site, source], source, site, env)

    def _once(self, name: str, key: object, build: Callable[[Path], None]) -> Path:
        def at_most_once(site: Path) -> None:
            if site.name not in self._failed:
                try:
                    return build(site)
                except InstallError as error:
                    self._failed[site.name] = error
            raise self._failed[site.name]

        return once(self._folder / f"{name}-{digest(key)}", at_most_once)


def _wheel_key(wheel: str, bare: Installation) -> object:
    """A bundle's wheel may lack files, so it never stands in for the whole one.

    Nor does that of another index, which may be a fork.
    """
    return [wheel, bare.host and bare.host.python, omitted_by_bundle(), *bare.index]


def _build_requirements(source: Path) -> list[Requirement]:
    path = source / "pyproject.toml"
    try:
        table: Mapping[str, list[str]] = {}
        if path.exists():
            table = tomllib.loads(path.read_text("utf-8-sig")).get("build-system", {})
        needs = map(Requirement, table.get("requires", ["setuptools"]))
        return [need for need in needs if need.name.lower() not in TORCH_STACK]
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InstallError(f"its pyproject.toml cannot be read: {error}") from None
