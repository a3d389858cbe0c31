"""The tensors and arrays that a workload can reach, which are its inputs and its buffers."""

import gc
from collections.abc import Container, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch

from kernreg.workload import Workload

_ARRAY = ("numpy", "ndarray")


def reachable(workload: Workload, packages: Container[str] = ()) -> Iterator[Any]:
    """Through containers, objects and closures, and the globals that code of `packages` names."""
    waiting: list[Any] = [value for name, value in vars(workload).items() if name != "_trial"]
    seen: dict[int, object] = {id(workload): workload}
    while waiting:
        value = waiting.pop()
        kind = type(value)  # isinstance would wake a lazy proxy
        if id(value) in seen or issubclass(kind, type | ModuleType):
            continue
        seen[id(value)] = value
        if issubclass(kind, torch.Tensor) or (kind.__module__, kind.__name__) == _ARRAY:
            yield value
        elif kind is FunctionType:
            waiting += [value.__closure__, value.__defaults__, value.__kwdefaults__]
            if str(value.__globals__.get("__name__")).partition(".")[0] in packages:
                waiting += map(value.__globals__.get, names_in(value.__code__))
        else:
            waiting += gc.get_referents(value)


def names_in(code: CodeType) -> Iterator[str]:
    """The globals and attributes that it or any function within it uses."""
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from names_in(inner)
