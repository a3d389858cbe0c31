"""Finding the rows of results in what a script prints, as JSON, Python dicts or CSV."""

import ast
import csv
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from kernreg import limits
from kernreg.errors import did_you_mean
from kernreg.model.measurement import Outcome, Params
from kernreg.model.scripts import Script
from kernreg.privacy import scrub_name
from kernreg.text import clipped, printable
from kernreg.worker.messages import Problem, Sample

_Row = Mapping[str, Any]
# A token is a brace, a quoted string, or the start of a line that is not part of any data.
_TOKEN = re.compile(r"""[{}]|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|\n(?=[^\s"'{}\[\]])""")
_OPENING, _QUOTED = re.compile("{"), re.compile('"[^"]*"')
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_WORDS = {"nan": math.nan, "inf": math.inf}
_UNREADABLE = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


def printed_cases(file: Path, script: Script) -> dict[Params, Sample]:
    """Raises ValueError if the output is too long, two rows conflict, or a column is missing."""
    if file.stat().st_size > limits.PRINTED:
        raise ValueError(f"it prints more than {limits.PRINTED >> 20} MiB")
    text, columns = _COLOUR.sub("", file.read_text("utf-8-sig", "replace")), script.columns
    rows: dict[Params, dict[str, Any]] = {}
    for row in rows_in(text, script.keys, [*columns.values()]):
        shape = tuple(printable(scrub_name(repr(row[key]))) for key in script.keys)
        merged = rows.setdefault(shape, {})
        for column, value in row.items():
            earlier = merged.setdefault(column, value)
            if repr(earlier) != repr(value) and column in columns.values():
                raise ValueError(
                    f"two rows with the keys ({', '.join(shape)}) differ in {column}. Add the "
                    "column that tells them apart to `keys`"
                )
    printed = {column for row in rows.values() for column in row}
    for column in (column for column in columns.values() if rows and column not in printed):
        raise ValueError(f"no row has the column {column!r}.{did_you_mean(column, printed)}")
    return {shape: _sample(row, columns) for shape, row in rows.items()}


def rows_in(text: str, keys: tuple[str, ...], columns: list[str]) -> Iterator[_Row]:
    """Yield the rows that have all of the keys and any of the columns."""

    def fits(names: Any) -> bool:
        return all(key in names for key in keys) and any(column in names for column in columns)

    for document in _documents(text):
        yield from filter(fits, _flattened(document, {}, 0))
    yield from _csv_rows(text, fits, keys, columns)


def _csv_rows(
    text: str, fits: Callable[[list[str]], bool], keys: tuple[str, ...], columns: list[str]
) -> Iterator[_Row]:
    """Yield the rows below each header that `fits`. A space after a comma suggests prose."""
    header: list[str] = []
    header_is_spaced = in_table = False
    for line in text.splitlines():
        cells = [""]
        with suppress(csv.Error):
            cells = [cell.strip() for cell in next(csv.reader([line], skipinitialspace=True))]
        is_spaced = ", " in _QUOTED.sub("", line)
        if fits(cells):
            header, header_is_spaced, in_table = cells, is_spaced, True
            continue
        row = dict(zip(header, map(_cell, cells), strict=True)) if len(cells) == len(header) else {}
        if any(_is_number(row.get(column)) for column in columns):
            is_sentence = is_spaced and any(" " in str(row[key]) for key in keys)
            in_table = header_is_spaced or not is_sentence
        else:  # A row may have ERROR in place of each number.
            in_table = in_table and len(row) > 1 and not is_spaced
        if in_table:
            yield row


def _documents(text: str) -> Iterator[Any]:
    """Yield the outermost spans in braces that parse as data."""
    opened: list[int] = []
    spans: list[tuple[int, int]] = []
    at = 0
    while token := _TOKEN.search(text, at) if opened else _OPENING.search(text, at):
        at = token.end()
        if token[0] == "{":
            opened.append(token.start())
        elif token[0] == "}" and len(opened) <= limits.NESTING:
            spans.append((opened.pop(), at))
        elif token[0] == "}":
            opened.pop()
        elif token[0] == "\n":  # A line of prose has come before the closing brace.
            opened.clear()
    read = 0
    for start, end in sorted(spans):
        if start >= read:
            with suppress(*_UNREADABLE):
                yield _parsed(text[start:end])
                read = end


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return _value(ast.parse(text, mode="eval").body)


def _value(node: ast.expr | None) -> Any:
    """Work like `literal_eval`, but read np.float64(1.5) as 1.5 and torch.half as its name."""
    match node:
        case ast.Dict(keys, values):
            return dict(zip(map(_value, keys), map(_value, values), strict=True))
        case ast.List(members):
            return list(map(_value, members))
        case ast.Tuple(members):
            return tuple(map(_value, members))
        case ast.Call(_, [first, *_]):
            return _value(first)
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand)
        case ast.Name() | ast.Attribute():
            return _WORDS.get(name := ast.unparse(node), name)
        case ast.Constant(value):
            return value
    raise ValueError("it is no data")


def _flattened(value: Any, outer: _Row, depth: int) -> Iterator[_Row]:
    """Yield each dict, together with the fields of the dicts that enclose it."""
    if depth > limits.NESTING or not isinstance(value, dict | list | tuple):
        return
    if isinstance(value, dict):
        yield (outer := {**outer, **{str(key): field for key, field in value.items()}})
    for member in value.values() if isinstance(value, dict) else value:
        yield from _flattened(member, outer, depth + 1)


def _cell(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def _is_number(value: object) -> bool:
    return isinstance(value, int | float)


def _sample(row: _Row, columns: Mapping[str, str]) -> Sample:
    values, problems = {}, {}
    for metric, column in columns.items():
        value = _cell(cell) if isinstance(cell := row.get(column), str) else cell
        if value in (None, ""):
            problems[metric] = Problem(Outcome.SKIPPED, f"its row has no {column}")
        elif _is_number(value) and abs(value) < 1e308:
            values[metric] = float(value)
        else:
            reason = f"the script gives {clipped(repr(value), 60)} for {column}"
            problems[metric] = Problem(Outcome.FAILED, reason)
    return Sample(values, problems=problems)
