"""All that some requirements need, found level by level.

pip cannot do this: it refuses a torch beside any triton but the one that it pins, and such
pairings are how the one is told from the other. Here the nearer requirement wins.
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

# None ends the search there.
Find = Callable[[Requirement], Distribution | None]
Markers = Mapping[str, str]

# torch finds these by paths relative to its own files.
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
    roots: Iterable[Requirement], find: Find, markers: Markers, alone: Container[str] = ()
) -> dict[str, Distribution]:
    """Those that are `alone` come without their own requirements."""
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
            if (distribution := found[name]) and name not in alone:
                own = applying(distribution.requires or (), markers, extras)
                # Nearly every library asks for some torch, and gets the one that is there.
                level += (n for n in own if name in TORCH_STACK or name_of(n) not in TORCH_STACK)
    return {name: each for name, each in found.items() if each}


def applying(
    texts: Iterable[str], markers: Markers, extras: Iterable[str] = ("",)
) -> Iterator[Requirement]:
    for text in texts:
        try:
            need = Requirement(text)
        except InvalidRequirement:
            raise InstallError(f"The requirement {clipped(text)!r} cannot be read") from None
        marker, need.marker = need.marker, None
        if any(not marker or marker.evaluate({**markers, "extra": each}) for each in extras):
            yield need


def satisfies(version: str, need: Requirement) -> bool:
    return need.specifier.contains(version, prereleases=True)


def _merged(needs: Iterable[Requirement]) -> dict[str, Requirement]:
    merged: dict[str, Requirement] = {}
    for need in needs:
        own = merged.setdefault(name_of(need), Requirement(name_of(need)))
        own.specifier &= need.specifier
        own.extras |= need.extras
    return merged
