"""The GPUs that code can be compiled and compared for, on a machine that does not have them."""

import math
from dataclasses import dataclass

from kernreg.model.measurement import Gpu, LaunchConfig

# From Ampere on, a multiprocessor has four partitions with this many registers each, and reserves
# this many bytes of shared memory for each block.
_REGISTERS_PER_PARTITION, RESERVED_SHARED = 16384, 1024
# This many threads are assumed for a kernel that has no launch bound.
_USUAL_BLOCK = 256
# The first driver that supports each version of CUDA.
_DRIVERS = {(12, 8): 570, (12, 9): 575, (13, 0): 580}


@dataclass(frozen=True)
class Target:
    """One card stands for each architecture, since libraries choose their tuning by its name."""

    arch: str
    name: str
    multiprocessors: int
    shared: int
    """The most bytes of shared memory that a block can have."""
    warps: int
    blocks: int
    """The most warps and blocks that a multiprocessor holds."""
    gibibytes: int

    @property
    def sm(self) -> int:
        """The number in the architecture's name, such as 90 for sm90. It is 0 for AMD's GPUs."""
        return int(self.arch[2:]) if self.arch.startswith("sm") else 0

    @property
    def gpu(self) -> Gpu:
        return Gpu(self.name, self.gibibytes << 30, divmod(self.sm, 10) if self.sm else None, "")

    def resident_warps(self, config: LaunchConfig) -> int:
        """Return how many warps of a kernel fit on one of NVIDIA's multiprocessors."""
        warps = max(1, math.ceil(math.prod(config.block or [_USUAL_BLOCK]) / 32))
        registers = 32 * 8 * math.ceil(max(config.registers, 1) / 8)
        by_registers = 4 * (_REGISTERS_PER_PARTITION // registers)
        by_shared = (self.shared + RESERVED_SHARED) // (config.shared + RESERVED_SHARED)
        return warps * min(self.blocks, min(self.warps, by_registers) // warps, by_shared)


TARGETS = {
    target.arch: target
    for target in (
        Target("sm80", "NVIDIA A100-SXM4-80GB", 108, 166912, 64, 32, 80),
        Target("sm86", "NVIDIA A10", 72, 101376, 48, 16, 22),
        Target("sm89", "NVIDIA L40S", 142, 101376, 48, 24, 44),
        Target("sm90", "NVIDIA H100 80GB HBM3", 132, 232448, 64, 32, 79),
        Target("sm100", "NVIDIA B200", 148, 232448, 64, 32, 178),
        Target("sm103", "NVIDIA B300 SXM6 AC", 148, 232448, 64, 32, 267),
        Target("sm120", "NVIDIA RTX PRO 6000 Blackwell Server Edition", 188, 101376, 48, 24, 95),
        Target("gfx942", "AMD Instinct MI300X", 304, 65536, 32, 32, 192),
        Target("gfx950", "AMD Instinct MI355X", 256, 163840, 32, 32, 288),
    )
}


def cuda_for(ptx: tuple[int, int]) -> tuple[int, int]:
    """Return the CUDA that introduced a version of PTX.

    CUDA 12.0 came with PTX 8.0, and 13.0 with PTX 9.0. There was no CUDA 12.7.
    """
    major, minor = ptx
    return major + 4, minor + ((8, 6) <= ptx < (9, 0))


def driver_for(ptx: tuple[int, int]) -> str:
    """Return the driver that can compile this version of PTX, in words."""
    cuda, newest = cuda_for(ptx), max(_DRIVERS)
    driver = "a driver for CUDA {}.{}".format(*cuda)
    if cuda > newest:
        return f"{driver}, which is newer than {_DRIVERS[newest]}"
    return f"{driver}, which is {_DRIVERS[cuda]} or later" if cuda in _DRIVERS else driver
