"""A workload's shapes, each known by the names of its values and never by its place in a list."""

import dataclasses
import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from inspect import getattr_static
from typing import Any

from kernreg import limits
from kernreg.errors import did_you_mean
from kernreg.model.architecture import Absent, Model
from kernreg.model.measurement import Params
from kernreg.model.presets import PRESETS, preset
from kernreg.model.specs import axes_of
from kernreg.privacy import scrub_name
from kernreg.worker.faults import Mistake
from kernreg.worker.messages import Suite
from kernreg.workload import Cases, Skip, Workload

UNSTEADY = (
    "has values whose names differ from one process to the next. Give it fixed numbers, strings, "
    "or values with a fixed repr."
)
_ONE_TOO_MANY = limits.SHAPES + 1


def per_version(workload: type[Workload], suite: Suite) -> bool:
    listed = isinstance(workload.params, Cases) and callable(workload.params.rows)
    return listed and not suite.only_model


def rows_for(workload: type[Workload], model: Model) -> tuple[list[Any], str]:
    """Or else why it does not apply to the model."""
    try:
        rows = list(itertools.islice(workload.shapes_for(model), _ONE_TOO_MANY))
    except (Absent, Skip) as reason:
        return [], str(reason)
    return rows, "" if rows else "it has no shape for the model"


@cache
def shapes_of(workload: type[Workload], suite: Suite) -> dict[Params, tuple[Any, ...]]:
    """The values of each shape, by their names. A parameter that the suite sets has its values."""
    names = workload.param_names
    shapes: dict[Params, tuple[Any, ...]] = {}
    # A block has a list of values for each parameter, and stands for all their combinations.
    for block in _blocks(workload, suite):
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


def shapes_by_model(
    workloads: Mapping[str, type[Workload]], suite: Suite
) -> dict[str, dict[str, tuple[Params, ...]]]:
    """Return the shapes that `--model` gives each workload, for each model that any of them has."""
    presets = (model for workload in workloads.values() for model in _presets(workload))
    models = {model.label: model for model in (*presets, *suite.models)}
    shapes: dict[str, dict[str, tuple[Params, ...]]] = {name: {} for name in workloads}
    for (name, workload), model in itertools.product(workloads.items(), models.values()):
        # A workload need not cope with the models of the others. `--model` reports its error.
        with suppress(Exception):
            if blocks := _of_rows(workload, rows_for(workload, model)[0]):
                rows = (tuple(name_of(value) for (value,) in block) for block in blocks)
                shapes[name][model.label] = tuple(rows)
    return shapes


def values_of(shape: Params, workload: type[Workload], suite: Suite) -> tuple[Any, ...]:
    if shape in (shapes := shapes_of(workload, suite)):
        return shapes[shape]
    if per_version(workload, suite):
        raise Skip("this version does not list it")
    raise _mistake(workload)


def name_of(value: object) -> str:
    """Return its scrubbed repr, with each set sorted unless all processes give it one order."""
    text = repr(value)
    for each in _sets_in(value):
        if not all(map(_hashes_alike, each)):
            members = "{" + ", ".join(sorted(map(name_of, each))) + "}"
            kind = type(each).__name__
            text = text.replace(repr(each), members if kind == "set" else f"{kind}({members})")
    return scrub_name(text)


def _blocks(workload: type[Workload], suite: Suite) -> list[list[Any]]:
    if suite.only_model:
        return _of_rows(workload, rows_for(workload, suite.only_model)[0])
    presets = list(_presets(workload))
    rows = (row for model in (*presets, *suite.models) for row in rows_for(workload, model)[0])
    of_models = _of_rows(workload, rows)
    if isinstance(params := workload.params, Cases):
        own = _of_rows(workload, params.rows() if callable(params.rows) else params.rows)
        if not (own or of_models or per_version(workload, suite)):
            raise _mistake(workload, f"needs from 1 to {limits.SHAPES:,} cases.")
    elif lists := list(itertools.islice(params, _ONE_TOO_MANY)):
        # As in asv, a flat list is a single parameter.
        own = [lists if isinstance(lists[0], list | tuple) else [lists]]
    else:
        own = [] if presets else [[]]
    # The first shape is that of the first call, which further models must not move.
    return [*of_models, *own] if presets else [*own, *of_models]


def _of_rows(workload: type[Workload], rows: Iterable[Any]) -> list[list[Any]]:
    rows, lone = itertools.islice(rows, _ONE_TOO_MANY), len(workload.param_names) == 1
    blocks = [[[v] for v in ([r] if lone or not isinstance(r, list | tuple) else r)] for r in rows]
    if len(blocks) > limits.SHAPES:
        raise _mistake(workload, f"needs from 1 to {limits.SHAPES:,} cases.")
    return blocks


def _presets(workload: type[Workload]) -> Iterator[Model]:
    """A workload with no `shapes_for` may use that name for something of its own."""
    if getattr_static(workload, "shapes_for") is vars(Workload)["shapes_for"]:
        return

    def mistake(words: str) -> Mistake:
        return Mistake(f"{workload.__name__}.presets {words}", workload, "presets")

    if not isinstance(workload.presets, Mapping):
        raise mistake("must give each name its number of GPUs.")
    for name, tp in workload.presets.items():
        if name not in PRESETS:
            raise mistake(f"has {name!r}, which is no preset.{did_you_mean(str(name), PRESETS)}")
        try:
            model = preset(name, tp)
        except (ValueError, TypeError, ZeroDivisionError) as error:
            raise mistake(f"cannot have {name} on {tp!r} GPUs: {error}.") from None
        if reason := rows_for(workload, model)[1]:
            raise mistake(f"has {name}, but {reason}.")
        yield model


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
        where = "--param, or [params] of library.toml" if settings else "its params"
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
