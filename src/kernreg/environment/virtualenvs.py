"""Environments in three layers, each made once and kept in the cache.

The host gives torch. A virtualenv over it holds what a library's import needs. Each release is
a folder of its own, installed without dependencies, so any two can run side by side.
"""

import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from pathlib import Path

from packaging.requirements import Requirement

from kernreg.environment.cache import once
from kernreg.environment.host import Host, find_host, nvcc_version
from kernreg.environment.pip import pip
from kernreg.environment.sources import fetch_source, run_recipe
from kernreg.environment.wheels import omitted_by_bundle, wheel_for
from kernreg.errors import InstallError, KernregError
from kernreg.files import digest
from kernreg.history.releases import Release
from kernreg.library import Library, Recipe
from kernreg.progress import Progress
from kernreg.records import Gpu
from kernreg.workspace import PACKAGE

# For a host that has none. It is pinned so that a history stays on one torch.
DEFAULT_TORCH = "torch==2.13.0"


@dataclass(frozen=True)
class Installation:
    """All that is needed to start a process which can import one release."""

    python: Path
    site: Path | None = None
    bytecode: Path | None = None
    """Where to keep all bytecode, if not beside its source."""

    def environ(self, extra: Mapping[str, str]) -> dict[str, str]:
        """All the variables of such a process."""
        env = {
            **os.environ,
            "PATH": os.pathsep.join([str(self.python.parent), *os.get_exec_path()]),
            "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
            **extra,
        }
        if self.site:
            env["PYTHONPATH"] = str(self.site)
        if self.bytecode:
            env["PYTHONPYCACHEPREFIX"] = str(self.bytecode)
        env.pop("PYTHONDONTWRITEBYTECODE", None)  # or each worker would compile what it imports
        return env


