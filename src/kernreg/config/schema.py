"""Reading a TOML file that people edit, and naming the line of a mistake in it."""

import re
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from kernreg import limits
from kernreg.errors import KernregError, did_you_mean
from kernreg.system.documents import parse_edited
from kernreg.system.files import read_text, require_format
from kernreg.text import clipped

_Parsed = TypeVar("_Parsed")
# The search for a mistake's line parses the file once for each line.
_SEARCH_SECONDS = 2
# Each key's type, as a container and what it holds.
Schema = Mapping[str, tuple[type, type | None]]


def read_toml(path: Path, known: int, parse: Callable[[dict[str, Any]], _Parsed]) -> _Parsed:
    """`known` is the file's format. `parse` raises ValueError for a mistake."""
    text = read_text(path)
    table = parse_edited(text, path, tomllib.loads)
    require_format(table.get("format"), known, path)
    try:
        return parse(table)
    except RecursionError:
        raise KernregError(f"Fix {path}: a requirement in it is nested too deep.") from None
    except ValueError as error:
        line = ""
        with suppress(TimeoutError), limits.cpu_limit(_SEARCH_SECONDS):
            line = f", line {_blame(text, parse, error)}"
        # packaging goes on to draw an arrow under the mistake.
        cause = clipped(" ".join(str(error).rstrip(" ~^\n").split()), 400)
        raise KernregError(f"Fix {path}{line}: {cause}") from None


def _blame(text: str, parse: Callable[[dict[str, Any]], object], error: ValueError) -> int:
    """The line that starts the statement from which on the file has this mistake."""
    lines, start, blamed = text.split("\n"), 1, 0
    for count in range(1, len(lines) + 1):
        try:
            parse(tomllib.loads("\n".join(lines[:count])))
            blamed = 0
        except tomllib.TOMLDecodeError:
            continue  # in the middle of a statement
        except ValueError as other:
            blamed = (blamed or start) if str(other) == str(error) else 0
        start = count + 1
    return blamed


def line_of(path: Path, key: str) -> int:
    """The last that sets this key, in TOML or JSON."""
    sets = re.compile(rf"[^#]*\b{re.escape(key)}[\"']?\s*[=:]").match
    lines = enumerate(read_text(path).split("\n"), 1)
    return max((number for number, line in lines if sets(line)), default=1)


def check_types(table: Mapping[str, Any], schema: Schema) -> None:
    """Raises ValueError."""
    for key, value in table.items():
        if key not in schema:
            raise ValueError(f"unknown key {key!r}.{did_you_mean(key, schema)}")
        outer, inner = schema[key]
        items = value.values() if isinstance(value, dict) else value
        if not isinstance(value, outer) or (inner and not all(isinstance(i, inner) for i in items)):
            wanted = f"{outer.__name__} of {inner.__name__}" if inner else outer.__name__
            raise ValueError(f"{key} must be a {wanted}.")
