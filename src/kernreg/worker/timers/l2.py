"""Emptying the L2 cache of a call's data."""

from functools import cache

import torch


def flush_l2() -> None:
    """Read twice the L2's size. A write would leave dirty lines for the timed kernel to evict."""
    _other_data().sum()


@cache
def _other_data() -> torch.Tensor:
    size = torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size
    return torch.ones(2 * size // 4, dtype=torch.float32, device="cuda")
