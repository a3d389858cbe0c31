"""The folder that a release or commit is imported from, named after all that goes into it."""

import platform
import shutil
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from kernreg.config.library import DECLARATIONS, Library
from kernreg.environment import recipes
from kernreg.environment.cache import built_at, once
from kernreg.environment.declared import build_requirements
from kernreg.environment.host import nvcc_version
from kernreg.environment.installation import Installation
from kernreg.environment.pip import NO_DEPS, WHEELS_ONLY, pip
from kernreg.environment.sources import omitted_by_bundle, source_files, wheel_for
from kernreg.environment.trees import Trees
from kernreg.environment.virtualenvs import Virtualenvs
from kernreg.errors import InstallError
from kernreg.model.measurement import Gpu
from kernreg.model.overrides import Pin
from kernreg.model.revision import Revision
from kernreg.system import cleanup
from kernreg.system.files import contents, digest
from kernreg.system.terminal import Progress


class Builder:
    def __init__(
        self, cache: Path, progress: Progress, gpu: Gpu | None = None, trees: Trees | None = None
    ) -> None:
        self.cache, self.folder, self.progress = cache, cache / "builds", progress
        self.virtualenvs, self.trees = Virtualenvs(cache, progress), trees or Trees(cache)
        # A build gets no .git folder, from which setuptools-scm could read a version.
        self._variables = {"SETUPTOOLS_SCM_PRETEND_VERSION": recipes.COMMIT_VERSION}
        if gpu and gpu.capability:
            self._variables["TORCH_CUDA_ARCH_LIST"] = "{}.{}".format(*gpu.capability)
        self._failed: dict[Path, InstallError] = {}
        """Failures are not cached on disk, since a missing tool may be installed later."""

    def content(self, library: Library, revision: Revision) -> str:
        """Return a key that two commits share if the files that their build takes are equal."""
        return self.trees.of(library, revision).key if revision.is_commit else revision.name

    def site(self, library: Library, revision: Revision, base: Installation) -> Path:
        """Return the folder with the revision's own files, built or installed against `base`."""
        if revision.is_commit or library.recipe:
            try:
                return self._from_source(library, revision, base)
            except InstallError as error:
                message = f"Cannot build {revision}: {error}"
                raise InstallError(message, error.log, error.fault) from None
        assert base.host
        wheel = wheel_for(library, revision, base.host.python, base.torch, platform.machine())
        return self.wheel(library.name, revision.name, wheel, base)

    def wheel(
        self, name: str, version: str, wheel: str, base: Installation, *, or_source: bool = False
    ) -> Path:
        """`wheel` is a pin or a URL. With `or_source`, pip builds a version that has no wheel."""

        def install(site: Path) -> None:
            self.progress(f"installing {name} {version}")
            options = (*NO_DEPS, *([] if or_source else [WHEELS_ONLY]), *base.index, "--target")
            # --python makes pip start a second time, so it is left out where it can be.
            python = None if base.python.samefile(sys.executable) else base.python
            pip("install", *options, site, wheel, python=python, wanted=f"{name} {version}")

        return self._once(f"{name}-{version}", _wheel_key(wheel, base), install)

    def cached(self, name: str, base: Installation) -> list[Pin]:
        """Return the cached versions of a distribution, in the order in which they came."""
        pins, folders = [], filter(built_at, self.folder.glob(f"{name}-[0-9]*/"))
        for folder in sorted(folders, key=lambda folder: built_at(folder) or 0):
            version, _, key = folder.name.removeprefix(f"{name}-").rpartition("-")
            if key == digest(_wheel_key(f"{name}=={version}", base)):
                pins.append(Pin(name, Version(version)))
        return pins

    def declarations(self, library: Library, revision: Revision, base: Installation) -> Path:
        """Return a folder with the files that declare its requirements, without building it."""
        if not (revision.is_commit or library.recipe):
            return self.site(library, revision, base)

        def copy(folder: Path) -> None:
            with cleanup.scratch(self.folder) as scratch:
                source = source_files(library, revision, self.trees, scratch)
                folder.mkdir()
                for name in (name for name in DECLARATIONS if (source / name).is_file()):
                    (folder / name).parent.mkdir(exist_ok=True)
                    shutil.copyfile(source / name, folder / name)

        return self._once(f"{library.name}-{self.content(library, revision)}", DECLARATIONS, copy)

    def _from_source(self, library: Library, revision: Revision, base: Installation) -> Path:
        recipe, env = library.recipe, base.environ(self._variables)

        def build(site: Path) -> None:
            self.progress(f"building {revision} {'from source' if recipe else 'in full'}")
            with cleanup.scratch(self.folder) as scratch:
                source = source_files(library, revision, self.trees, scratch)
                site.mkdir()
                recipes.keep_scripts(library, source, site)
                if recipe is None:
                    self._build_in_full(library, source, site, base)
                elif recipe.script:
                    recipes.run_script(library, recipe.script, source, site, base, env)
                else:
                    recipes.move_into_place(recipe.copy, source, site)
                if recipe:
                    recipes.add_metadata(library, revision, site)

        key: list[object] = [recipes.recipe_key(library), library.distribution]
        key += library.own_scripts
        if not (recipe and recipe.copy):  # Compiled code also depends on the tools.
            key += [recipe and contents(library.common), base.python, nvcc_version()]
            key += [*(layer.name for layer in base.layers), env.get("TORCH_CUDA_ARCH_LIST")]
        return self._once(f"{library.name}-{self.content(library, revision)}", key, build)

    def _build_in_full(
        self, library: Library, source: Path, site: Path, base: Installation
    ) -> None:
        """Build against the torch that will run it, and not one that pip fetches for the build."""
        assert base.host
        python = self.virtualenvs.over(base.host, build_requirements(source)).python
        options = (*NO_DEPS, "--no-build-isolation", "--no-input", "--verbose")
        install = (sys.executable, "-m", "pip", "--python", str(python), "install", *options)
        env = replace(base, python=python).environ(self._variables)
        recipes.run_build(library, [*install, "--target", site, source], source, site, env)

    def _once(self, name: str, key: object, build: Callable[[Path], None]) -> Path:
        def build_unless_failed(site: Path) -> None:
            if site not in self._failed:
                try:
                    return build(site)
                except InstallError as error:
                    self._failed[site] = error
            raise self._failed[site]

        return once(self.folder / f"{name}-{digest(key)}", build_unless_failed)


def _wheel_key(wheel: str, base: Installation) -> object:
    """A bundle's wheel may lack files, and another index may hold a fork, so each is kept apart."""
    return [wheel, base.host and base.host.python, omitted_by_bundle(), *base.index]
