"""Applying the pins of one side of an upgrade to the packages that a library runs on."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from kernreg.config.library import Library
from kernreg.config.requirements import Requirements, admits
from kernreg.environment.closure import closure, is_cuda_library, name_of
from kernreg.environment.installation import Installation
from kernreg.errors import InstallError, KernregError
from kernreg.measure.session import Session
from kernreg.model.measurement import STACK
from kernreg.model.overrides import Overrides, Pin
from kernreg.model.revision import Revision
from kernreg.text import some
from kernreg.verdict.changes import Change


class Pinned(NamedTuple):
    release: Revision
    packages: set[str]
    """The dependencies that the release gets in the versions that the side wants."""


def is_beneath_engine(engine: Library, name: str) -> bool:
    """Return True if this distribution makes or holds kernels that the engine launches."""
    return name in (*STACK, *engine.engine.kernels) or is_cuda_library(name)


def with_pins(session: Session, release: Revision, side: Requirements) -> Pinned:
    """Give the release the side's index, and its pins of the packages that the cases need.

    The side's other packages are never installed, since pip may not have them all.
    """
    cases = session.catalog.select(session.patterns, listed=False)
    session.catalog.require_runnable(cases)
    release = replace(release, overrides=Overrides(index=tuple(side.index)))
    if cases and all(map(session.is_step, cases)):
        return _engine_with(session, release, side)
    return _kernels_with(session, release, side)


def other_pins(
    changes: Sequence[Change], sides: Sequence[Requirements], counts: Callable[[str], bool]
) -> list[str]:
    """Describe each package that `counts`, and that ran in another version than its side wants."""
    other = (
        f"{name} {version} (you ask for {side.wanted[name]})"
        for side, versions in _recorded(changes, sides)
        for name, version in versions.items()
        if counts(name) and not admits(side.wanted.get(name, ""), version)
    )
    return list(dict.fromkeys(other))


def unmeasured(
    engine: Library, names: Iterable[str], changes: Sequence[Change], sides: Sequence[Requirements]
) -> set[str]:
    """Return the packages that a side installs but its steps ran without, or the reverse.

    A side that names nothing beneath the engine takes whatever the release brings.
    """
    found = set()
    for side, versions in _recorded(changes, sides):
        if any(is_beneath_engine(engine, name) for name in side.installed):
            found |= side.installed - versions.keys() | versions.keys() - side.wanted.keys()
    return found.intersection(names)


def _recorded(
    changes: Sequence[Change], sides: Sequence[Requirements]
) -> Iterator[tuple[Requirements, dict[str, str]]]:
    """Yield each result's side, with the versions of the packages that the result ran on."""
    for change in changes:
        for point, side in zip((change.then, change.now), sides, strict=True):
            result = point and point.details().get(change.case)
            if result and result.conditions.stack():
                versions = result.conditions.versions.items()
                yield side, {canonicalize_name(name): version for name, version in versions}


def _engine_with(session: Session, release: Revision, side: Requirements) -> Pinned:
    library = session.library
    locked = session.suites.lock(release)
    added = dict.fromkeys(side.installed.intersection(library.engine.kernels), "")
    unmet = _unmet(library, added | locked, side)
    release = _pinning(release, side, unmet, [n for n in unmet if is_beneath_engine(library, n)])
    return Pinned(release, locked.keys() - unmet | {*release.overrides.names})


def _kernels_with(session: Session, release: Revision, side: Requirements) -> Pinned:
    """A pinned version may bring dependencies of its own, so pin until nothing changes."""
    library = session.library
    roots = [*library.requirements(release), *library.requires_alone, *map(Requirement, STACK)]
    release = _pinning(release, side, {*STACK} - library.distributions, ())
    met: set[str] = set()
    with suppress(InstallError):  # The comparison meets that error again, and says whose it is.
        while side.wanted.keys() - library.distributions:
            installed = session.suites.installed(release).installation
            versions = _versions(installed, roots, library.no_deps(release))
            unmet = _unmet(library, versions, side)
            met = versions.keys() - unmet
            vital = [n for n in unmet if n in map(name_of, roots) or is_cuda_library(n)]
            if release == (release := _pinning(release, side, unmet, vital)):
                break
    return Pinned(release, met)


def _versions(
    installed: Installation, roots: Sequence[Requirement], no_deps: Container[str]
) -> dict[str, str]:
    needed = closure(roots, lambda need: installed.find(need.name), installed.markers, no_deps)
    return {name: package.version for name, package in needed.items()}


def _unmet(library: Library, versions: Mapping[str, str], side: Requirements) -> list[str]:
    """Return the dependencies that the side wants in other versions. A lender keeps its own."""
    lent = (lender.library.distributions for lender in library.lenders)
    names = versions.keys() & side.wanted.keys() - library.distributions.union(*lent)
    return sorted(name for name in names if not admits(side.wanted[name], versions[name]))


def _pinning(
    release: Revision, side: Requirements, names: Iterable[str], vital: Iterable[str]
) -> Revision:
    """Add the side's exact pins of these packages. The `vital` ones must have such a pin."""
    if loose := [name for name in vital if not isinstance(side.wanted[name], Version)]:
        raise KernregError(f"{some(loose)} must be pinned to a release with ==.")
    pins = (Pin(name, v) for name in names if isinstance(v := side.wanted.get(name), Version))
    return replace(release, overrides=release.overrides | Overrides.of(pins))
