"""The wheels that take the place of the GPU host's packages, less those that it has."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.metadata import Distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

from kernreg.bundle.host import HostPackages
from kernreg.bundle.wheels import Target, download_alone, metadata_of
from kernreg.config.library import Library
from kernreg.environment.closure import closure, name_of, satisfies
from kernreg.environment.host import TORCH_EXTENSIONS
from kernreg.environment.stacks import is_built_for, newest_first
from kernreg.errors import KernregError, Unavailable
from kernreg.model.overrides import Pin
from kernreg.model.revision import Revision
from kernreg.system.terminal import Progress


class StackWheels:
    def __init__(
        self, host: HostPackages, target: Target, folder: Path, progress: Progress
    ) -> None:
        self._host, self._target, self._folder, self._progress = host, target, folder, progress
        self.used: set[Path] = set()

    def require(self, pins: Iterable[Pin]) -> None:
        """Those that every revision is to have."""
        try:
            for pin in pins:
                self._find(Requirement(str(pin)))
        except Unavailable as error:
            raise KernregError(f"{error}\nName a version that has a wheel for the host.") from None

    def add(self, library: Library, revision: Revision, asked: Sequence[Requirement]) -> None:
        """All that the revision's stack takes, or nothing if some cannot be had."""
        roots = library.stack_roots(revision, asked)
        needed = closure(roots, self._find, self._target.markers, library.no_deps(revision))
        if torch := needed.get("torch"):
            wanted = {*self._host.versions, *map(name_of, library.requirements(revision))}
            for name in wanted.intersection(TORCH_EXTENSIONS).difference(needed):
                tried = newest_first(name, self._download, *self._target.pip_options())
                with suppress(Unavailable, StopIteration):
                    needed[name] = next(each for each in tried if is_built_for(each, torch.version))
        self.used |= {self._file(Requirement(f"{n}=={d.version}")) for n, d in needed.items()}

    def _find(self, need: Requirement) -> Distribution | None:
        return None if self._host.meets(need) else self._download(need)

    def _download(self, need: Requirement) -> Distribution:
        return metadata_of(self._file(need))

    def _file(self, need: Requirement) -> Path:
        def meeting() -> list[Path]:
            named = {path: parse_wheel_filename(path.name) for path in self._folder.glob("*.whl")}
            own = sorted(
                (v, path) for path, (name, v, *_) in named.items() if name == name_of(need)
            )
            return [path for version, path in own if satisfies(str(version), need)]

        if not meeting():
            self._progress(f"downloading {need}")
            download_alone(str(need), self._target, self._folder, wanted=str(need))
        return meeting()[-1]
