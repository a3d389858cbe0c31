"""The wheels that take the place of the GPU host's torch, triton or other packages."""

from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import Distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

from kernreg.bundle.host import OfflineHost
from kernreg.bundle.wheels import metadata_of
from kernreg.config.library import Library
from kernreg.environment.closure import closure, name_of, satisfies
from kernreg.environment.host import TORCH_EXTENSIONS
from kernreg.environment.stacks import is_built_for, newest_first
from kernreg.errors import Unavailable
from kernreg.model.revision import Revision
from kernreg.system.terminal import Progress


class StackWheels:
    def __init__(self, host: OfflineHost, folder: Path, progress: Progress) -> None:
        self._host, self._folder, self._progress = host, folder, progress
        self.used: set[Path] = set()

    def add(self, library: Library, revision: Revision, asked: Sequence[Requirement]) -> None:
        """Add every wheel of the revision's stack to `used`, or none if one is unavailable."""
        roots = library.stack_roots(revision, asked)
        needed = closure(roots, self.find, self._host.markers, library.no_deps(revision))
        if torch := needed.get("torch"):
            present = {*self._host.packages, *map(name_of, library.requirements(revision))}
            for name in present.intersection(TORCH_EXTENSIONS).difference(needed):
                tried = newest_first(name, self._download, *self._host.pip_options)
                with suppress(Unavailable, StopIteration):
                    needed[name] = next(d for d in tried if is_built_for(d, torch.version))
        self.used |= {self._file(Requirement(f"{n}=={d.version}")) for n, d in needed.items()}

    def find(self, need: Requirement) -> Distribution | None:
        """Download a wheel, or return None if the host has the package."""
        return None if self._host.has(need) else self._download(need)

    def _download(self, need: Requirement) -> Distribution:
        return metadata_of(self._file(need))

    def _file(self, need: Requirement) -> Path:
        if not self._fitting(need):
            self._progress(f"downloading {need}")
            self._host.download(self._folder, "--no-deps", str(need), wanted=str(need))
        return self._fitting(need)[-1]

    def _fitting(self, need: Requirement) -> list[Path]:
        """Return the downloaded wheels that satisfy a requirement, the newest last."""
        wheels = sorted((*parse_wheel_filename(p.name)[:2], p) for p in self._folder.glob("*.whl"))
        return [p for name, v, p in wheels if name == name_of(need) and satisfies(str(v), need)]
