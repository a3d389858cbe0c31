"""Emptying the GPU's caches of a call's data."""

import os
from functools import cache

import torch

from kernreg.model.measurement import FLUSH_MIB

# torch reports the L2 of one die alone, and nothing of the L3 behind them all. The largest are
# those of the MI300X and MI355X: eight dies of 4 MiB, and 256 MiB.
_AMD_CACHES = (8 * 4 + 256) << 20


def flush_l2() -> None:
    """Read twice their size. A write would leave dirty lines for the timed kernel to evict."""
    _other_data().sum()


def flush_bytes() -> int:
    if mebibytes := os.environ.get(FLUSH_MIB):
        return int(mebibytes) << 20
    size = torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size
    return 2 * max(int(size), _AMD_CACHES if torch.version.hip else 0)


@cache
def _other_data() -> torch.Tensor:
    return torch.ones(flush_bytes() // 4, dtype=torch.float32, device="cuda")
