"""torch's two allocators of GPU memory: its own, and the driver's `cudaMallocAsync`."""

from collections.abc import Iterator

import torch

# torch's own has separate pools for blocks up to 1 MiB and for larger ones.
_SPARE_BLOCKS = (*[1 << 20] * 16, 256 << 20)
_SMALLEST_BLOCK = 512
# Of one size. A pool in more pieces than this is left with some of them unfilled.
_MOST_BLOCKS = 1000


def requested_bytes(which: str) -> int:
    """The `current` or the `peak`, less the rounding, which depends on the blocks that are free."""
    if not (stats := torch.cuda.memory_stats_as_nested_dict()):
        return 0
    return int(stats["allocated_bytes" if _is_the_drivers() else "requested_bytes"]["all"][which])


def allocations() -> int:
    """So far. The driver's allocator keeps no count."""
    stats = torch.cuda.memory_stats_as_nested_dict()
    return int(stats["allocation"]["all"]["allocated"]) if stats else 0


def fill_free_memory(byte: int) -> None:
    """All that the allocator will hand out next, which also reaches allocations made in C++.

    The spare blocks serve a first call. A second call finds all the blocks of the first.
    """
    spare = list(map(_allocate, _SPARE_BLOCKS))
    del spare
    torch.cuda.synchronize()
    for block in _drained_pool() if _is_the_drivers() else _free_blocks():
        block.fill_(byte)
    torch.cuda.synchronize()


def _is_the_drivers() -> bool:
    return bool(torch.cuda.get_allocator_backend() == "cudaMallocAsync")


def _allocate(size: int) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, device="cuda")


class _RawBytes:
    def __init__(self, address: int, size: int) -> None:
        self.__cuda_array_interface__ = {
            "data": (address, False),
            "shape": (size,),
            "typestr": "|u1",
            "version": 2,
        }


def _free_blocks() -> Iterator[torch.Tensor]:
    for segment in torch.cuda.memory_snapshot():
        if tuple(segment["segment_pool_id"]) != (0, 0):
            continue  # a CUDA graph's own pool
        address = segment["address"]
        for block in segment["blocks"]:
            if block["state"] == "inactive":
                yield torch.as_tensor(_RawBytes(address, block["size"]), device="cuda")
            address += block["size"]


def _drained_pool() -> Iterator[torch.Tensor]:
    """The driver lists no blocks, so they are taken, in ever smaller sizes, until none is free."""
    held, reserved = [], torch.cuda.memory_reserved()
    size = 1 << reserved.bit_length()
    while (size := size // 2) >= _SMALLEST_BLOCK:
        for _ in range(min((reserved - torch.cuda.memory_allocated()) // size, _MOST_BLOCKS)):
            held.append(_allocate(size))
            yield held[-1]
            if (grown := torch.cuda.memory_reserved() - reserved) > 0:
                reserved += grown  # no free block was this large
                break
