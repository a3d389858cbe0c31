"""A lasting name for each call that a script times, such as `run_split: ctx=1024`.

A name has the timed function, and the arguments and loop variables of the script's functions that
lead to it. It has nothing that differs from run to run, and no line number. Results are stored
under these names, so any change to them orphans a history.
"""

import ast
import dataclasses
import enum
import inspect
import linecache
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping
from functools import cache, partial
from numbers import Integral, Real
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from kernreg.privacy import scrub_name
from kernreg.system.files import digest
from kernreg.text import printable

_LONGEST_NAME, _LONGEST_LIST = 300, 12
# A float with more digits is computed, and may well be a time.
_MOST_DIGITS = 8
_Values = dict[str, Any]


class CaseNames:
    def __init__(self, script: Path) -> None:
        self._folder, self._used = f"{script.parent}/", Counter[str]()

    def is_own(self, frame: FrameType) -> bool:
        """Return whether the frame belongs to the script, or to a module beside it."""
        return frame.f_code.co_filename.rpartition("/")[0] + "/" == self._folder

    def next_for(self, call: Callable[[], Any]) -> str:
        """Return the name of this call. Calls that nothing else tells apart are numbered."""
        stack = traceback.walk_stack(sys._getframe())
        frames = [frame for frame, _ in stack if self.is_own(frame)][::-1]
        function = _callee(call)
        pairs: list[tuple[str, str]] = []
        swept = {id(iterable) for frame in frames for iterable in _swept(frame)}
        for frame in frames:
            values = _arguments(frame) | _loop_variables(frame)
            if (reported := _reported(frame.f_back)) is not None:
                function = function if frame.f_code.co_name == "<lambda>" else frame.f_code.co_name
                values = reported | values | reported  # The reported values come first, and win.
            named = {name: _named(value, swept) for name, value in values.items()}
            if not any(named.values()):  # Tensors count only if nothing else names the frame.
                named = {name: _shape(value) for name, value in values.items()}
            for name, text in named.items():
                if text and (name, text) not in pairs and not _repeats(values[name], pairs):
                    pairs.append((name, text))
        for frame in frames:
            _release_locals(frame)

        details = printable(scrub_name(", ".join(map("=".join, pairs))))
        if len(details) > _LONGEST_NAME:  # The end is kept, since the innermost values vary most.
            details = f"{digest(details)} …{details[-_LONGEST_NAME:]}"
        name = f"{printable(function)}: {details}" if details else printable(function)
        self._used[name] += 1
        return name if self._used[name] == 1 else f"{name} #{self._used[name]}"


def _release_locals(frame: FrameType) -> None:
    """Before Python 3.13, reading `f_locals` leaves a copy, which would keep a deleted tensor."""
    if frame.f_code.co_flags & inspect.CO_OPTIMIZED and type(frame.f_locals) is dict:
        frame.f_locals.clear()


def _reported(caller: FrameType | None) -> _Values | None:
    """If the caller is triton's `perf_report`, return the values and provider that it passed."""
    known = caller.f_locals if caller and caller.f_globals["__name__"] == "triton.testing" else {}
    if not known.keys() >= {"bench", "x_args", "y"}:
        return None
    return {**known["x_args"], known["bench"].line_arg: known["y"], **known["bench"].args}


def _arguments(frame: FrameType) -> _Values:
    names, rest, keywords, values = inspect.getargvalues(frame)
    named = {name: values[name] for name in filter(None, [*names, rest]) if name in values}
    more = values.get(keywords or "")
    return named | (more if isinstance(more, dict) else {})


def _loop_variables(frame: FrameType) -> _Values:
    """The count of an `enumerate` is left out, since it would shift if a case were added."""
    names = []
    for loop in _loops_at(frame.f_code.co_filename, frame.f_lineno):
        target = loop.target
        if isinstance(target, ast.Tuple) and ast.unparse(loop.iter).startswith("enumerate("):
            target = target.elts[-1]
        names += [node.id for node in ast.walk(target) if isinstance(node, ast.Name)]
    return {name: frame.f_locals[name] for name in names if name in frame.f_locals and name != "_"}


