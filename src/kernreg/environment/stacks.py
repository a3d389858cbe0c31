"""Stacks: dependencies that take the place of the host's, as one folder ahead of it on the path.

Each wheel is installed once. A stack is a folder of links to the files of several wheels, and to
the host's packages that must lie beside them.
"""

import itertools
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import Distribution
from pathlib import Path

from packaging.requirements import Requirement

from kernreg.environment.blobs import hard_link
from kernreg.environment.builds import Builder
from kernreg.environment.cache import once
from kernreg.environment.closure import Find, applying, closure, is_cuda_library, name_of, satisfies
from kernreg.environment.host import TORCH_EXTENSIONS
from kernreg.environment.installation import Installation
from kernreg.environment.pip import exact_version, versions_of
from kernreg.environment.virtualenvs import WHOLE
from kernreg.errors import Unavailable
from kernreg.model.overrides import Pin
from kernreg.system.files import digest, files_in

# This many releases of torchvision are tried, to find the one that was built for a torch.
_MOST_TRIES = 16


@dataclass(frozen=True)
class Stacks:
    builder: Builder
    base: Installation
    """The virtualenv that the stacks lie over."""

    def install(self, roots: Sequence[Requirement], no_deps: Container[str]) -> Installation:
        """Install the `roots` and all that they need, except for what the base already has."""
        if any(is_cuda_library(name_of(root)) for root in roots):
            roots = [*roots, Requirement("torch")]
        needed = closure(roots, self.find, self.base.markers, no_deps)
        if "torch" in needed and self._is_fetched(needed["torch"]):
            for name in TORCH_EXTENSIONS:
                if name not in needed and self.base.find(name):
                    needed |= self.extension_for(needed["torch"], name)
        members = {name: found for name, found in needed.items() if self._is_fetched(found)}
        if any(map(_lies_with_torch, members)):
            members |= {name: found for name, found in needed.items() if _lies_with_torch(name)}
        return self.link(members, whole=False)

    def find(self, need: Requirement) -> Distribution:
        """Return the base's version if it fits, else the first that was cached, else pip's newest.

        A range thus keeps its version along a history, whatever is installed later.
        """
        for candidate in itertools.chain([self.base.find(need.name)], self._cached(name_of(need))):
            if candidate and satisfies(candidate.version, need):
                return candidate
        index, python = self.base.index, self.base.python
        newest = exact_version(need) or versions_of(need, *index, python=python)[0]
        return self.fetch(Pin(name_of(need), newest))

    def fetch(self, pin: Pin, *, or_source: bool = False) -> Distribution:
        name, version = pin.name, str(pin.version)
        folder = self.builder.wheel(name, version, str(pin), self.base, or_source=or_source)
        return next(iter(Distribution.discover(name=name, path=[str(folder)])))

    def extension_for(self, torch: Distribution, name: str) -> dict[str, Distribution]:
        """Return the torchvision or torchaudio that was built for this torch, if there is one."""
        with suppress(Unavailable, StopIteration):
            published = newest_first(name, self.find, *self.base.index, python=self.base.python)
            tried = itertools.chain([self.find(Requirement(name))], self._cached(name), published)
            return {name: next(found for found in tried if is_built_for(found, torch.version))}
        return {}

    def link(self, members: Mapping[str, Distribution], *, whole: bool) -> Installation:
        """Return the base with one folder of links to these packages over it."""

        def build(folder: Path) -> None:
            folder.mkdir()
            for member in _dependents_first(members) if whole else members.values():
                self._link_files(member, folder, hard=whole and self._is_fetched(member))

        key = digest(sorted((name, found.version, _root(found)) for name, found in members.items()))
        # A frame under "-packages/torch" is known to be neither a library's nor a workload's.
        name = f"{WHOLE if whole else 'stack'}-{key}-packages"
        folder = once(self.builder.folder / name, build)
        # Python ignores .pth files on PYTHONPATH, so the folders that they name are added here.
        texts = (file.read_text() for file in sorted(folder.glob("*.pth")))
        named = (folder / line for text in texts for line in text.split("\n") if line)
        return replace(self.base, layers=(folder, *filter(Path.is_dir, named)))

    def _cached(self, name: str) -> Iterator[Distribution]:
        return map(self.fetch, self.builder.cached(name, self.base))

    def _is_fetched(self, distribution: Distribution) -> bool:
        return _root(distribution).parent == self.builder.folder

    def _link_files(self, member: Distribution, folder: Path, *, hard: bool) -> None:
        """Link file by file, since wheels share `nvidia/`, and `..` must stay within the stack.

        With hard links, a package that resolves its own path still finds its neighbours.
        """
        root = _root(member)
        paths = files_in(root) if self._is_fetched(member) else map(Path, member.files or ())
        made = set()
        for path in paths:
            is_script = path.parts[0] == ".." and path.parent.name == "bin"
            if path.parts[0].startswith(".") and not is_script:
                continue
            link = folder / "bin" / path.name if is_script else folder / path
            if link.parent not in made:
                link.parent.mkdir(parents=True, exist_ok=True)
                made.add(link.parent)
            if not (hard and hard_link(root / path, link)):
                with suppress(FileExistsError):
                    link.symlink_to(root / path)


def newest_first(
    name: str, find: Find, *options: str, python: Path | None = None
) -> Iterator[Distribution]:
    for version in versions_of(Requirement(name), *options, python=python)[:_MOST_TRIES]:
        with suppress(Unavailable):  # pip also lists versions that its constraints forbid.
            yield from filter(None, [find(Requirement(f"{name}=={version}"))])


def is_built_for(extension: Distribution, torch: str) -> bool:
    needs = applying(extension.requires or (), {})
    return all(satisfies(torch, need) for need in needs if name_of(need) == "torch")


def _dependents_first(members: Mapping[str, Distribution]) -> list[Distribution]:
    """If two wheels have the same file, pip keeps that of the one which requires the other."""
    order, seen = [], set()

    def visit(name: str) -> None:
        if name in members and name not in seen:
            seen.add(name)
            for need in applying(members[name].requires or (), {}):
                visit(name_of(need))
            order.append(members[name])

    for name in sorted(members):
        visit(name)
    return order[::-1]


def _lies_with_torch(name: str) -> bool:
    """torch finds the CUDA libraries by paths relative to its own files."""
    return name == "torch" or is_cuda_library(name)


def _root(distribution: Distribution) -> Path:
    return Path(str(distribution.locate_file("")))
