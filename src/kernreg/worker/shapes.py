"""A workload's shapes, each known by the names of its values and never by its place in a list."""

import dataclasses
import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from kernreg import limits
from kernreg.model.measurement import Params
from kernreg.model.specs import axes_of
from kernreg.worker.faults import Mistake
from kernreg.worker.messages import Suite
from kernreg.workload import Cases, Skip, Workload

UNSTEADY = (
    "has values whose names differ from one process to the next. Give it fixed numbers, strings, "
    "or values with a fixed repr."
)
_ONE_TOO_MANY = limits.SHAPES + 1


def per_version(workload: type[Workload]) -> bool:
    return isinstance(workload.params, Cases) and callable(workload.params.rows)


@cache
def shapes_of(workload: type[Workload], suite: Suite) -> dict[Params, tuple[Any, ...]]:
    """The values of each shape, by their names. A parameter that the suite sets has its values."""
    names = workload.param_names
    shapes: dict[Params, tuple[Any, ...]] = {}
    # A block has a list of values for each parameter, and stands for all their combinations.
    for block in _blocks(workload):
        if len(block) != len(names) or len(set(names)) < len(names):
            raise _mistake(workload, "needs one entry in param_names for each parameter.")
        axes = [
            _named(workload, name, suite.params.get(name, values))
            for name, values in zip(names, block, strict=True)
        ]
        _require_room(workload, suite, axes)
        values = itertools.product(*(axis.values() for axis in axes))
        shapes.update(zip(itertools.product(*axes), values, strict=True))
        _require_room(workload, suite, [shapes])
    _require_room(workload, suite, axes_of(shapes))
    return shapes


def values_of(shape: Params, workload: type[Workload], suite: Suite) -> tuple[Any, ...]:
    if shape in (shapes := shapes_of(workload, suite)):
        return shapes[shape]
    raise Skip("this version does not list it") if per_version(workload) else _mistake(workload)


def name_of(value: object) -> str:
    """Its repr, with each set in order, unless that has the same order in every process."""
    text = repr(value)
    for each in _sets_in(value):
        if not all(map(_hashes_alike, each)):
            members = "{" + ", ".join(sorted(map(name_of, each))) + "}"
            kind = type(each).__name__
            text = text.replace(repr(each), members if kind == "set" else f"{kind}({members})")
    return text


def _blocks(workload: type[Workload]) -> list[list[Any]]:
    """As in asv, a flat list is a single parameter."""
    if not isinstance(params := workload.params, Cases):
        lists = list(itertools.islice(params, _ONE_TOO_MANY))
        return [[lists] if lists and not isinstance(lists[0], list | tuple) else lists]
    rows = itertools.islice(params.rows() if callable(params.rows) else params.rows, _ONE_TOO_MANY)
    lone = len(workload.param_names) == 1
    blocks = [[[v] for v in ([r] if lone or not isinstance(r, list | tuple) else r)] for r in rows]
    if len(blocks) > limits.SHAPES or not (blocks or per_version(workload)):
        raise _mistake(workload, f"needs from 1 to {limits.SHAPES:,} cases.")
    return blocks


def _named(workload: type[Workload], name: str, given: Any) -> dict[str, Any]:
    if not isinstance(given, Collection):  # an iterator would be used up by the first shape
        raise _mistake(workload, "needs a list of values for each parameter.")
    values = list(itertools.islice(given, _ONE_TOO_MANY))
    named = {name_of(value): value for value in values}
    if not named or len(named) < len(values) or any(" at 0x" in each for each in named):
        raise _mistake(workload, f"needs values for {name} that have distinct, lasting reprs.")
    return named


def _require_room(workload: type[Workload], suite: Suite, axes: Iterable[Collection[Any]]) -> None:
    if math.prod(map(len, axes)) > limits.SHAPES:
        settings = suite.params.keys() & workload.param_names
        where = "[params] of library.toml" if settings else "its params"
        said = f"has more than {limits.SHAPES:,} shapes. List fewer values in {where}."
        if isinstance(workload.params, Cases):
            said += " asv stores every combination, so join values that go together in one tuple."
        raise _mistake(workload, said)


def _mistake(workload: type[Workload], words: str = UNSTEADY) -> Mistake:
    return Mistake(f"{workload.__name__} {words}", workload, "params")


def _sets_in(value: object) -> Iterator[set[Any] | frozenset[Any]]:
    if isinstance(value, set | frozenset):
        yield value
    elif isinstance(value, Mapping):
        yield from _sets_in(list(value.items()))
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        yield from _sets_in([getattr(value, each.name) for each in dataclasses.fields(value)])
    elif isinstance(value, list | tuple):
        yield from itertools.chain.from_iterable(map(_sets_in, value))


def _hashes_alike(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_hashes_alike, value))
    return isinstance(value, int | float)
