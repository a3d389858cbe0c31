"""Filling memory with values that cannot pass a check, so that what is left unwritten shows."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch

from kernreg.worker.allocator import fill_free_memory

# All ones is NaN in float32, float16, bfloat16 and the usual float8 types, and -1 in integers.
_POISON_BYTE = 0xFF


def poison_tensors(tensors: Iterable[torch.Tensor]) -> None:
    with torch.inference_mode():  # the only mode in which an inference tensor can be written
        # Two outputs may be one tensor, so no value is flipped before all are read.
        views = [_without_repeats(tensor.detach()) for tensor in tensors]
        flipped = [None if v.is_floating_point() or v.is_complex() else ~v for v in views]
        for view, values in zip(views, flipped, strict=True):
            if values is None:
                view.fill_(math.nan)
            else:
                view.copy_(values)


def _without_repeats(tensor: torch.Tensor) -> torch.Tensor:
    """An expanded tensor, such as the gradient of a sum, cannot be written as it is."""
    return tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())]


@contextmanager
def poisoned_allocations(device: str) -> Iterator[None]:
    """Memory that the body allocates starts out poisoned."""
    if device == "cuda":
        fill_free_memory(_POISON_BYTE)
        yield
        return
    # In this mode torch.empty fills what it returns. On a GPU it would also change the kernels.
    mode = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("warn")
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(mode)
