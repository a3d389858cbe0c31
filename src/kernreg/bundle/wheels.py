"""Downloading the wheels of a bundle."""

import importlib.metadata
import shutil
import zipfile
from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

from kernreg.bundle.host import OfflineHost
from kernreg.config.library import Library
from kernreg.config.workspace import PACKAGE
from kernreg.environment.closure import applying, name_of
from kernreg.environment.declared import declared_stack
from kernreg.environment.host import TORCH_STACK
from kernreg.environment.sources import fetch_source, wheel_for
from kernreg.errors import InstallError
from kernreg.model.revision import Revision
from kernreg.system import cleanup
from kernreg.system.files import contents


def download_release(
    library: Library, release: Revision, host: OfflineHost, folder: Path
) -> list[Requirement]:
    """Download its wheel, or pack the source files that its build reads.

    Under `--with pinned`, return the torch and triton that the release declares.
    """
    pinned = library.overrides.pinned
    if not library.recipe:
        wheel = wheel_for(library, release, host.python, host.torch, host.arch)
        host.download(folder, "--no-deps", wheel, wanted=str(release))
        with zipfile.ZipFile(next(folder.iterdir())) as files:
            return declared_stack(zipfile.Path(files), host.markers) if pinned else []
    name = f"{library.distribution_of(release)}-{release.version}"
    with cleanup.scratch() as scratch:
        try:
            fetch_source(library, release, scratch / name)
        except InstallError as error:
            raise InstallError(f"Cannot pack {release}: {error}") from None
        shutil.make_archive(str(folder / name), "gztar", scratch, name)
        return declared_stack(scratch / name, host.markers) if pinned else []


def download_requirements(
    requirements: Iterable[Requirement], host: OfflineHost, folder: Path
) -> None:
    """Download requirements and all that they need, except for what the host has."""

    def lacks(need: Requirement) -> bool:
        is_trusted = host.packages.get(name_of(need)) == ""  # --host-has gave no version.
        return not (name_of(need) in TORCH_STACK or is_trusted or host.has(need))

    if not (needs := list(filter(lacks, requirements))):
        return
    with cleanup.scratch() as scratch:
        host.download(scratch, *map(str, needs), wanted=", ".join(map(str, needs)))
        found = {str(parse_wheel_filename(path.name)[0]): path for path in scratch.glob("*.whl")}
        folder.mkdir(parents=True, exist_ok=True)
        # What only the host's own packages require stays behind, such as another torch's cuDNN.
        followed = set()
        while needs:
            need = needs.pop()
            if need not in followed and lacks(need) and (path := found.get(name_of(need))):
                followed.add(need)
                requires = metadata_of(path).requires or ()
                needs += applying(requires, host.markers, {"", *need.extras})
        for name in set(map(name_of, followed)):
            shutil.move(found[name], folder / found[name].name)


def metadata_of(wheel: Path) -> importlib.metadata.Distribution:
    return next(iter(importlib.metadata.distributions(path=[str(wheel)])))


def own_requirements() -> list[Requirement]:
    needs = map(Requirement, importlib.metadata.requires("kernreg") or [])
    return [need for need in needs if need.marker is None]


def write_own_wheel(folder: Path) -> None:
    """Pack the running kernreg. Its source may be gone, and PyPI's kernreg is another project."""
    installed = importlib.metadata.distribution("kernreg")
    info = f"kernreg-{installed.version}.dist-info"
    files = {f"kernreg/{path}": content for path, content in contents(PACKAGE)}
    for name in ("METADATA", "WHEEL", "entry_points.txt"):
        files[f"{info}/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"]).encode()
    with zipfile.ZipFile(folder / f"kernreg-{installed.version}-py3-none-any.whl", "w") as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
