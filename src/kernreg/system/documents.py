"""Parsing JSON, TOML and dates within kernreg's limits, with errors that name the place."""

import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kernreg import limits
from kernreg.errors import KernregError, Unreadable
from kernreg.system.files import read_text
from kernreg.text import clipped, printable

# Reading a parsed document raises one of these if a value is missing or has the wrong type.
MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)
REMEDY = "Restore it, or delete it and run again."

_TOKEN = re.compile(
    r"""
    ( '''.*?(?:'''|\Z) | \"\"\".*?(?:\"\"\"|\Z)
    | "(?:\\.|[^"\\\n])*+"? | '[^'\n]*'? | (?:\#|//)[^\n]* )  # strings and comments
    | \d\w* | [][{}.=,\n]
    """,
    re.DOTALL | re.VERBOSE,
)


def parse_edited(text: str, source: Path, loads: Callable[[str], Any]) -> Any:
    """Parse a file that people edit."""
    if excess := excess_in(text):
        raise KernregError(f"Fix {source}, {excess}.")
    try:
        with limits.cpu_limit(limits.PARSING):
            return loads(text)
    except TimeoutError:
        raise KernregError(f"Shorten {source}: parsing it takes over {limits.PARSING} s.") from None
    except (ValueError, RecursionError) as error:
        # json5 calls a line "<string>:N".
        cause = clipped(printable(str(error)).replace("<string>:", "line "), 400)
        raise KernregError(f"Fix {source}: {cause}") from None


def parse_stored(text: str, source: object) -> Any:
    """Parse JSON that kernreg or asv wrote. The slow search for an excess runs only on failure."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        excess = None if isinstance(error, json.JSONDecodeError) else excess_in(text)
        raise Unreadable(f"{source} is damaged ({excess or error}). {REMEDY}") from None


def read_stored(path: Path) -> Any:
    return parse_stored(read_text(path, limits.STORED_FILE), path)


def excess_in(text: str) -> str | None:
    """Describe the first place where JSON or TOML is nested too deep or has too long a number."""
    brackets = dots = 0
    for token in _TOKEN.finditer(text):
        if token[1]:
            continue
        word = token[0]
        brackets += (word in "[{") - (word in "]}")
        dots = 0 if word in "=,\n" else dots + (word == ".")  # A dotted key nests too.
        if brackets + dots > limits.NESTING:
            excess = f"it is nested more than {limits.NESTING} deep"
        elif len(word) > limits.DIGITS:
            excess = f"a number has more than {limits.DIGITS} digits"
        else:
            continue
        line = text.count("\n", 0, token.start()) + 1
        return f"line {line}: {excess}"
    return None


def parse_date(text: str) -> datetime:
    """Parse an ISO 8601 date, which is in UTC unless it says otherwise. Raises ValueError."""
    date = datetime.fromisoformat(text.upper())
    if date.year not in limits.YEARS:
        raise ValueError(f"a year is from {limits.YEARS[0]} to {limits.YEARS[-1]}")
    return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)
