"""The sides on which a program runs: a library's versions, or the environments of an upgrade."""

import itertools
import os
from collections.abc import Collection
from dataclasses import replace
from importlib.metadata import Distribution
from pathlib import Path

from packaging.version import Version

from kernreg.config.scaffold import NOT_A_LIBRARY
from kernreg.config.workspace import Workspace
from kernreg.environment.host import TORCH_EXTENSIONS, nvcc_version
from kernreg.environment.sides import Side
from kernreg.errors import KernregError
from kernreg.jobs.blame import blame_library, one_at_a_time
from kernreg.jobs.pairs import SideBySide
from kernreg.measure.origin import homes_of
from kernreg.measure.session import Session
from kernreg.measure.surroundings import Surroundings
from kernreg.model.blame import THE_REST, Blame, Difference
from kernreg.model.overrides import Overrides, Pin
from kernreg.model.programs import Program
from kernreg.model.revision import Kind, Revision
from kernreg.results.timelines import options_of
from kernreg.system.files import digest
from kernreg.system.terminal import Progress
from kernreg.verdict.changes import Change

# Each package that is tried by itself costs a whole comparison.
_MOST_TRIED = 6


class LibrarySides:
    def __init__(self, session: Session) -> None:
        self._session, library = session, session.library
        self._whole = bool(library.engine.kernels)
        self.project, self.cache = library.name, Workspace.of(library).cache
        self.options = options_of(library, library.build, library.overrides)

    def surroundings(self, revision: Revision) -> Surroundings:
        return Surroundings.of(self._session.suites.installed(revision, whole=self._whole))

    def supply(self, revision: Revision, reason: str) -> bool:
        return not self._whole and self._session.supply(revision, [reason])

    def blame(self, pairs: SideBySide, change: Change) -> Blame | None:
        assert change.before
        ends, moved = (change.before, change.after), {change.case: change}
        blames = blame_library(pairs, self._session.suites, ends, moved, whole=self._whole)
        return blames.get(change.case)


class UpgradeSides:
    project = ""
    options: tuple[str, ...] = ()

    def __init__(self, old: str, new: str, cache: Path, progress: Progress) -> None:
        cache.mkdir(parents=True, exist_ok=True)
        self._sides, self.cache = {name: Side(name, cache, progress) for name in (old, new)}, cache
        self._made: dict[Revision, Surroundings] = {}
        self.ends = Revision("", Kind.RELEASE, old), Revision("", Kind.RELEASE, new)

    def surroundings(self, revision: Revision) -> Surroundings:
        if revision not in self._made:
            installation = self._sides[revision.name].install(revision.overrides.pins)
            packages = installation.distributions()
            versions = sorted((name, package.version) for name, package in packages.items())
            key = digest(installation.python, installation.path, versions, nvcc_version())
            homes = {
                module: folder
                for name in self._named & packages.keys()
                for module, folder in homes_of(packages[name]).items()
                if module not in NOT_A_LIBRARY
            }
            self._made[revision] = Surroundings(installation, self.cache / "jit" / key, homes=homes)
        return self._made[revision]

    def require_unshadowed(self, program: Program) -> None:
        """A virtual environment is used as it is, so a copy of its package elsewhere would win."""
        words = program.command
        folders = [Path(word).parent for word in words if word.endswith(".py")]
        folders += [Path()] if {"-c", "-m"} & {*words} else []
        folders += map(Path, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
        old, new = (self.surroundings(end) for end in self.ends)
        packages, others = old.installation.distributions(), new.installation.distributions()
        changed = (p for n, p in packages.items() if n in others and p.version != others[n].version)
        modules = {module for package in changed for module in homes_of(package)}
        modules -= {*NOT_A_LIBRARY, *(old.homes.keys() & new.homes.keys())}
        for folder, module in itertools.product(folders, sorted(modules)):
            if (folder / module / "__init__.py").exists() or (folder / f"{module}.py").exists():
                raise KernregError(
                    f"Both sides would import {module} from {folder.absolute()}, and not their own "
                    "versions. Run the program from another folder, or change PYTHONPATH."
                )

    def supply(self, revision: Revision, reason: str) -> bool:
        return False

    def blame(self, pairs: SideBySide, change: Change) -> Blame | None:
        """Try the packages that the sides name, then the largest, and then all others together."""
        if not all(side.requirements for side in self._sides.values()):
            return None
        old, new = (self.surroundings(end).installation.distributions() for end in self.ends)
        differing = old.keys() ^ new.keys()
        changed = {name for name in old.keys() & new if old[name].version != new[name].version}
        candidates = sorted(changed.difference(TORCH_EXTENSIONS))
        candidates.sort(key=lambda name: (name not in self._named, -_size(new[name])))
        tried = [Difference(n, old[n].version, new[n].version) for n in candidates[:_MOST_TRIED]]

        def base_with(applied: Collection[Difference]) -> Revision:
            versions = ((d.distribution, d.after if d in applied else d.before) for d in tried)
            pins = (Pin(name, Version(version)) for name, version in versions if version)
            return replace(self.ends[THE_REST in applied], overrides=Overrides.of(pins))

        differences = [*tried, THE_REST] if differing or candidates[_MOST_TRIED:] else tried
        blames = one_at_a_time(pairs, self.ends, differences, base_with, {change.case: change})
        return blames.get(change.case)

    @property
    def _named(self) -> set[str]:
        """The packages that the sides ask for in different versions."""
        asked = (side.requirements for side in self._sides.values())
        wanted = [set(side.wanted.items()) if side else set() for side in asked]
        return {name for name, _ in wanted[0] ^ wanted[-1]}


def _size(package: Distribution) -> int:
    return sum(file.size or 0 for file in package.files or ())
