"""Reading a TOML file that people edit, and naming the line of a mistake in it."""

import re
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from kernreg import limits
from kernreg.errors import KernregError, did_you_mean
from kernreg.system.documents import parse_edited
from kernreg.system.files import read_text, require_format
from kernreg.text import clipped

_Parsed = TypeVar("_Parsed")
_Value = TypeVar("_Value")
_Default = TypeVar("_Default")
# Finding the line of a mistake parses the file once for each line, so it has a time limit.
_SEARCH_SECONDS = 2


class Table:
    """A TOML table, which checks the type of each value that is read and raises ValueError.

    Read all of its keys within a `with` block. The end of the block refuses any other key.
    """

    def __init__(self, entries: Mapping[str, Any]) -> None:
        self._entries = entries
        self._known: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        for key in self._entries:
            if key not in self._known and not error_type:
                raise ValueError(f"unknown key {key!r}.{did_you_mean(key, self._known)}")

    def get(self, key: str, kind: type[_Value], default: _Default) -> _Value | _Default:
        self._known.add(key)
        if key not in self._entries:
            return default
        if not isinstance(value := self._entries[key], kind):
            raise ValueError(f"{key} must be a {kind.__name__}.")
        return value

    def text(self, key: str, default: str = "") -> str:
        return self.get(key, str, default)

    def list_of(self, key: str, kind: type[_Value]) -> tuple[_Value, ...]:
        return tuple(self._container(key, list, kind))

    def dict_of(self, key: str, kind: type[_Value]) -> dict[str, _Value]:
        return dict(self._container(key, dict, kind))

    def _container(self, key: str, outer: type, inner: type) -> Any:
        self._known.add(key)
        value = self._entries.get(key, outer())
        members = value.values() if isinstance(value, dict) else value
        if not (isinstance(value, outer) and all(isinstance(member, inner) for member in members)):
            raise ValueError(f"{key} must be a {outer.__name__} of {inner.__name__}.")
        return value


def read_toml(path: Path, known: int, parse: Callable[[dict[str, Any]], _Parsed]) -> _Parsed:
    """Read a file that must be in the `known` format. `parse` raises ValueError for a mistake."""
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
            line = f", line {_line_of_mistake(text, parse, error)}"
        # Drop the arrow that the library `packaging` draws under a mistake.
        cause = clipped(" ".join(str(error).rstrip(" ~^\n").split()), 400)
        raise KernregError(f"Fix {path}{line}: {cause}") from None


def _line_of_mistake(
    text: str, parse: Callable[[dict[str, Any]], object], error: ValueError
) -> int:
    """Parse ever more of the file, and return the line from which on it has this mistake."""
    lines, start, found = text.split("\n"), 1, 0
    for count in range(1, len(lines) + 1):
        try:
            parse(tomllib.loads("\n".join(lines[:count])))
            found = 0
        except tomllib.TOMLDecodeError:
            continue  # These lines end in the middle of a statement.
        except ValueError as other:
            found = (found or start) if str(other) == str(error) else 0
        start = count + 1
    return found


def line_of(path: Path, key: str) -> int:
    """Return the number of the last line that sets this key in a TOML or JSON file."""
    sets = re.compile(rf"[^#]*\b{re.escape(key)}[\"']?\s*[=:]").match
    lines = enumerate(read_text(path).split("\n"), 1)
    return max((number for number, line in lines if sets(line)), default=1)
