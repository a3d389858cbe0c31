"""The tensors, arrays and plain values that a workload can reach: its inputs and its buffers."""

import gc
from collections import deque
from collections.abc import Container, Iterator
from contextlib import suppress
from enum import Enum
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import torch

from kernreg.workload import Workload

_ARRAY = ("numpy", "ndarray")
_PLAIN = (bool, int, float, str, Enum, torch.dtype)
# A benchmark keeps its own values in the containers of these modules.
_CONTAINERS = ("builtins", "collections", "functools", "types")
_HARNESS = ("kernreg", "asv_runner")


class Found(NamedTuple):
    name: str
    """The path to the value, such as `layer.weight` or `inputs[0]`. All processes agree on it."""
    value: Any
    is_own: bool
    """The benchmark holds the value itself, and not through one of the library's objects."""


def reachable(workload: Workload, packages: Container[str] = ()) -> Iterator[Found]:
    """Search containers, objects, closures, and the globals of the benchmark's own `packages`."""
    # The benchmark's own values come first, because a library's object may hold them too.
    own = deque(Found(name, value, True) for name, value in vars(workload).items())
    others: deque[Found] = deque()
    seen: dict[int, object] = {id(workload): workload}  # Holding a value keeps its id unique.
    while own or others:
        name, value, is_own = found = (own or others).popleft()
        kind = type(value)  # `isinstance` would make a lazy proxy load its object.
        if issubclass(kind, _PLAIN):
            yield found
        elif not (id(value) in seen or issubclass(kind, type | ModuleType)):
            seen[id(value)] = value
            if is_array(value):
                yield found
                continue
            module = value.__module__ if kind is FunctionType else kind.__module__
            package = str(module).partition(".")[0]
            is_own = is_own and (package in packages or package in _CONTAINERS)
            if package not in _HARNESS:
                members = _members(value, with_globals=package in packages)
                (own if is_own else others).extend(Found(name + s, m, is_own) for s, m in members)


def is_array(value: Any) -> bool:
    kind = type(value)
    return issubclass(kind, torch.Tensor) or (kind.__module__, kind.__name__) == _ARRAY


def _members(value: Any, *, with_globals: bool) -> Iterator[tuple[str, Any]]:
    """Yield what the value refers to, each with the suffix that it adds to the path."""
    kind = type(value)
    if issubclass(kind, dict):
        for index, (key, member) in enumerate(dict.items(value)):
            yield f".{key}" if type(key) is str else f"[{index}]", member
    elif kind is FunctionType:
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable has no value yet.
                yield f".{name}", cell.cell_contents
        yield from ((".defaults", value.__defaults__), ("", value.__kwdefaults__))
        for name in names_in(value.__code__) if with_globals else ():
            yield f".{name}", value.__globals__.get(name)
    elif kind is MethodType:
        yield from (("", value.__self__), ("", value.__func__))
    elif kind is partial:
        yield from (("", value.func), (".args", value.args), ("", value.keywords))
    elif issubclass(kind, list | tuple):
        yield from ((f"[{index}]", member) for index, member in enumerate(value))
    else:
        attributes: Any = None
        with suppress(AttributeError):
            attributes = object.__getattribute__(value, "__dict__")
        others = (member for member in gc.get_referents(value) if member is not attributes)
        yield "", attributes
        yield from ((f"[{index}]", member) for index, member in enumerate(others))


def names_in(code: CodeType) -> Iterator[str]:
    """Yield the globals and attributes that the code uses, including its nested functions."""
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from names_in(inner)
