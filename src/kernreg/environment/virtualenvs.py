"""Virtualenvs over the host's torch, and a host of kernreg's own if no Python has torch."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib.resources import files
from pathlib import Path

from packaging.requirements import Requirement

from kernreg.config.workspace import PACKAGE
from kernreg.environment.cache import once
from kernreg.environment.host import Host, find_host, too_old
from kernreg.environment.installation import Installation, write_metadata
from kernreg.environment.pip import WHEELS_ONLY, pip
from kernreg.errors import KernregError, stopping_the_command
from kernreg.system import cleanup, homes
from kernreg.system.files import digest
from kernreg.system.terminal import Progress

# This is installed if no Python has torch. It is pinned so that a history stays on one torch.
DEFAULT_TORCH = "torch==2.13.0"
# These packages run plain asv benchmarks and their `mem_` kind. asv depends on both.
_RUNNER = ("asv_runner", "pympler")
_INSTALL = ("install", WHEELS_ONLY, "--no-compile", "--no-warn-conflicts")
# The folder of a stack with a whole environment has a name that starts with this word.
WHOLE = "whole"
# Python runs the .pth files of a site folder, but not those of a folder on PYTHONPATH.
_RUN_PTH_FILES = (
    "import os, site; paths = os.environ.get('PYTHONPATH', '').split(os.pathsep); "
    f"list(map(site.addsitedir, [path for path in paths if '/builds/{WHOLE}-' in path]))"
)


class Virtualenvs:
    def __init__(self, cache: Path, progress: Progress) -> None:
        self.cache, self.progress = cache, progress

    @cached_property
    def host(self) -> Host:
        torch = os.environ.get("KERNREG_TORCH") or DEFAULT_TORCH
        with stopping_the_command(
            "Set KERNREG_PYTHON to a Python that has torch, or KERNREG_TORCH to a version that "
            "pip can install."
        ):
            host = find_host() or self._own_host(torch)
        if refusal := too_old(host.packages["torch"]):
            raise KernregError(
                f"{refusal}. Upgrade it in {host.executable}, or set KERNREG_PYTHON to another."
            )
        return host

    def _own_host(self, torch: str) -> Host:
        def build(folder: Path) -> None:
            self.progress(f"installing {torch}, once: no Python has torch")
            python = _create_virtualenv(folder, sys.executable)
            pip("install", torch, "numpy", python=python, wanted=torch)

        folder = once(self.cache / "torch" / digest(Path(sys.executable).resolve(), torch), build)
        if (host := Host.inspect(folder / "bin" / "python")) is None:
            raise KernregError(f"The Python in {folder} no longer starts. Delete that folder.")
        return host

    def over(
        self,
        host: Host,
        requires: Sequence[Requirement] = (),
        no_deps: Sequence[Requirement] = (),
        index: tuple[str, ...] = (),
    ) -> Installation:
        """Return a virtualenv over the host. `no_deps` come without their own requirements."""
        needs, lone = sorted({*map(str, requires)}), sorted({*map(str, no_deps)})
        runner = [Path(str(files(name))) for name in _RUNNER]

        def build(folder: Path) -> None:
            python = _create_virtualenv(folder, host.executable)
            site = folder / "lib" / f"python{host.python}" / "site-packages"
            # --system-site-packages would miss a torch that is itself in a virtual environment.
            (site / "host.pth").write_text("\n".join([str(folder / "asv"), *host.paths]) + "\n")
            # These links lie outside site-packages, so that pip never writes through them.
            (folder / "asv").mkdir()
            for package in runner:
                (folder / "asv" / package.name).symlink_to(package)
            (site / "kernreg").symlink_to(PACKAGE)
            (site / f"{homes.MODULE}.py").symlink_to(homes.__file__)
            (site / "homes.pth").write_text(f"{homes.AT_START}\n")
            (site / f"{WHOLE}.pth").write_text(f"{_RUN_PTH_FILES}\n")
            for names, more in ((needs, host.pins), (lone, ["--no-deps"])):
                if wanted := ", ".join(names):
                    self.progress(f"installing {wanted}")
                    with _without_torchs_pins(host) as env:
                        pip(*_INSTALL, *index, *names, *more, python=python, wanted=wanted, env=env)

        packages = sorted(host.packages.items())
        key = digest(host.executable, host.paths, packages, PACKAGE, runner, needs, lone, *index)
        python = once(self.cache / "envs" / key, build) / "bin" / "python"
        # If the host has no bytecode, each worker would compile torch again or write into the host.
        bytecode = None if host.has_bytecode else self.cache / "bytecode"
        return Installation(python, None, bytecode, host, index=index)


@contextmanager
def _without_torchs_pins(host: Host) -> Iterator[dict[str, str]]:
    """Yield variables under which pip sees the host's torch as having no requirements.

    pip would otherwise refuse any triton but the one that torch pins.
    """
    with cleanup.scratch() as folder:
        for pin in host.pins:
            write_metadata(folder, *pin.split("=="))
        paths = filter(None, [str(folder), os.environ.get("PYTHONPATH")])
        yield {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}


def _create_virtualenv(folder: Path, base: str) -> Path:
    command = [sys.executable, "-m", "virtualenv", "--no-seed", "--python", base, str(folder)]
    status, output = cleanup.run(command)
    if status:
        raise KernregError(f"virtualenv cannot create {folder}: {output}\nCheck that {base} runs.")
    return folder / "bin" / "python"
