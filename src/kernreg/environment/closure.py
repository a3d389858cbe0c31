"""All that some requirements need, found level by level.

pip cannot do this: it refuses a torch beside any triton but the one that it pins, and such
pairings tell a change in torch from one in triton. Here the requirement nearest to a root wins.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from importlib.metadata import Distribution

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from kernreg.environment.host import TORCH_STACK
from kernreg.errors import InstallError
from kernreg.text import clipped

# A Find returns None for a package that is to be left out with all its requirements.
Find = Callable[[Requirement], Distribution | None]
Markers = Mapping[str, str]

_CUDA_LIBRARY = re.compile(r"nvidia-(cu(blas|da|dnn|fft|file|rand|solver|sparse)|nccl|nv)")


def is_cuda_library(name: str) -> bool:
    return bool(_CUDA_LIBRARY.match(name))


def markers_for(python: str, arch: str) -> Markers:
    return {
        "python_version": python,
        "python_full_version": f"{python}.0",
        "platform_machine": arch,
    }


def name_of(need: Requirement) -> str:
    return canonicalize_name(need.name)


def closure(
    roots: Iterable[Requirement], find: Find, markers: Markers, no_deps: Container[str] = ()
) -> dict[str, Distribution]:
    """Return the packages by name. Those in `no_deps` come without their own requirements."""
    found: dict[str, Distribution | None] = {}
    followed: dict[str, set[str]] = defaultdict(set)
    level = list(roots)
    while level:
        needs, level = _merged(level), []
        for name, need in needs.items():
            if name not in found:
                found[name] = find(need)
            extras = {"", *need.extras} - followed[name]
            followed[name] |= extras
            if (distribution := found[name]) and name not in no_deps:
                asked = applying(distribution.requires or (), markers, extras)
                # Nearly every library asks for some torch, and gets the one that is there.
                level += (n for n in asked if name in TORCH_STACK or name_of(n) not in TORCH_STACK)
    return {name: package for name, package in found.items() if package}


def applying(
    texts: Iterable[str], markers: Markers, extras: Iterable[str] = ("",)
) -> Iterator[Requirement]:
    """Yield the requirements whose markers hold, with the markers removed."""
    for text in texts:
        try:
            need = Requirement(text)
        except InvalidRequirement:
            raise InstallError(f"The requirement {clipped(text)!r} cannot be read") from None
        marker, need.marker = need.marker, None
        if any(not marker or marker.evaluate({**markers, "extra": extra}) for extra in extras):
            yield need


def satisfies(version: str, need: Requirement) -> bool:
    return need.specifier.contains(version, prereleases=True)


def _merged(needs: Iterable[Requirement]) -> dict[str, Requirement]:
    merged: dict[str, Requirement] = {}
    for need in needs:
        combined = merged.setdefault(name_of(need), Requirement(name_of(need)))
        combined.specifier &= need.specifier
        combined.extras |= need.extras
    return merged
