"""A workload's shapes, each known by the names of its values and never by its place in a list."""

import dataclasses
import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from kernreg import limits
from kernreg.worker.faults import Mistake
from kernreg.worker.messages import Suite
from kernreg.worker.workload import Workload

UNSTEADY = (
    "has values whose names differ from one process to the next. Give it fixed numbers, strings, "
    "or values with a fixed repr."
)


def axes(workload: type[Workload], suite: Suite) -> dict[str, dict[str, Any]]:
    """Each parameter's values, by their names. As in asv, a flat list is a single parameter."""

    def mistake(words: str) -> Mistake:
        return Mistake(f"{workload.__name__} {words}", workload, "params")

    names = workload.param_names
    params = list(itertools.islice(workload.params, limits.SHAPES + 1))
    if params and not isinstance(params[0], list | tuple):
        params = [params]
    if len(params) != len(names) or len(set(names)) < len(names):
        raise mistake("needs one entry in param_names for each parameter.")
    given = [suite.params.get(name, values) for name, values in zip(names, params, strict=True)]
    # An iterator would be used up by the first shape.
    if not all(isinstance(each, Collection) for each in given):
        raise mistake("needs a list of values for each parameter.")
    lists = [list(itertools.islice(values, limits.SHAPES + 1)) for values in given]
    if math.prod(map(len, lists)) > limits.SHAPES:
        where = "[params] of library.toml" if suite.params.keys() & names else "its params"
        raise mistake(f"has more than {limits.SHAPES:,} shapes. List fewer values in {where}.")

    named = {}
    for name, values in zip(names, lists, strict=True):
        named[name] = own = {name_of(value): value for value in values}
        if not own or len(own) < len(values) or any(" at 0x" in each for each in own):
            raise mistake(f"needs values for {name} that have distinct, lasting reprs.")
    return named


def values_of(shape: Sequence[str], workload: type[Workload], suite: Suite) -> tuple[Any, ...]:
    pairs = zip(axes(workload, suite).values(), shape, strict=True)
    try:
        return tuple(values[name] for values, name in pairs)
    except (KeyError, ValueError):
        raise Mistake(f"{workload.__name__} {UNSTEADY}", workload, "params") from None


def name_of(value: object) -> str:
    """Its repr, with each set in order, unless that has the same order in every process."""
    text = repr(value)
    for each in _sets_in(value):
        if not all(map(_hashes_alike, each)):
            members = "{" + ", ".join(sorted(map(name_of, each))) + "}"
            kind = type(each).__name__
            text = text.replace(repr(each), members if kind == "set" else f"{kind}({members})")
    return text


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
