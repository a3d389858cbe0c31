"""Dependencies that take the place of the host's, as one folder ahead of it on the path.

Each wheel is installed once. A stack is a folder of links to the files of several, and to those of
the host's that must lie beside them.
"""

import itertools
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import Distribution
from pathlib import Path

from packaging.requirements import Requirement

from kernreg.environment.builds import Builder
from kernreg.environment.cache import once
from kernreg.environment.closure import (
    Find,
    applying,
    closure,
    is_cuda_library,
    name_of,
    satisfies,
)
from kernreg.environment.host import TORCH_EXTENSIONS
from kernreg.environment.installation import Installation
from kernreg.environment.pip import exact_version, versions_of
from kernreg.errors import Unavailable
from kernreg.model.overrides import Pin
from kernreg.system.files import digest, files_in

# How many releases of torchvision are tried, to find the one that was built for a torch.
_MOST_TRIES = 16


@dataclass(frozen=True)
class Stacks:
    cache: Path
    builder: Builder
    base: Installation
    """A virtualenv over the host."""

    def folder(self, roots: Sequence[Requirement], alone: Container[str] = ()) -> Path:
        """With these and all that they need, less what the base has."""
        if any(is_cuda_library(name_of(each)) for each in roots):
            roots = [*roots, Requirement("torch")]
        needed = closure(roots, self.find, self.base.markers, alone)
        own = {name: each for name, each in needed.items() if self._is_fetched(each)}
        if "torch" in own:
            present = (n for n in TORCH_EXTENSIONS if n not in needed and self.base.find(n))
            own |= dict(filter(None, (self._built_for(own["torch"], name) for name in present)))
        linked = {name: each for name, each in needed.items() if _lies_with_torch(name)}
        members = own | linked if any(map(_lies_with_torch, own)) else own

        key = digest(sorted((n, d.version, _root(d)) for n, d in members.items()))
        # A frame under "-packages/torch" is known to be neither a library's nor a workload's.
        folder = self.cache / "builds" / f"stack-{key}-packages"
        return once(folder, lambda empty: self._link(members.values(), empty))

    def find(self, need: Requirement) -> Distribution:
        """The base's, or else the first that the cache got, or else the newest that pip has.

        So a range keeps its version along a history, whatever is installed later.
        """
        name = name_of(need)
        cached = map(self._fetched, self.builder.cached(name, self.base))
        for candidate in itertools.chain([self.base.find(need.name)], cached):
            if candidate and satisfies(candidate.version, need):
                return candidate
        newest = exact_version(need) or versions_of(need, python=self.base.python)[0]
        return self._fetched(Pin(name, newest))

    def _fetched(self, pin: Pin) -> Distribution:
        folder = self.builder.wheel(pin.name, str(pin.version), str(pin), self.base)
        return next(iter(Distribution.discover(name=pin.name, path=[str(folder)])))

    def _built_for(self, torch: Distribution, name: str) -> tuple[str, Distribution] | None:
        """None if the base's will do, or if no other can be had."""

        def candidates() -> Iterator[Distribution]:
            yield self.find(Requirement(name))
            yield from map(self._fetched, self.builder.cached(name, self.base))
            yield from newest_first(name, self.find, python=self.base.python)

        with suppress(Unavailable, StopIteration):
            fitting = next(each for each in candidates() if takes(each, torch.version))
            return (name, fitting) if self._is_fetched(fitting) else None
        return None

    def _is_fetched(self, distribution: Distribution) -> bool:
        return _root(distribution).parent == self.cache / "builds"

    def _link(self, members: Iterable[Distribution], folder: Path) -> None:
        """File by file, since several have a part in `nvidia/`, and `..` must stay in here."""
        folder.mkdir()
        for each in members:
            root = _root(each)
            paths = files_in(root) if self._is_fetched(each) else map(Path, each.files or ())
            for path in (path for path in paths if not path.parts[0].startswith(".")):
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileExistsError):
                    (folder / path).symlink_to(root / path)


def newest_first(
    name: str, find: Find, *options: str, python: Path | None = None
) -> Iterator[Distribution]:
    for version in versions_of(Requirement(name), *options, python=python)[:_MOST_TRIES]:
        with suppress(Unavailable):  # pip lists versions that its constraints forbid
            yield from filter(None, [find(Requirement(f"{name}=={version}"))])


def takes(extension: Distribution, torch: str) -> bool:
    """Whether it was built for this version of torch."""
    needs = applying(extension.requires or (), {})
    return all(satisfies(torch, need) for need in needs if name_of(need) == "torch")


def with_paths_of_pth_files(folder: Path) -> list[Path]:
    """Python reads those in a virtualenv alone."""
    lines = (line for file in sorted(folder.glob("*.pth")) for line in file.read_text().split("\n"))
    return [folder, *(folder / line for line in lines if line and (folder / line).is_dir())]


def _lies_with_torch(name: str) -> bool:
    return name == "torch" or is_cuda_library(name)


def _root(distribution: Distribution) -> Path:
    return Path(str(distribution.locate_file("")))
