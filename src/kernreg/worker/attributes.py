"""Refusing a workload whose attributes are mistyped, or hold what they cannot."""

import ast
import difflib
import inspect
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from kernreg import limits
from kernreg.model.sampling import Sampling
from kernreg.worker.faults import Mistake
from kernreg.workload import Cases, Workload

_KNOWN = [name for name in (*dir(Workload), "before_call", "teardown") if name[0] != "_"]
_SET_IN_SETUP = ("tolerance", "in_place")


def _pair(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and is_tolerance(value)


def _count(value: Any, low: int, high: float = math.inf) -> bool:
    return isinstance(value, Integral) and low <= int(value) <= high


def _texts(value: Any) -> bool:
    word = isinstance(value, str) and len(value) > 1  # a tuple of one that lacks its comma
    return (
        isinstance(value, Collection)
        and not word
        and all(isinstance(v, str) and v.isprintable() for v in value)
    )


def is_tolerance(value: Any) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return all(map(is_tolerance, value.values() if isinstance(value, Mapping) else value))
    return hasattr(value, "__float__") and float(value) >= 0


_FLAG = (lambda value: value in (True, False, None), "True or False")
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "device": (lambda value: value in ("cpu", "cuda"), "'cuda' or 'cpu'"),
    "params": (lambda value: isinstance(value, Collection | Cases), "a list, or kernreg.Cases"),
    "tolerance": (is_tolerance, "a number from 0 on, or one for each part of the output"),
    "allclose": (lambda value: not value or _pair(value), "an rtol and an atol"),
    "processes": (lambda value: _count(value, 1, limits.PROCESSES), f"1 to {limits.PROCESSES}"),
    "first_calls": (lambda value: _count(value, 0), "0 or more"),
    "timeout": (
        lambda value: isinstance(value, int | float) and 0 < value < limits.LONGEST_TIMEOUT,
        "a number of seconds, under a week",
    ),
    **dict.fromkeys(("param_names", "former_names"), (_texts, "a list of names")),
    **dict.fromkeys(
        ("in_place", "keep_reference", "compile_ahead", "autograd", "quantized"), _FLAG
    ),
    **dict.fromkeys(("baseline", "traffic"), (lambda value: isinstance(value or "", str), "text")),
    **dict.fromkeys(
        ("sampling", "device_sampling"),
        (lambda value: isinstance(value, Sampling), "a kernreg.Sampling"),
    ),
}


def vet(name: str, workload: type[Workload], folders: tuple[Path, ...]) -> None:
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
    unset = [known for known in _KNOWN if known not in own]
    for attribute in sorted(own.difference(_KNOWN)):
        if not attribute.startswith(("_", "time_", "track_")):
            _refuse_typo(name, attribute, unset, folders, workload)


def vet_instances(folders: tuple[Path, ...]) -> None:
    """Raises Mistake for a mistyped attribute that any code in them sets on `self`."""
    for attribute, place in _usage(folders).set_on_self.items():
        if attribute not in _KNOWN and not attribute.startswith("_"):
            _refuse_typo("A workload", attribute, _SET_IN_SETUP, folders, place)


def _refuse_typo(
    name: str, attribute: str, meant: Iterable[str], folders: tuple[Path, ...], where: object
) -> None:
    bare = {_bare(known): known for known in meant}
    close = difflib.get_close_matches(_bare(attribute), bare, n=1, cutoff=0.82)
    if close and attribute not in _usage(folders).read:
        said = f"{name} sets {attribute}, which nothing reads. Did you mean {bare[close[0]]}?"
        raise Mistake(said, where, attribute)


def _bare(name: str) -> str:
    return name.replace("_", "").lower()


class _Usage(NamedTuple):
    read: set[str]
    """The attributes that any code reads."""
    set_on_self: dict[str, str]
    """Each with its file and line."""


@cache
def _usage(folders: tuple[Path, ...]) -> _Usage:
    usage = _Usage(set(), {})
    for path in (path for folder in folders for path in folder.rglob("*.py")):
        with suppress(OSError, SyntaxError, ValueError):  # in a file that nothing has imported
            for node in ast.walk(ast.parse(path.read_bytes(), path)):
                match node:
                    case ast.Attribute(_, name, ast.Load()):
                        usage.read.add(name)
                    case ast.Call(
                        ast.Name("getattr" | "hasattr"), [_, ast.Constant(str(name)), *_]
                    ):
                        usage.read.add(name)
                    case ast.Attribute(ast.Name("self"), name):
                        usage.set_on_self[name] = f"{path}, line {node.lineno}"
                    case ast.ClassDef(body=body):
                        usage.read.update(_variables_in(body))
    return usage


def _variables_in(body: list[ast.stmt]) -> Iterator[str]:
    """Those that a class reads outside its methods, where they may be its attributes."""
    for statement in (each for each in body if not isinstance(each, ast.FunctionDef)):
        nodes = ast.walk(statement)
        yield from (n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load))
