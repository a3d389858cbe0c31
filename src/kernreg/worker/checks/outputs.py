"""An output or a reference, taken apart: each tensor or plain value by its path in the whole."""

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from kernreg import limits

# Each is a tensor, None, text, or in a reference a distribution. A path reads like ['lse'][0].
Parts = dict[str, Any]


def leaves(whole: object) -> dict[str, Any]:
    """A lone value is the same as a tuple of one."""
    found = dict(_leaves(whole, "", 0))
    return {path or "[0]": leaf for path, leaf in found.items()}


def parts_of(whole: object) -> Parts:
    """Raises TypeError if it holds nothing to compare, or what cannot be compared."""
    parts = {path: _part(leaf) for path, leaf in leaves(whole).items()}
    if all(part is None for part in parts.values()):
        raise TypeError(
            "it must return a tensor, or tuples, lists, dicts or dataclasses that hold one"
        )
    return parts


def is_random(part: object) -> bool:
    return hasattr(part, "log_prob")


def _leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > limits.NESTING:
        raise TypeError(f"what it returns is nested more than {limits.NESTING} deep")
    if isinstance(value, Mapping):
        members = dict(value)
    elif dataclasses.is_dataclass(value):
        members = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    elif isinstance(value, list | tuple):
        members = dict(enumerate(value))
    else:
        yield path, value
        return
    for key, member in members.items():
        yield from _leaves(member, f"{path}[{key!r}]", depth + 1)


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
