"""Gathering a bundle's wheels, for the GPU host's Python and platform and not this machine's."""

import importlib.metadata
import shutil
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

from kernreg.bundle.host import HostPackages
from kernreg.config.library import Library
from kernreg.config.workspace import PACKAGE
from kernreg.environment.closure import Markers, applying, markers_for, name_of
from kernreg.environment.declared import declared_stack
from kernreg.environment.host import TORCH_STACK
from kernreg.environment.pip import pip
from kernreg.environment.sources import fetch_source, wheel_for
from kernreg.errors import InstallError
from kernreg.model.revision import Revision
from kernreg.system import cleanup
from kernreg.system.files import contents


@dataclass(frozen=True)
class Target:
    python: str
    arch: str
    glibc: int
    """The minor version: 35 for glibc 2.35."""
    torch: str = ""
    """Its `__version__`, for libraries that have a wheel for each."""
    gpu: str = ""
    """Its architecture, such as sm90, if that is known."""

    @property
    def markers(self) -> Markers:
        return markers_for(self.python, self.arch)

    def pip_options(self) -> list[str]:
        # pip takes each manylinux tag literally, so every older one is named too.
        tags = [f"manylinux_2_{minor}" for minor in range(self.glibc, 4, -1)] + ["manylinux2014"]
        platforms = [f"--platform={tag}_{self.arch}" for tag in [*tags, "linux"]]
        return ["--only-binary=:all:", f"--python-version={self.python}", *platforms]


def download_release(library: Library, release: Revision, target: Target, folder: Path) -> None:
    """Its wheel, or a source distribution of just the files that its build reads."""
    if not library.recipe:
        wheel = wheel_for(library, release, target.python, target.torch, target.arch)
        download_alone(wheel, target, folder, wanted=str(release))
        return
    name = f"{library.distribution_of(release)}-{release.version}"
    try:
        fetch_source(library, release, folder / name)
    except InstallError as error:
        raise InstallError(f"Cannot pack {release}: {error}") from None
    shutil.make_archive(str(folder / name), "gztar", folder, name)
    shutil.rmtree(folder / name)


def declared_in(folder: Path, target: Target) -> list[Requirement]:
    """The torch and triton that the release in this folder asks for."""
    (file,) = folder.iterdir()
    if file.suffix == ".whl":
        with zipfile.ZipFile(file) as wheel:
            return declared_stack(zipfile.Path(wheel), target.markers)
    with cleanup.scratch() as scratch:
        shutil.unpack_archive(file, scratch)
        return declared_stack(next(scratch.iterdir()), target.markers)


def metadata_of(wheel: Path) -> importlib.metadata.Distribution:
    return next(iter(importlib.metadata.distributions(path=[str(wheel)])))


def download_alone(wheel: str, target: Target, folder: Path, wanted: str) -> None:
    pip("download", "--no-deps", *target.pip_options(), "-d", folder, wheel, wanted=wanted)


def download_requirements(
    requirements: Iterable[Requirement], host: HostPackages, target: Target, folder: Path
) -> None:
    """Download requirements and all that they need, less what the host has in a fit version."""

    def lacks(need: Requirement) -> bool:
        return name_of(need) not in TORCH_STACK and not host.may_meet(need)

    if not (needs := list(filter(lacks, requirements))):
        return
    names = list(map(str, needs))
    with cleanup.scratch() as scratch:
        pip("download", *target.pip_options(), "-d", scratch, *names, wanted=", ".join(names))
        found = {str(parse_wheel_filename(path.name)[0]): path for path in scratch.glob("*.whl")}
        folder.mkdir(parents=True, exist_ok=True)
        # What only the host's own packages require stays behind, such as another torch's cuDNN.
        followed = set()
        while needs:
            need = needs.pop()
            if need not in followed and lacks(need) and (path := found.get(name_of(need))):
                followed.add(need)
                needs += applying(
                    metadata_of(path).requires or (), target.markers, {"", *need.extras}
                )
        for name in set(map(name_of, followed)):
            shutil.move(found[name], folder / found[name].name)


def own_requirements() -> list[Requirement]:
    needs = map(Requirement, importlib.metadata.requires("kernreg") or [])
    return [need for need in needs if need.marker is None]


def write_own_wheel(folder: Path) -> None:
    """The running kernreg as a wheel. Its source may be gone, and PyPI's kernreg is another."""
    installed = importlib.metadata.distribution("kernreg")
    info = f"kernreg-{installed.version}.dist-info"
    files = {f"kernreg/{path}": content for path, content in contents(PACKAGE)}
    for name in ("METADATA", "WHEEL", "entry_points.txt"):
        files[f"{info}/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"]).encode()
    with zipfile.ZipFile(folder / f"kernreg-{installed.version}-py3-none-any.whl", "w") as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
