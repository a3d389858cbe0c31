"""The machine code of one version for one GPU, which is read or compiled without that GPU."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kernreg.model.measurement import Kernel, Params


@dataclass
class Binaries:
    """The compiled kernels in a wheel or a build. They have no launch count, time or grid."""

    kernels: list[Kernel] = field(default_factory=list)
    ptx: list[Kernel] = field(default_factory=list)
    """The PTX functions that the driver must compile. Only their digests are known."""
    ptx_kernels: set[bytes] = field(default_factory=set)
    """The symbols of the PTX functions that are kernels."""
    ptx_version: tuple[int, int] = (0, 0)
    compilers: set[str] = field(default_factory=set)
    unusable: int = 0
    """The number of compiled source files that have no code for this GPU."""
    unread: dict[str, str] = field(default_factory=dict)
    """A digest of each file whose machine code is in a form that kernreg cannot read."""

    @property
    def has_any(self) -> bool:
        return bool(self.kernels or self.ptx or self.unusable)


@dataclass(frozen=True)
class Launches:
    """The kernels that one call would launch. They have no times."""

    kernels: Sequence[Kernel] = ()
    obstacle: str = ""
    """Why the call could not be followed without a GPU."""


@dataclass(frozen=True)
class Compiled:
    """What the workloads of one version would launch, by workload and shape."""

    launches: Mapping[tuple[str, Params], Launches] = field(default_factory=dict)
    compilers: frozenset[str] = frozenset()
