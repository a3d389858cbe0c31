"""The machine code of one version for one GPU, read or compiled with no GPU at hand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kernreg.model.measurement import Kernel, Params


class Ptx(NamedTuple):
    """A kernel that has no machine code for a GPU, so that its driver must compile it."""

    name: str
    digest: str
    version: tuple[int, int]


@dataclass
class Binaries:
    """The compiled kernels of a wheel or a build. They have no launches, no time and no grid."""

    kernels: list[Kernel] = field(default_factory=list)
    ptx: list[Ptx] = field(default_factory=list)
    compilers: set[str] = field(default_factory=set)
    unusable: int = 0
    """The number of compiled source files that have nothing for this GPU."""
    unread: list[str] = field(default_factory=list)
    """The files with code for AMD's GPUs, which kernreg cannot read."""

    @property
    def has_any(self) -> bool:
        return bool(self.kernels or self.ptx or self.unusable or self.unread)


@dataclass(frozen=True)
class Launches:
    """What one call would launch. Its kernels have no time."""

    kernels: Sequence[Kernel] = ()
    obstacle: str = ""
    """Why the call could not be followed, if it has no kernels."""


@dataclass(frozen=True)
class Compiled:
    """What the workloads of one version would launch, by workload and shape."""

    launches: Mapping[tuple[str, Params], Launches] = field(default_factory=dict)
    compilers: frozenset[str] = frozenset()
