"""Reading torch's GPU allocator, and poisoning memory so that an unwritten output cannot pass.

torch has two allocators: its native one, and the driver's `cudaMallocAsync`.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from typing import Any, Literal

import torch

INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# All ones is NaN in float32, float16, bfloat16 and the usual float8 types, and -1 in integers.
_POISON_BYTE = 0xFF
# The native allocator has separate pools for blocks of up to 1 MiB and for larger ones.
_SPARE_BLOCKS = (*[1 << 20] * 16, 256 << 20)
_SMALLEST_BLOCK = 512
# If the driver's pool has more free blocks of one size than this, the rest stay unpoisoned.
_MOST_BLOCKS = 1000


def requested_bytes(which: Literal["current", "peak"]) -> int:
    """Return the bytes in use before rounding, which would depend on the blocks that were free."""
    if not (stats := torch.cuda.memory_stats_as_nested_dict()):
        return 0
    return int(stats["allocated_bytes" if _is_malloc_async() else "requested_bytes"]["all"][which])


def allocations() -> int:
    """Return the number of allocations so far. It stays 0 under cudaMallocAsync."""
    stats = torch.cuda.memory_stats_as_nested_dict()
    return int(stats["allocation"]["all"]["allocated"]) if stats else 0


def _is_malloc_async() -> bool:
    return bool(torch.cuda.get_allocator_backend() == "cudaMallocAsync")


@torch.inference_mode()  # An inference tensor can be written in no other mode.
def overwrite(tensor: torch.Tensor, values: torch.Tensor) -> None:
    tensor.copy_(values)


@torch.inference_mode()
def poison_tensors(outputs: Iterable[Any]) -> None:
    """Fill each dense tensor or array with NaN, or flip its bits if its type has no NaN."""
    views = [_unexpanded(tensor.detach()) for tensor in _writable(outputs)]
    others = [view for view in views if not _has_nan(view.dtype)]
    bits = [t if t.dtype is torch.bool else t.view(INTEGERS[t.itemsize]) for t in others]
    # Two outputs may share their memory, so all values are read before any is flipped.
    for view, flipped in [(view, ~view) for view in bits]:
        view.copy_(flipped)
    for view in views:
        if _has_nan(view.dtype):
            view.fill_(math.nan)


def _writable(outputs: Iterable[Any]) -> Iterator[torch.Tensor]:
    for output in outputs:
        if isinstance(output, torch.Tensor):
            if output.layout is torch.strided and not output.is_quantized:
                yield output
        elif getattr(getattr(output, "flags", None), "writeable", False):
            with suppress(TypeError, ValueError):  # torch refuses text and negative strides.
                yield torch.from_numpy(output)


def _has_nan(dtype: torch.dtype) -> bool:
    return (dtype.is_floating_point or dtype.is_complex) and "float4" not in str(dtype)


def _unexpanded(tensor: torch.Tensor) -> torch.Tensor:
    """An expanded tensor, such as the gradient of a sum, cannot be written as it is."""
    return tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())]


@contextmanager
def poisoned_allocations(device: str) -> Iterator[None]:
    """Poison the memory that the body gets from torch. A library's own cudaMalloc escapes this."""
    if device == "cuda":
        _poison_free_memory()
        yield
        return
    # In this mode torch.empty fills what it returns. On a GPU it would also change the kernels.
    mode = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("warn")
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(mode)


def _poison_free_memory() -> None:
    """Fill all blocks that the allocator will hand out next, in Python or in C++."""
    # These blocks serve a first call. A second call finds all the blocks that the first has freed.
    spare = list(map(_allocate, _SPARE_BLOCKS))
    del spare
    torch.cuda.synchronize()
    for block in _drained_pool() if _is_malloc_async() else _free_blocks():
        block.fill_(_POISON_BYTE)
    torch.cuda.synchronize()


def _allocate(size: int) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def _free_blocks() -> Iterator[torch.Tensor]:
    for segment in torch.cuda.memory_snapshot():
        if tuple(segment["segment_pool_id"]) != (0, 0):
            continue  # This pool is private to a CUDA graph.
        address = segment["address"]
        for block in segment["blocks"]:
            if block["state"] == "inactive":
                array = {"data": (address, False), "shape": (block["size"],), "typestr": "|u1"}
                raw = SimpleNamespace(__cuda_array_interface__={**array, "version": 2})
                yield torch.as_tensor(raw, device="cuda")
            address += block["size"]


def _drained_pool() -> Iterator[torch.Tensor]:
    """The driver cannot list its free blocks, so allocate ever smaller ones until none is left."""
    held, reserved = [], torch.cuda.memory_reserved()
    size = 1 << reserved.bit_length()
    while (size := size // 2) >= _SMALLEST_BLOCK:
        for _ in range(min((reserved - torch.cuda.memory_allocated()) // size, _MOST_BLOCKS)):
            held.append(_allocate(size))
            yield held[-1]
            if (grown := torch.cuda.memory_reserved() - reserved) > 0:
                reserved += grown  # The pool had to grow, so no free block was this large.
                break
