"""Putting a bundle together."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kernreg.bundle import archive, wheels
from kernreg.bundle.run import FORMAT, MANIFEST
from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.errors import InstallError, KernregError
from kernreg.model.revision import Kind, Revision
from kernreg.system import cleanup
from kernreg.system.files import files_in, write_text
from kernreg.system.terminal import Tracker


@dataclass(frozen=True)
class Order:
    library: Library
    releases: Sequence[Revision]
    """None for a history of commits, whose repository travels by itself."""
    patterns: Sequence[str]
    target: wheels.Target
    host_has: Sequence[str]
    part_size: int | None
    omits: Sequence[str]


def build_bundle(order: Order, folder: Path, tracker: Tracker) -> list[Revision]:
    """Write a bundle. Returns the releases in it. Any other is reported as left out."""
    if folder.exists() and any(folder.iterdir()):
        raise KernregError(f"{folder} is not empty. Delete it, or name another folder with -o.")
    library = order.library
    with cleanup.scratch() as scratch:
        packed = _download_releases(order, scratch / "releases", tracker)
        tracker("downloading what the releases import, asv and the rest of kernreg's needs")
        any_commit = Revision(library.name, Kind.COMMIT, "HEAD")
        for needs in dict.fromkeys(map(library.requirements, packed or [any_commit])):
            needs += library.build_tools
            wheels.download_requirements(needs, order.host_has, order.target, scratch / "needs")
        for need in map(str, library.requires_alone):
            wheels.download_alone(need, order.target, scratch / "needs", wanted=need)
        wheels.download_requirements(wheels.own_requirements(), (), order.target, scratch / "tools")
        wheels.write_own_wheel(scratch / "tools")

        contents = [
            archive.Wheel(path, place, order.omits if name == "releases" else ())
            for name, place in (("tools", "tools"), ("needs", "wheels"), ("releases", "wheels"))
            for path in sorted((scratch / name).rglob("*.whl"))
        ]
        sources = {f"wheels/{path.name}": path for path in scratch.glob("releases/*/*.tar.gz")}
        files = _files(Workspace.of(library), library) | sources
        tracker.expect(1)
        archive.write_archive(scratch / "data", files, contents, tracker)
        folder.mkdir(parents=True, exist_ok=True)
        parts = archive.split(scratch / "data", folder, order.part_size)

    manifest = {
        "format": FORMAT,
        "python": order.target.python,
        "library": library.name,
        "build": library.build,
        "omits": order.omits,
        "command": [
            *("kernreg", "run", library.name, ",".join(each.name for each in packed) or "NEW"),
            *(f"--bench={pattern}" for pattern in order.patterns),
        ],
        "parts": parts,
    }
    shutil.copyfile(Path(__file__).with_name("run.py"), folder / "run.py")
    write_text(folder / MANIFEST, json.dumps(manifest, indent=2) + "\n")
    return packed


def _download_releases(order: Order, folder: Path, tracker: Tracker) -> list[Revision]:
    packed = []
    tracker.expect(len(order.releases))
    for release in order.releases:
        own = folder / str(release.version)
        with tracker.item(f"downloading {release}"):
            try:
                wheels.download_release(order.library, release, order.target, own)
                packed.append(release)
            except InstallError as error:
                shutil.rmtree(own, ignore_errors=True)
                tracker.say(f"{error}. It is left out.")
    if order.releases and not packed:
        raise KernregError(
            "None of these releases can be had for the host. Check --python, --arch and --glibc."
        )
    return packed


def _files(workspace: Workspace, library: Library) -> dict[str, Path]:
    """The library's part of the workspace. Its results go too, so none is measured twice."""
    names = (f"benchmarks/{library.folder.name}", f"benchmarks/{library.common.name}")
    folders = (*(workspace.root / name for name in names), workspace.results / library.name)
    paths = [folder / path for folder in folders for path in files_in(folder)]
    paths += [workspace.peaks] * workspace.peaks.exists()
    return {f"workspace/{path.relative_to(workspace.root)}": path for path in paths}
