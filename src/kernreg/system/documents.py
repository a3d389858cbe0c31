"""Parsing JSON, TOML and dates within the limits, and naming the place of what is past them."""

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

# What a document that parses may still raise, if a value in it is missing or of another type.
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
    """Of a file that people edit."""
    if excess := excess_in(text):
        raise KernregError(f"Fix {source}, {excess}.")
    try:
        with limits.cpu_limit(limits.PARSING):
            return loads(text)
    except TimeoutError:
        raise KernregError(f"Shorten {source}: parsing it takes over {limits.PARSING} s.") from None
    except (ValueError, RecursionError) as error:
        cause = clipped(printable(str(error)).replace("<string>:", "line "), 400)  # as json5 has it
        raise KernregError(f"Fix {source}: {cause}") from None


def parse_stored(text: str, source: object) -> Any:
    """Of a JSON file that kernreg or asv wrote. It is searched for an excess only if it fails."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        excess = None if isinstance(error, json.JSONDecodeError) else excess_in(text)
        raise Unreadable(f"{source} is damaged ({excess or error}). {REMEDY}") from None


def read_stored(path: Path) -> Any:
    return parse_stored(read_text(path, limits.STORED_FILE), path)


def excess_in(text: str) -> str | None:
    """The first place where JSON or TOML is nested too deep, or has too long a number."""
    brackets = dots = 0
    for token in _TOKEN.finditer(text):
        if token[1]:
            continue
        word = token[0]
        brackets += (word in "[{") - (word in "]}")
        dots = 0 if word in "=,\n" else dots + (word == ".")  # those of a key nest it too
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
    """In ISO 8601, and in UTC unless it says otherwise. Raises ValueError."""
    date = datetime.fromisoformat(text.upper())
    if date.year not in limits.YEARS:
        raise ValueError(f"a year is from {limits.YEARS[0]} to {limits.YEARS[-1]}")
    return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)
