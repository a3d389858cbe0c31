"""Dependencies that take the place of the host's, as one folder ahead of it on the path.

Each wheel is installed once. A stack is a folder of links to the files of several, and to those of
the host's that must lie beside them. A whole stack has all of an environment, and needs no host.
"""

import itertools
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import Distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from kernreg.environment.blobs import hard_link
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
from kernreg.environment.machine import usable_cores
from kernreg.environment.pip import exact_version, versions_of
from kernreg.environment.virtualenvs import WHOLE
from kernreg.errors import Unavailable
from kernreg.model.overrides import Pin
from kernreg.system.files import digest, files_in
from kernreg.system.threads import side_by_side

# How many releases of torchvision are tried, to find the one that was built for a torch.
_MOST_TRIES = 16
_MOST_DOWNLOADS = 8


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
            built = filter(None, [self._built_for(own["torch"], name) for name in present])
            own |= {name: each for name, each in built if self._is_fetched(each)}
        linked = {name: each for name, each in needed.items() if _lies_with_torch(name)}
        members = own | linked if any(map(_lies_with_torch, own)) else own
        return self._folder_of(members, "stack")

    def whole(
        self,
        lock: Sequence[Pin],
        given: Sequence[Pin],
        declared: Iterable[Requirement],
        *,
        over_host: bool = False,
    ) -> Path:
        """Return a folder with every package of the lock, and with the `given` ones.

        A given version replaces the locked one, and so does any that it cannot do without. It
        keeps the extras that the library has `declared`, or that another package asks of it. If the
        folder is to lie `over_host`, the host's torchvision is replaced where it does not fit.
        """
        pins, names = {pin.name: pin for pin in (*lock, *given)}, {pin.name for pin in given}
        members = dict(zip(pins, self.exactly(pins.values()), strict=True))

        def find(need: Requirement) -> Distribution:
            member = members.get(name_of(need))
            if member and (name_of(need) in names or satisfies(member.version, need)):
                return member
            return self.find(need)

        if changed := {pin.name for pin in given if pin not in lock}:
            texts = (text for member in members.values() for text in member.requires or ())
            needs = (
                *map(Requirement, sorted(changed)),
                *declared,
                *applying(texts, self.base.markers),
            )
            roots = [need for need in needs if name_of(need) in changed]
            members |= closure(roots, find, self.base.markers)
        if torch := members.get("torch"):
            hosts = {name: self.base.find(name) if over_host else None for name in TORCH_EXTENSIONS}
            present = {n: members.get(n, own) for n, own in hosts.items() if n not in names}
            stale = (n for n, own in present.items() if own and not takes(own, torch.version))
            members |= dict(filter(None, [self._built_for(torch, name) for name in stale]))
        return self._folder_of(members, WHOLE)

    def exactly(self, pins: Iterable[Pin]) -> list[Distribution]:
        """Fetch these side by side. The base's copy serves only if it is that very version."""

        def get(pin: Pin) -> Distribution:
            own = self.base.find(pin.name)
            if own and Version(own.version) == pin.version and _is_listed(own):
                return own
            return self._fetched(pin, or_source=True)

        return side_by_side(get, pins, min(2 * usable_cores(), _MOST_DOWNLOADS))

    def find(self, need: Requirement) -> Distribution:
        """The base's, or else the first that the cache got, or else the newest that pip has.

        So a range keeps its version along a history, whatever is installed later.
        """
        name, index = name_of(need), self.base.index
        cached = map(self._fetched, self.builder.cached(name, self.base))
        for candidate in itertools.chain([self.base.find(need.name)], cached):
            if candidate and satisfies(candidate.version, need):
                return candidate
        newest = exact_version(need) or versions_of(need, *index, python=self.base.python)[0]
        return self._fetched(Pin(name, newest))

    def _fetched(self, pin: Pin, *, or_source: bool = False) -> Distribution:
        folder = self.builder.wheel(
            pin.name, str(pin.version), str(pin), self.base, or_source=or_source
        )
        return next(iter(Distribution.discover(name=pin.name, path=[str(folder)])))

    def _built_for(self, torch: Distribution, name: str) -> tuple[str, Distribution] | None:
        """None if none can be had."""

        def candidates() -> Iterator[Distribution]:
            yield self.find(Requirement(name))
            yield from map(self._fetched, self.builder.cached(name, self.base))
            yield from newest_first(name, self.find, *self.base.index, python=self.base.python)

        with suppress(Unavailable, StopIteration):
            return name, next(each for each in candidates() if takes(each, torch.version))
        return None

    def _is_fetched(self, distribution: Distribution) -> bool:
        return _root(distribution).parent == self.cache / "builds"

    def _folder_of(self, members: Mapping[str, Distribution], kind: str) -> Path:
        def link(folder: Path) -> None:
            folder.mkdir()
            for member in _dependents_first(members) if kind == WHOLE else members.values():
                self._link(member, folder, hard=kind == WHOLE and self._is_fetched(member))

        key = digest(sorted((n, d.version, _root(d)) for n, d in members.items()))
        # A frame under "-packages/torch" is known to be neither a library's nor a workload's.
        return once(self.cache / "builds" / f"{kind}-{key}-packages", link)

    def _link(self, member: Distribution, folder: Path, *, hard: bool) -> None:
        """Link file by file, since several have a part in `nvidia/`, and `..` must stay in here.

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


def _dependents_first(members: Mapping[str, Distribution]) -> list[Distribution]:
    """Of two wheels with the same file, pip installs last the one that requires the other."""
    ordered: dict[str, Distribution] = {}
    seen = set()

    def visit(name: str) -> None:
        if name in members and name not in seen:
            seen.add(name)
            for need in applying(members[name].requires or (), {}):
                visit(name_of(need))
            ordered[name] = members[name]

    for name in sorted(members):
        visit(name)
    return [*ordered.values()][::-1]


def _is_listed(distribution: Distribution) -> bool:
    """Return True if its RECORD lists all its files, so that they can be linked."""
    is_editable = '"editable"' in (distribution.read_text("direct_url.json") or "")
    return bool(distribution.read_text("RECORD")) and not is_editable


def _lies_with_torch(name: str) -> bool:
    return name == "torch" or is_cuda_library(name)


def _root(distribution: Distribution) -> Path:
    return Path(str(distribution.locate_file("")))
