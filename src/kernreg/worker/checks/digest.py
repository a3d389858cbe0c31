"""A digest of the bits of an output, summed where they lie so that none is copied to the host."""

import hashlib
from collections.abc import Iterable

import torch

from kernreg.worker.checks.poison import INTEGERS

_CHUNK = 1 << 22
# Odd, with its bits spread evenly: 2⁶⁴ over the golden ratio, as a signed number.
_SCATTER = -0x61C8864680B583EB


def digest_of(parts: Iterable[object]) -> str:
    described = [(p.dtype, p.shape, _sums(p)) if isinstance(p, torch.Tensor) else p for p in parts]
    return hashlib.sha256(repr(described).encode()).hexdigest()[:12]


def _sums(tensor: torch.Tensor) -> list[int]:
    """Each word has an odd weight of its own, so no change of one word keeps a sum."""
    words = (tensor.int_repr() if tensor.is_quantized else tensor).resolve_neg().reshape(-1)
    places = torch.arange(min(len(words), _CHUNK), device=words.device).mul_(_SCATTER)
    weights = places.bitwise_xor_(places >> 29).bitwise_or_(1)
    chunks = words.view(INTEGERS[words.itemsize]).split(_CHUNK)
    return [int((chunk * weights[: len(chunk)]).sum()) for chunk in chunks]