def _swept(frame: FrameType) -> Iterator[Any]:
    """Yield the lists that the loops go through. If named, a new size would rename every case."""
    for loop in _loops_at(frame.f_code.co_filename, frame.f_lineno):
        pending = [loop.iter]
        for node in pending:
            match node:
                case ast.Call(ast.Attribute(table, "items" | "keys" | "values")):
                    pending.append(table)
                case ast.Call(_, arguments):  # This covers zip, product and the like.
                    pending += arguments
                case _:
                    yield _value_of(node, frame)


def _value_of(node: ast.expr, frame: FrameType) -> Any:
    """Return the expression's value, or None if finding it would run the script's code."""
    match node:
        case ast.Name(name):
            return frame.f_locals.get(name, frame.f_globals.get(name))
        case ast.Attribute(owner, key) | ast.Subscript(owner, ast.Constant(str(key))):
            return dict(_members(_value_of(owner, frame))).get(f"{key}=")
    return None


@cache
def _loops_at(file: str, line: int) -> list[ast.For | ast.comprehension]:
    around = (node for node in _nodes_of(file) if node.lineno <= line <= (node.end_lineno or 0))
    return [
        loop
        for node in around
        for loop in ([node] if isinstance(node, ast.For) else getattr(node, "generators", ()))
    ]


@cache
def _nodes_of(file: str) -> list[ast.stmt | ast.expr]:
    nodes = ast.walk(ast.parse("".join(linecache.getlines(file))))
    return [node for node in nodes if isinstance(node, ast.stmt | ast.expr)]


def _callee(call: Any) -> str:
    """Return the function's name, or for a lambda, the name of the function that it calls."""
    while isinstance(call, partial):
        call = call.func
    if (name := str(getattr(call, "__name__", type(call).__name__))) != "<lambda>":
        return name
    code = call.__code__
    positions = [(line, column) for line, _, column, _ in code.co_positions() if line and column]
    for node in _nodes_of(code.co_filename):
        match node:
            case ast.Lambda(_, ast.Call(function, lineno=y, col_offset=x)) if (y, x) in positions:
                function = function.value if isinstance(function, ast.Subscript) else function
                return str(getattr(function, "attr", getattr(function, "id", "call")))
    return "call"


def _named(value: Any, swept: Container[int] = (), depth: int = 0) -> str:
    """Return the value's text in a name, or nothing if it has none that would last."""
    if isinstance(value, enum.Enum):
        return value.name
    if value is None or isinstance(value, bool | torch.dtype):
        return str(value).removeprefix("torch.")
    if isinstance(value, str):
        return "" if value.startswith("/") else repr(str(value))
    if isinstance(value, Integral):
        return str(int(value))
    if isinstance(value, Real):
        return repr(float(value)) if float(f"{float(value):.{_MOST_DIGITS}g}") == value else ""
    if inspect.isroutine(value) or inspect.isclass(value):
        return "" if depth == 0 and value.__name__ == "<lambda>" else str(value.__name__)
    members = list(_members(value)) if depth < 3 and id(value) not in swept else []
    texts = [f"{key}{text}" for key, item in members if (text := _named(item, swept, depth + 1))]
    return f"({', '.join(texts)})" if texts and len(members) <= _LONGEST_LIST else ""


def _repeats(value: Any, pairs: list[tuple[str, str]]) -> bool:
    """Return whether the value is a dataclass whose fields are all in the name already."""
    fields = ((key.removesuffix("="), _named(item)) for key, item in _members(value))
    return dataclasses.is_dataclass(value) and all(pair in pairs for pair in fields if pair[1])


def _members(value: Any) -> Iterator[tuple[str, Any]]:
    if dataclasses.is_dataclass(value):
        value = {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        yield from ((f"{key}=", item) for key, item in value.items())
    elif isinstance(value, tuple | list):
        yield from (("", item) for item in value)


def _shape(value: Any) -> str:
    return f"{_named(value.dtype)}{list(value.shape)}" if isinstance(value, torch.Tensor) else ""
