"""Taking an output or a reference apart into its tensors and plain values, and digesting them."""

import copy
import dataclasses
import hashlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch

from kernreg import limits
from kernreg.worker.memory import INTEGERS

_CHUNK = 1 << 22
# This is 2⁶⁴ over the golden ratio, as a signed number. It is odd, and its bits are spread evenly.
_SCATTER = -0x61C8864680B583EB

# This maps a path such as ['lse'][0] to a tensor, None, text, or in a reference a distribution.
Parts = dict[str, Any]


def leaves(output: object) -> dict[str, Any]:
    """Return the innermost values by their paths. A lone value counts as a tuple of one."""
    return {path or "[0]": leaf for path, leaf in _leaves(output, "", 0)}


def _leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > limits.NESTING:
        raise TypeError(f"what it returns is nested more than {limits.NESTING} deep")
    if isinstance(value, Mapping):
        members = dict(value)
    elif dataclasses.is_dataclass(value):
        members = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif isinstance(value, list | tuple):
        members = dict(enumerate(value))
    else:
        yield path, value
        return
    for key, member in members.items():
        yield from _leaves(member, f"{path}[{key!r}]", depth + 1)


def parts_of(output: object) -> Parts:
    """Return the leaves with numbers as tensors. Raise TypeError if they cannot be compared."""
    parts = {path: _part(leaf) for path, leaf in leaves(output).items()}
    if all(part is None for part in parts.values()):
        raise TypeError(
            "it must return a tensor, or tuples, lists, dicts or dataclasses that hold one"
        )
    return parts


def _part(leaf: Any) -> Any:
    if leaf is None or isinstance(leaf, str | bytes) or is_random(leaf):
        return leaf
    if not (isinstance(leaf, int | float | complex) or hasattr(leaf, "__array__")):
        raise TypeError(
            f"it returns a {type(leaf).__name__}, which cannot be compared. Have `interpret` take "
            "the tensors out of it"
        )
    if not isinstance(leaf, torch.Tensor):
        # A copy of an array has no negative stride, which torch would refuse.
        dtype = torch.float64 if isinstance(leaf, float) else None
        leaf = torch.as_tensor(copy.copy(leaf), dtype=dtype)
    tensor = leaf.detach().to_dense()
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def is_random(part: object) -> bool:
    return hasattr(part, "log_prob")


def digest_of(parts: Iterable[object]) -> str:
    """Return a digest of the parts' bits. Tensors are summed on their device, and never copied."""
    described = [(p.dtype, p.shape, _sums(p)) if isinstance(p, torch.Tensor) else p for p in parts]
    return hashlib.sha256(repr(described).encode()).hexdigest()[:12]


def _sums(tensor: torch.Tensor) -> list[int]:
    """Each word gets its own odd weight, so changing any one word changes its chunk's sum."""
    words = (tensor.int_repr() if tensor.is_quantized else tensor).resolve_neg().reshape(-1)
    places = torch.arange(min(len(words), _CHUNK), device=words.device).mul_(_SCATTER)
    weights = places.bitwise_xor_(places >> 29).bitwise_or_(1)
    chunks = words.view(INTEGERS[words.itemsize]).split(_CHUNK)
    return [int((chunk * weights[: len(chunk)]).sum()) for chunk in chunks]
