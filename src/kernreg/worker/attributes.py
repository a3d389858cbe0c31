"""Refusing a workload whose attributes are mistyped, or hold what they cannot."""

import ast
import difflib
import inspect
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any

from kernreg import limits
from kernreg.worker.faults import Mistake
from kernreg.worker.sampling import Sampling
from kernreg.worker.workload import Workload

_KNOWN = [name for name in (*dir(Workload), "before_call", "teardown") if name[0] != "_"]


def _pair(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and is_tolerance(value)


def _count(value: Any, low: int, high: float = math.inf) -> bool:
    return isinstance(value, Integral) and low <= int(value) <= high


def _texts(value: Any) -> bool:
    word = isinstance(value, str) and len(value) > 1  # a tuple of one that lacks its comma
    return isinstance(value, Collection) and not word and all(isinstance(v, str) for v in value)


def is_tolerance(value: Any) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return all(map(is_tolerance, value.values() if isinstance(value, Mapping) else value))
    return hasattr(value, "__float__") and float(value) >= 0


_FLAG = (lambda value: value in (True, False, None), "True or False")
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "device": (lambda value: value in ("cpu", "cuda"), "'cuda' or 'cpu'"),
    "params": (lambda value: isinstance(value, Iterable), "a list of values, or of such lists"),
    "tolerance": (is_tolerance, "a number from 0 on, or one for each part of the output"),
    "allclose": (lambda value: not value or _pair(value), "an rtol and an atol"),
    "processes": (lambda value: _count(value, 1, limits.PROCESSES), f"1 to {limits.PROCESSES}"),
    "first_calls": (lambda value: _count(value, 0), "0 or more"),
    "timeout": (
        lambda value: isinstance(value, int | float) and 0 < value < limits.LONGEST_TIMEOUT,
        "a number of seconds, under a week",
    ),
    **dict.fromkeys(("param_names", "former_names"), (_texts, "a list of names")),
    **dict.fromkeys(("in_place", "keep_reference", "compile_ahead", "autograd"), _FLAG),
    **dict.fromkeys(("baseline", "traffic"), (lambda value: isinstance(value or "", str), "text")),
    **dict.fromkeys(
        ("sampling", "device_sampling"),
        (lambda value: isinstance(value, Sampling), "a kernreg.Sampling"),
    ),
}


def vet(name: str, workload: type[Workload], folders: Iterable[Path]) -> None:
    """Raises Mistake. `folders` hold all the code that could read its attributes."""
    if inspect.isabstract(workload):
        missing = " and ".join(sorted(workload.__abstractmethods__))
        raise Mistake(f"{name} must define {missing}.", workload)
    for attribute, (fits, wanted) in _RULES.items():
        value = getattr(workload, attribute)
        if not (isinstance(value, property) or fits(value)):
            raise Mistake(f"{name}.{attribute} must be {wanted}.", workload, attribute)

    classes = (each for each in workload.__mro__ if each not in Workload.__mro__)
    own = {attribute for each in classes for attribute in vars(each)}
    unset = {_bare(known): known for known in _KNOWN if known not in own}
    for attribute in sorted(own.difference(_KNOWN)):
        if attribute.startswith(("_", "time_", "track_")):
            continue
        close = difflib.get_close_matches(_bare(attribute), unset, n=1, cutoff=0.82)
        if close and attribute not in _names_read(tuple(folders)):
            raise Mistake(
                f"{name} sets {attribute}, which nothing reads. Did you mean {unset[close[0]]}?",
                workload,
                attribute,
            )


def _bare(name: str) -> str:
    return name.replace("_", "").lower()


@cache
def _names_read(folders: tuple[Path, ...]) -> set[object]:
    """As variables or attributes, or in strings, as `getattr` takes them."""
    names: set[object] = set()
    for path in (path for folder in folders for path in folder.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes(), path)):
            match node:
                case ast.Name(name, ast.Load()) | ast.Attribute(_, name, ast.Load()):
                    names.add(name)
                case ast.Constant(str(name)):
                    names.add(name)
    return names
