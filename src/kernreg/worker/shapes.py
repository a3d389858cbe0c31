"""A workload's shapes. Each is identified by the names of its values, never by its position."""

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
NOT_LISTED = "this version does not list it"
_CASE_LIMIT = f"needs from 1 to {limits.SHAPES:,} cases."

# A workload's shapes for each model, by the model's name and its number of GPUs.
_ByModel = dict[tuple[str, int], tuple[Params, ...]]
# A grid has a list of values for each parameter, and stands for all their combinations.
_Grid = list[Any]


def per_version(workload: type[Workload], suite: Suite) -> bool:
    """Return whether each version of the library lists its own shapes."""
    is_function = isinstance(workload.params, Cases) and callable(workload.params.rows)
    return is_function and not suite.only_model


@cache
def shapes_of(workload: type[Workload], suite: Suite) -> dict[Params, tuple[Any, ...]]:
    """Map each shape's names to its values. The suite's `params` replace the workload's."""
    names = workload.param_names
    shapes: dict[Params, tuple[Any, ...]] = {}
    for grid in _grids(workload, suite):
        if len(grid) != len(names) or len(set(names)) < len(names):
            raise _mistake(workload, "needs one entry in param_names for each parameter.")
        axes = [
            _by_name(workload, name, suite.params.get(name, values))
            for name, values in zip(names, grid, strict=True)
        ]
        _limit_combinations(workload, suite, axes)
        values = itertools.product(*(axis.values() for axis in axes))
        shapes.update(zip(itertools.product(*axes), values, strict=True))
        _limit_combinations(workload, suite, [shapes])
    _limit_combinations(workload, suite, axes_of(shapes))
    return shapes


def values_of(shape: Params, workload: type[Workload], suite: Suite) -> tuple[Any, ...]:
    if shape in (shapes := shapes_of(workload, suite)):
        return shapes[shape]
    raise Skip(NOT_LISTED) if per_version(workload, suite) else _mistake(workload, UNSTEADY)


def rows_for(workload: type[Workload], model: Model) -> tuple[list[Any], str]:
    """Return the workload's rows of values for the model, and the reason if it has none."""
    try:
        rows = _bounded(workload.shapes_for(model))
    except (Absent, Skip) as reason:
        return [], str(reason)
    return rows, "" if rows else "it has no shape for the model"


def shapes_by_model(workloads: Mapping[str, type[Workload]], suite: Suite) -> dict[str, _ByModel]:
    """Return the shapes that `--model` gives each workload, for each model that any of them has."""
    presets = (model for workload in workloads.values() for model in _presets(workload))
    # The site lists these names. A label would give away the folder of a private config.
    models = {(scrub_name(model.name), model.tp): model for model in (*presets, *suite.models)}
    shapes: dict[str, _ByModel] = {name: {} for name in workloads}
    for (name, workload), (key, model) in itertools.product(workloads.items(), models.items()):
        # A workload need not cope with the models of the others. `--model` reports its error.
        with suppress(Exception):
            if grids := _as_grids(workload, rows_for(workload, model)[0]):
                rows = (tuple(name_of(value) for (value,) in grid) for grid in grids)
                shapes[name][key] = tuple(rows)
    return shapes


def _grids(workload: type[Workload], suite: Suite) -> list[_Grid]:
    if suite.only_model:
        return _as_grids(workload, rows_for(workload, suite.only_model)[0])
    presets = list(_presets(workload))
    rows = (row for model in (*presets, *suite.models) for row in rows_for(workload, model)[0])
    from_models = _as_grids(workload, rows)
    if isinstance(params := workload.params, Cases):
        listed = _as_grids(workload, params.rows() if callable(params.rows) else params.rows)
        if not (listed or from_models or per_version(workload, suite)):
            raise _mistake(workload, _CASE_LIMIT)
    elif lists := _bounded(params):
        # As in asv, a flat list is a single parameter.
        listed = [lists if isinstance(lists[0], list | tuple) else [lists]]
    else:
        listed = [] if presets else [[]]
    # The first call is measured at the first shape, which the suite's models must not displace.
    return [*from_models, *listed] if presets else [*listed, *from_models]


def _as_grids(workload: type[Workload], rows: Iterable[Any]) -> list[_Grid]:
    """Make a grid of one shape from each row. With one parameter, a row is just its value."""
    if len(rows := _bounded(rows)) > limits.SHAPES:
        raise _mistake(workload, _CASE_LIMIT)
    has_several = len(workload.param_names) != 1
    rows = (row if has_several and isinstance(row, list | tuple) else [row] for row in rows)
    return [[[value] for value in row] for row in rows]


def _presets(workload: type[Workload]) -> Iterator[Model]:
    if getattr_static(workload, "shapes_for") is vars(Workload)["shapes_for"]:
        return  # Such a workload may use the name `presets` for something of its own.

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


def _by_name(workload: type[Workload], param: str, values: Any) -> dict[str, Any]:
    if not isinstance(values, Collection):  # An iterator would be used up by the first shape.
        raise _mistake(workload, "needs a list of values for each parameter.")
    values = _bounded(values)
    named = {name_of(value): value for value in values}
    if not named or len(named) < len(values) or any(" at 0x" in name for name in named):
        raise _mistake(workload, f"needs values for {param} that have distinct, lasting reprs.")
    return named


def _bounded(values: Iterable[Any]) -> list[Any]:
    """Read just enough of a possibly endless iterable to tell that it is over the limit."""
    return list(itertools.islice(values, limits.SHAPES + 1))


def _limit_combinations(
    workload: type[Workload], suite: Suite, axes: Iterable[Collection[Any]]
) -> None:
    if math.prod(map(len, axes)) > limits.SHAPES:
        is_replaced = suite.params.keys() & workload.param_names
        where = "--param, or [params] of library.toml" if is_replaced else "its params"
        words = f"has more than {limits.SHAPES:,} shapes. List fewer values in {where}."
        if isinstance(workload.params, Cases):
            words += " asv stores every combination, so join values that go together in one tuple."
        raise _mistake(workload, words)


def _mistake(workload: type[Workload], words: str) -> Mistake:
    return Mistake(f"{workload.__name__} {words}", workload, "params")


def name_of(value: object) -> str:
    """Return the value's scrubbed repr, with each set sorted unless its order is already fixed."""
    text = repr(value)
    for members in _sets_in(value):
        if not all(map(_has_fixed_hash, members)):
            ordered = "{" + ", ".join(sorted(map(name_of, members))) + "}"
            kind = type(members).__name__
            text = text.replace(repr(members), ordered if kind == "set" else f"{kind}({ordered})")
    return scrub_name(text)


def _sets_in(value: object) -> Iterator[set[Any] | frozenset[Any]]:
    if isinstance(value, set | frozenset):
        yield value
    elif isinstance(value, Mapping):
        yield from _sets_in(list(value.items()))
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        yield from _sets_in([getattr(value, field.name) for field in dataclasses.fields(value)])
    elif isinstance(value, list | tuple):
        yield from itertools.chain.from_iterable(map(_sets_in, value))


def _has_fixed_hash(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_has_fixed_hash, value))
    return isinstance(value, int | float)
