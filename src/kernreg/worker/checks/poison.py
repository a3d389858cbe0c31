"""Filling memory with values that cannot pass a check, so that what is left unwritten shows."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch

from kernreg.worker.allocator import fill_free_memory

# All ones is NaN in float32, float16, bfloat16 and the usual float8 types, and -1 in integers.
_POISON_BYTE = 0xFF
INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def poison_tensors(outputs: Iterable[Any]) -> None:
    """Of the outputs, those that are dense tensors or arrays."""
    with torch.inference_mode():  # the only mode in which an inference tensor can be written
        views = [_without_repeats(tensor.detach()) for tensor in _writable(outputs)]
        floats = [each for each in views if _has_nan(each.dtype)]
        others = [each for each in views if not _has_nan(each.dtype)]
        bits = [t if t.dtype is torch.bool else t.view(INTEGERS[t.itemsize]) for t in others]
        # Two outputs may be one tensor, so no value is flipped before all are read.
        for view, flipped in [(each, ~each) for each in bits]:
            view.copy_(flipped)
        for view in floats:
            view.fill_(math.nan)


def _writable(outputs: Iterable[Any]) -> Iterator[torch.Tensor]:
    for output in outputs:
        if isinstance(output, torch.Tensor):
            if output.layout is torch.strided and not output.is_quantized:
                yield output
        elif getattr(getattr(output, "flags", None), "writeable", False):
            with suppress(TypeError, ValueError):  # text, or a negative stride
                yield torch.from_numpy(output)


def _has_nan(dtype: torch.dtype) -> bool:
    return (dtype.is_floating_point or dtype.is_complex) and "float4" not in str(dtype)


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
