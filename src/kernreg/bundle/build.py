"""Putting a bundle together."""

import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

from kernreg.bundle import archive, wheels
from kernreg.bundle.host import OfflineHost
from kernreg.bundle.run import FORMAT, MANIFEST
from kernreg.bundle.stacks import StackWheels
from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.errors import InstallError, KernregError, stopping_the_command
from kernreg.model.revision import Kind, Revision
from kernreg.system import cleanup
from kernreg.system.files import files_in, write_text
from kernreg.system.terminal import Tracker
from kernreg.text import some


@dataclass(frozen=True)
class Bundle:
    library: Library
    releases: Sequence[Revision]
    """This is empty for a history of commits, whose repository the user copies separately."""
    patterns: Sequence[str]
    host: OfflineHost
    omits: Sequence[str]
    """The patterns of files to leave out, besides those that the library names."""
    tracker: Tracker

    def write(self, folder: Path, part_size: int | None) -> list[Revision]:
        """Write the bundle, and return the releases in it. Any other is reported as left out."""
        if folder.exists() and any(folder.iterdir()):
            raise KernregError(f"{folder} is not empty. Delete it, or name another folder with -o.")
        library = self.library
        _require_no_commits(library)
        with cleanup.scratch() as scratch:
            stacks = StackWheels(self.host, scratch / "stacks", self.tracker)
            packed = self._download(scratch, stacks)
            paths = sorted(scratch.glob("needs/*.whl"))
            paths += sorted([*stacks.used, *scratch.glob("releases/*/*.whl")])
            contents = [
                archive.Wheel(path, "tools") for path in sorted(scratch.glob("tools/*.whl"))
            ]
            contents += self._trimmed({path.name: path for path in paths}.values())
            sources = {f"wheels/{path.name}": path for path in scratch.glob("releases/*/*.tar.gz")}
            self.tracker.expect(1)
            archive.write_archive(
                scratch / "data", _files(library) | sources, contents, self.tracker
            )
            folder.mkdir(parents=True, exist_ok=True)
            parts = archive.split(scratch / "data", folder, part_size)

        versions = ",".join(release.name for release in packed) or "NEW"
        options = [*(f"--bench={text}" for text in self.patterns), *library.overrides.options()]
        manifest = {
            "format": FORMAT,
            "python": self.host.python,
            "library": library.name,
            "build": library.build,
            "omits": list(dict.fromkeys(glob for wheel in contents for glob in wheel.omitted)),
            "command": ["kernreg", "run", library.name, versions, *options],
            "parts": parts,
        }
        shutil.copyfile(Path(__file__).with_name("run.py"), folder / "run.py")
        write_text(folder / MANIFEST, json.dumps(manifest, indent=2) + "\n")
        return packed

    def _download(self, scratch: Path, stacks: StackWheels) -> list[Revision]:
        """Fill the folders releases/, needs/ and tools/, and return the releases that came."""
        library, host = self.library, self.host
        with stopping_the_command("Name a version that has a wheel for the host."):
            for pin in library.overrides.pins:
                stacks.find(Requirement(str(pin)))
        packed = self._download_releases(scratch / "releases", stacks)
        for lender, revision, _ in library.lenders:
            wheels.download_release(lender, revision, host, scratch / "releases" / lender.name)

        any_commit = Revision(library.name, Kind.COMMIT, "HEAD")
        requirements = [library.requirements(revision) for revision in packed or [any_commit]]
        if (baseline := library.at_baseline) and not baseline[1].is_commit:
            self._download_release(*baseline, scratch / "releases" / "baseline", stacks)
            requirements.append(baseline[0].requirements(baseline[1]))
        self.tracker("downloading what the releases import, and kernreg's own requirements")
        if not packed:
            stacks.add(library, any_commit, [])
        for needs in dict.fromkeys(requirements):
            wheels.download_requirements((*needs, *library.build_tools), host, scratch / "needs")
        for need in map(str, library.requires_alone):
            host.download(scratch / "needs", "--no-deps", need, wanted=need)
        # kernreg gets a virtual environment of its own, which sees none of the host's packages.
        tools = scratch / "tools"
        wheels.download_requirements(wheels.own_requirements(), replace(host, packages={}), tools)
        wheels.write_own_wheel(tools)
        return packed

    def _download_releases(self, folder: Path, stacks: StackWheels) -> list[Revision]:
        packed = []
        self.tracker.expect(len(self.releases))
        for release in self.releases:
            with self.tracker.item(f"downloading {release}"):
                try:
                    self._download_release(self.library, release, folder / release.name, stacks)
                    packed.append(release)
                except InstallError as error:
                    shutil.rmtree(folder / release.name, ignore_errors=True)
                    self.tracker.say(f"{error}. It is left out.")
        if self.releases and not packed:
            raise KernregError(
                "None of these releases is available for the host. Check --python, --arch and "
                "--glibc."
            )
        return packed

    def _download_release(
        self, library: Library, release: Revision, folder: Path, stacks: StackWheels
    ) -> None:
        asked = []
        if not library.is_installed_whole(release):  # Such a release is a part of its own stack.
            asked = wheels.download_release(library, release, self.host, folder)
            if library.overrides.pinned and (torch := library.torch(release)):
                asked.append(torch)
        stacks.add(library, release, asked)

    def _trimmed(self, paths: Iterable[Path]) -> Iterator[archive.Wheel]:
        """Trim each wheel by the settings of the library that tracks it, whichever one needs it."""
        workspace, libraries = Workspace.of(self.library), []
        for name in workspace.library_names():
            with suppress(KernregError):  # Its wheels then travel untrimmed.
                libraries.append(workspace.library(name))
        owners = {name: lib for lib in (*libraries, self.library) for name in lib.distributions}
        for path in paths:
            name, version, *_ = parse_wheel_filename(path.name)
            if owner := owners.get(name):
                omitted = owner.packing.omitted(version, self.host.gpu)
                omitted += self.omits if owner is self.library else ()
                yield archive.Wheel(path, "wheels", omitted, owner.packing.strips)
            else:
                yield archive.Wheel(path, "wheels")


def _require_no_commits(library: Library) -> None:
    if names := some(lender.folder.name for lender, at, _ in library.lenders if at.is_commit):
        raise KernregError(
            f"A bundle holds no repository, and {library.name} borrows from a commit of "
            f"{names}. Borrow from a release, or copy the workspace to the host."
        )
    if library.of_commits and library.overrides.pinned:
        raise KernregError(
            "A bundle holds no commits, so it cannot tell what they pin. Name their torch with "
            "--with torch==VERSION; on the host, `--with pinned` then finds it."
        )


def _files(library: Library) -> dict[str, Path]:
    """Return the library's part of the workspace. Its results go too, so none is measured twice."""
    workspace = Workspace.of(library)
    results = workspace.results_of(library)
    paths = [
        *(results / path for path in files_in(results)),
        *filter(Path.exists, [workspace.peaks]),
    ]
    files = workspace.files_of(library) | {str(p.relative_to(workspace.root)): p for p in paths}
    return {f"workspace/{name}": path for name, path in files.items()}
