"""Refusing a workload whose attributes are misspelt or invalid, or whose methods do not fit."""

import ast
import difflib
import inspect
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any

from kernreg import limits
from kernreg.model.measurement import Budget
from kernreg.model.sampling import Sampling
from kernreg.worker.faults import Mistake
from kernreg.worker.shapes import name_of
from kernreg.worker.suite import has_reference
from kernreg.workload import Cases, Workload

_HOOKS = ("before_call", "teardown")
_KNOWN = [name for name in (*dir(Workload), *_HOOKS) if not name.startswith("_")]


def is_tolerance(value: Any) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return all(map(is_tolerance, value.values() if isinstance(value, Mapping) else value))
    return hasattr(value, "__float__") and float(value) >= 0


def _is_pair(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and is_tolerance(value)


def _is_count(value: Any, low: int, high: float = math.inf) -> bool:
    return isinstance(value, Integral) and low <= int(value) <= high


def _is_names(value: Any) -> bool:
    lacks_comma = isinstance(value, str) and len(value) > 1  # ("tokens") is no tuple.
    is_list = isinstance(value, Collection) and not lacks_comma
    return is_list and all(isinstance(name, str) and name.isprintable() for name in value)


_FLAGS = ("in_place", "keep_reference", "compile_ahead", "autograd", "quantized")
# Each rule has the attributes that it is for, their test, and what the error says they must be.
_RULES: list[tuple[Sequence[str], Callable[[Any], bool], str]] = [
    (["device"], lambda v: v in ("cpu", "cuda"), "'cuda' or 'cpu'"),
    (["params"], lambda v: isinstance(v, Collection | Cases), "a list, or kernreg.Cases"),
    (["tolerance"], is_tolerance, "a number, 0 or more, or one for each part of the output"),
    (["allclose"], lambda v: not v or _is_pair(v), "an rtol and an atol"),
    (["processes"], lambda v: _is_count(v, 1, limits.PROCESSES), f"1 to {limits.PROCESSES}"),
    (["first_calls"], lambda v: _is_count(v, 0), "0 or more"),
    (
        ["timeout"],
        lambda v: isinstance(v, int | float) and 0 < v < limits.LONGEST_TIMEOUT,
        "a number of seconds, under a week",
    ),
    (["param_names", "former_names"], _is_names, "a list of names"),
    (_FLAGS, lambda v: v in (True, False, None), "True or False"),
    (["baseline", "traffic"], lambda v: isinstance(v or "", str), "text"),
    (["sampling", "device_sampling"], lambda v: isinstance(v, Sampling), "a kernreg.Sampling"),
]


def validate(name: str, workload: type[Workload], folders: tuple[Path, ...]) -> None:
    """Raise Mistake for a bad attribute. `folders` hold all the code that could read one."""
    if inspect.isabstract(workload):
        missing = " and ".join(sorted(workload.__abstractmethods__))
        raise Mistake(f"{name} must define {missing}.", workload)
    for attributes, is_valid, wanted in _RULES:
        for attribute in attributes:
            value = getattr(workload, attribute)
            if not (isinstance(value, property) or is_valid(value)):
                raise Mistake(f"{name}.{attribute} must be {wanted}.", workload, attribute)

    classes = (owner for owner in workload.__mro__ if owner not in Workload.__mro__)
    defined = {attribute for owner in classes for attribute in vars(owner)}
    unset = [known for known in _KNOWN if known not in defined]
    for attribute in sorted(defined.difference(_KNOWN)):
        if not attribute.startswith(("_", "time_", "track_")):
            _refuse_typo(name, attribute, unset, folders, workload)


def validate_signatures(name: str, workload: type[Workload], metrics: Sequence[str]) -> None:
    reference = ["reference"] if has_reference(workload) else []
    hooks = [hook for hook in _HOOKS if hasattr(workload, hook)]
    arguments = ["self", *workload.param_names]
    for method in ("setup", *reference, "facts", *hooks, *metrics):
        no_self = isinstance(inspect.getattr_static(workload, method), staticmethod | classmethod)
        try:
            inspect.signature(getattr(workload, method)).bind(*arguments[1 if no_self else 0 :])
        except TypeError:
            message = f"{name}.{method} must take ({', '.join(arguments)})."
            raise Mistake(message, workload, method) from None


def budgets_of(workload: type[Workload], metrics: Sequence[str]) -> Iterator[Budget]:
    """Yield each budget with its metric, and with the names of the values in its `where`."""

    def mistake(words: str) -> Mistake:
        return Mistake(f"A budget of {workload.__name__} {words}.", workload, "budgets")

    for budget in workload.budgets:
        if not isinstance(budget, Budget) or not (budget.gpu.strip() and budget.limit > 0):
            raise mistake("must be a kernreg.Budget with a GPU and a limit")
        if (metric := budget.metric or metrics[0]) not in metrics:
            raise mistake(f"is for {metric}, which is none of its metrics")
        for param in budget.where.keys() - workload.param_names:
            raise mistake(f"names {param} in `where`, but the workload has no such parameter")
        yield replace(budget, metric=metric, where={k: name_of(v) for k, v in budget.where.items()})


def refuse_typos_on_self(folders: tuple[Path, ...]) -> None:
    """Raise Mistake if any code misspells one of the attributes that `setup` may set."""
    _, assigned = _usage(folders)
    for attribute, place in assigned.items():
        if attribute not in _KNOWN and not attribute.startswith("_"):
            _refuse_typo("A workload", attribute, ("tolerance", "in_place"), folders, place)


def _refuse_typo(
    name: str, attribute: str, meant: Iterable[str], folders: tuple[Path, ...], where: object
) -> None:
    bare = {known.replace("_", ""): known for known in meant}
    close = difflib.get_close_matches(attribute.replace("_", "").lower(), bare, n=1, cutoff=0.82)
    if close and attribute not in _usage(folders)[0]:
        message = f"{name} sets {attribute}, which nothing reads. Did you mean {bare[close[0]]}?"
        raise Mistake(message, where, attribute)


@cache
def _usage(folders: tuple[Path, ...]) -> tuple[set[str], dict[str, str]]:
    """Return the attributes that any code reads, and the file and line of each set on `self`."""
    read, assigned = set[str](), {}
    for path in (path for folder in folders for path in folder.rglob("*.py")):
        with suppress(OSError, SyntaxError, ValueError):  # Nothing has imported a broken file.
            for node in ast.walk(ast.parse(path.read_bytes(), path)):
                match node:
                    case ast.Attribute(_, name, ast.Load()):
                        read.add(name)
                    case ast.Call(ast.Name("getattr" | "hasattr"), [_, ast.Constant() as key, *_]):
                        read.add(str(key.value))
                    case ast.Attribute(ast.Name("self"), name):
                        assigned[name] = f"{path}, line {node.lineno}"
                    case ast.ClassDef(body=body):
                        read.update(_read_in_class_body(body))
    return read, assigned


def _read_in_class_body(body: list[ast.stmt]) -> Iterator[str]:
    """Outside its methods, a class reads its attributes as plain variables."""
    for statement in body:
        nodes = () if isinstance(statement, ast.FunctionDef) else ast.walk(statement)
        yield from (n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load))
