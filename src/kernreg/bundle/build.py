"""Putting a bundle together."""

import json
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

from kernreg.bundle import archive, wheels
from kernreg.bundle.host import HostPackages
from kernreg.bundle.run import FORMAT, MANIFEST
from kernreg.bundle.stacks import StackWheels
from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.errors import InstallError, KernregError
from kernreg.model.revision import Kind, Revision
from kernreg.system import cleanup
from kernreg.system.files import files_in, write_text
from kernreg.system.terminal import Tracker
from kernreg.text import some


@dataclass(frozen=True)
class Order:
    library: Library
    releases: Sequence[Revision]
    """None for a history of commits, whose repository travels by itself."""
    patterns: Sequence[str]
    target: wheels.Target
    host: HostPackages
    part_size: int | None
    omits: Sequence[str]
    """Beside those that the library names."""


def build_bundle(order: Order, folder: Path, tracker: Tracker) -> list[Revision]:
    """Write a bundle. Returns the releases in it. Any other is reported as left out."""
    if folder.exists() and any(folder.iterdir()):
        raise KernregError(f"{folder} is not empty. Delete it, or name another folder with -o.")
    library, workspace = order.library, Workspace.of(order.library)
    _require_releases(library)
    with cleanup.scratch() as scratch:
        stacks = StackWheels(order.host, order.target, scratch / "stacks", tracker)
        stacks.require(library.overrides.pins)
        packed = _download_releases(order, scratch / "releases", stacks, tracker)
        for lender, revision, _ in library.lenders:
            own = scratch / "releases" / lender.name
            wheels.download_release(lender, revision, order.target, own)
        pinned = _download_baseline(order, scratch / "releases" / "baseline", stacks)
        tracker("downloading what the releases import, asv and the rest of kernreg's needs")
        any_commit = Revision(library.name, Kind.COMMIT, "HEAD")
        if not packed:
            stacks.add(library, any_commit, [])
        for needs in dict.fromkeys([*map(library.requirements, packed or [any_commit]), *pinned]):
            needs += library.build_tools
            wheels.download_requirements(needs, order.host, order.target, scratch / "needs")
        for need in map(str, library.requires_alone):
            wheels.download_alone(need, order.target, scratch / "needs", wanted=need)
        tools, nothing = wheels.own_requirements(), HostPackages(())
        wheels.download_requirements(tools, nothing, order.target, scratch / "tools")
        wheels.write_own_wheel(scratch / "tools")

        found = {path.name: path for path in sorted(scratch.glob("needs/*.whl"))}
        found |= {
            path.name: path for path in sorted([*stacks.used, *scratch.glob("releases/*/*.whl")])
        }
        contents = [archive.Wheel(path, "tools") for path in sorted(scratch.glob("tools/*.whl"))]
        owners = _owners(workspace, library)
        contents += (_trimmed(path, owners, order) for path in found.values())
        sources = {f"wheels/{path.name}": path for path in scratch.glob("releases/*/*.tar.gz")}
        files = _files(workspace, library) | sources
        tracker.expect(1)
        archive.write_archive(scratch / "data", files, contents, tracker)
        folder.mkdir(parents=True, exist_ok=True)
        parts = archive.split(scratch / "data", folder, order.part_size)

    manifest = {
        "format": FORMAT,
        "python": order.target.python,
        "library": library.name,
        "build": library.build,
        "omits": list(dict.fromkeys(each for wheel in contents for each in wheel.omitted)),
        "command": [
            *("kernreg", "run", library.name, ",".join(each.name for each in packed) or "NEW"),
            *(f"--bench={pattern}" for pattern in order.patterns),
            *library.overrides.options(),
        ],
        "parts": parts,
    }
    shutil.copyfile(Path(__file__).with_name("run.py"), folder / "run.py")
    write_text(folder / MANIFEST, json.dumps(manifest, indent=2) + "\n")
    return packed


def _require_releases(library: Library) -> None:
    if names := some(e.library.folder.name for e in library.lenders if e.revision.is_commit):
        raise KernregError(
            f"A bundle holds no repository, and {library.name} borrows from a commit of "
            f"{names}. Borrow from a release, or copy the workspace to the host."
        )
    if library.of_commits and library.overrides.pinned:
        raise KernregError(
            "A bundle holds no commits, so it cannot tell what they pin. Name their torch with "
            "--with torch==VERSION; on the host, `--with pinned` then finds it."
        )


def _owners(workspace: Workspace, own: Library) -> dict[str, Library]:
    """The library that tracks each distribution."""
    libraries = []
    for name in workspace.library_names():
        with suppress(KernregError):  # its wheels then travel whole
            libraries.append(workspace.library(name))
    return {name: each for each in (*libraries, own) for name in each.distributions}


def _trimmed(path: Path, owners: Mapping[str, Library], order: Order) -> archive.Wheel:
    """As its owner says, whichever library needs it."""
    name, version, *_ = parse_wheel_filename(path.name)
    if not (owner := owners.get(name)):
        return archive.Wheel(path, "wheels")
    omitted = owner.packing.omitted(version, order.target.gpu)
    omitted += order.omits if owner is order.library else ()
    return archive.Wheel(path, "wheels", omitted, owner.packing.strips)


def _download_releases(
    order: Order, folder: Path, stacks: StackWheels, tracker: Tracker
) -> list[Revision]:
    library, packed = order.library, []
    tracker.expect(len(order.releases))
    for release in order.releases:
        own = folder / str(release.version)
        with tracker.item(f"downloading {release}"):
            try:
                stacks.add(library, release, _download_release(order, release, own))
                packed.append(release)
            except InstallError as error:
                shutil.rmtree(own, ignore_errors=True)
                tracker.say(f"{error}. It is left out.")
    if order.releases and not packed:
        raise KernregError(
            "None of these releases can be had for the host. Check --python, --arch and --glibc."
        )
    return packed


def _download_baseline(
    order: Order, folder: Path, stacks: StackWheels
) -> list[tuple[Requirement, ...]]:
    """Returns its requirements. A commit's repository travels by itself."""
    if not (baseline := order.library.at_baseline) or baseline[1].is_commit:
        return []
    library, release = baseline
    stacks.add(
        library, release, _download_release(replace(order, library=library), release, folder)
    )
    return [library.requirements(release)]


def _download_release(order: Order, release: Revision, folder: Path) -> list[Requirement]:
    """Returns what it pins, if that is asked for. One that comes whole is part of its stack."""
    library = order.library
    if library.is_installed_whole(release):
        return []
    wheels.download_release(library, release, order.target, folder)
    if not library.overrides.pinned:
        return []
    return [*wheels.declared_in(folder, order.target), *filter(None, [library.torch(release)])]


def _files(workspace: Workspace, library: Library) -> dict[str, Path]:
    """The library's part of the workspace. Its results go too, so none is measured twice."""
    results = workspace.results_of(library)
    paths = [results / path for path in files_in(results)]
    paths += [workspace.peaks] * workspace.peaks.exists()
    files = workspace.files_of(library) | {str(p.relative_to(workspace.root)): p for p in paths}
    return {f"workspace/{name}": path for name, path in files.items()}