class Environments:
    def __init__(self, cache: Path, progress: Progress, gpu: Gpu | None = None) -> None:
        self._cache = cache
        self._progress = progress
        self._gpu = gpu
        """What builds from source are for."""
        self._own_hosts: dict[str, Host] = {}

    @cached_property
    def host(self) -> Host:
        torch = os.environ.get("KERNREG_TORCH") or DEFAULT_TORCH
        try:
            return find_host() or self._own_host(torch, sys.executable, "no Python has torch")
        except InstallError as error:
            raise KernregError(
                f"{error}\nSet KERNREG_PYTHON to a Python that has torch, or KERNREG_TORCH "
                "to a version that pip can install."
            ) from None

    def bare(self) -> Installation:
        """torch and kernreg, with no tracked library."""
        return Installation(self._virtualenv(self.host), bytecode=self._bytecode(self.host))

    def install_all(self, library: Library, releases: Sequence[Release]) -> list[Release]:
        """Install these side by side. Returns those that worked; `install` says why one did not."""

        def works(step: Callable[[Library, Release], object], release: Release) -> bool:
            try:
                step(library, release)
            except InstallError:
                return False
            return True

        # What they share comes first. A thread that waited for it would carry on after Ctrl-C.
        ready = [release for release in releases if works(self._python_for, release)]
        with ThreadPoolExecutor(len(releases)) as threads:
            return list(compress(ready, threads.map(partial(works, self.install), ready)))

    def install(self, library: Library, release: Release) -> Installation:
        host = self._host_for(library, release)
        bare = Installation(self._python_for(library, release), bytecode=self._bytecode(host))
        if library.recipe:
            return replace(bare, site=self._built(library, library.recipe, release, bare))

        wheel = wheel_for(library, release, host.python, host.torch, platform.machine())

        def build(site: Path) -> None:
            self._progress(f"installing {release}")
            options = ("--no-deps", "--no-compile", "--only-binary=:all:", "--target", site)
            pip("install", *options, wheel, python=bare.python, wanted=str(release))

        # A bundle's wheel may lack files, so it never stands in for the whole one.
        name = f"{_name(release)}-{digest(wheel, host.python, omitted_by_bundle())}"
        return replace(bare, site=once(self._cache / "releases" / name, build))

    def jit_cache(self, library: Library, release: Release) -> Path:
        """Each release needs its own, because some libraries key compiled code by name alone."""
        host = self._host_for(library, release)
        key = digest(host.python, host.pins, nvcc_version())
        return self._cache / "jit" / f"{_name(release)}-{key}"

    def scratch(self, name: str) -> Path:
        """A folder that lasts for as long as the host's torch does."""
        return self._cache / "scratch" / f"{name}-{digest(self.host.python, self.host.pins)}"

    def _built(
        self, library: Library, recipe: Recipe, release: Release, bare: Installation
    ) -> Path:
        env = bare.environ({})
        if self._gpu and self._gpu.capability:
            env["TORCH_CUDA_ARCH_LIST"] = "{}.{}".format(*self._gpu.capability)

        def build(site: Path) -> None:
            self._progress(f"building {release} from source")
            with tempfile.TemporaryDirectory(prefix="kernreg-build-") as source:
                fetch_source(library, recipe, release, Path(source))
                run_recipe(recipe, release, Path(source), site, bare.python, env)

        code = [path.read_bytes() for path in recipe.inputs]
        key = digest(
            code, recipe.files, bare.python, nvcc_version(), env.get("TORCH_CUDA_ARCH_LIST")
        )
        return once(self._cache / "releases" / f"{_name(release)}-{key}", build)

    def _bytecode(self, host: Host) -> Path | None:
        """Without bytecode every worker would compile torch again, and the host is not ours."""
        return None if host.has_bytecode else self._cache / "bytecode"

    def _python_for(self, library: Library, release: Release) -> Path:
        host, requirements = self._host_for(library, release), library.requirements(release.version)
        try:
            return self._virtualenv(host, requirements, library.requires_alone)
        except InstallError as error:
            if host is not self.host or not (library.recipe or requirements == library.requires):
                raise
            raise KernregError(
                f"{error}\nEvery release of {library.name} needs these. Make them available to "
                "pip, or change `requires` in its library.toml."
            ) from None

    def _host_for(self, library: Library, release: Release) -> Host:
        torch = library.torch(release.version)
        if torch is None or self.host.has(torch):
            return self.host
        return self._own_host(str(torch), self.host.executable, f"{release} needs it")

    def _own_host(self, torch: str, base: str, why: str) -> Host:
        def build(folder: Path) -> None:
            self._progress(f"installing {torch}, once: {why}")
            python = _create_virtualenv(folder, base)
            pip("install", torch, "numpy", python=python, wanted=f"{torch} ({why})")

        if torch not in self._own_hosts:
            key = digest(Path(base).resolve(), torch)
            folder = once(self._cache / "torch" / key, build)
            host = Host.inspect(folder / "bin" / "python")
            if host is None:
                raise KernregError(f"The Python in {folder} no longer starts. Delete that folder.")
            self._own_hosts[torch] = host
        return self._own_hosts[torch]

    def _virtualenv(
        self, host: Host, requires: Sequence[Requirement] = (), alone: Sequence[Requirement] = ()
    ) -> Path:
        needs, lone = sorted(map(str, requires)), sorted(map(str, alone))

        def build(folder: Path) -> None:
            python = _create_virtualenv(folder, host.executable)
            site = folder / "lib" / f"python{host.python}" / "site-packages"
            # --system-site-packages would miss a torch that is itself in a virtual environment.
            (site / "host.pth").write_text("\n".join(host.paths) + "\n")
            (site / "kernreg").symlink_to(PACKAGE)
            for names, more in ((needs, host.pins), (lone, ["--no-deps"])):
                if wanted := ", ".join(names):
                    self._progress(f"installing {wanted}")
                    options = ("--only-binary=:all:", "--no-compile", "--no-warn-conflicts")
                    pip("install", *options, *names, *more, python=python, wanted=wanted)

        key = digest(
            host.executable, host.paths, sorted(host.packages.items()), PACKAGE, needs, lone
        )
        return once(self._cache / "envs" / key, build) / "bin" / "python"


def _name(release: Release) -> str:
    return f"{release.library}-{release.version}"


def _create_virtualenv(folder: Path, base: str) -> Path:
    command = [sys.executable, "-m", "virtualenv", "--no-seed", "--python", base, str(folder)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise KernregError(f"virtualenv cannot create {folder}: {done.stdout}{done.stderr}")
    return folder / "bin" / "python"
