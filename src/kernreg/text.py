"""Putting names, notes, errors and counts into a sentence."""

import textwrap
from collections.abc import Iterable

from kernreg.privacy import scrub


def printable(text: str) -> str:
    """With a space for each line end or terminal escape."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def inert(text: str) -> str:
    """Printable, in as many lines as it has."""
    return "\n".join(map(printable, text.split("\n")))


def clipped(text: str, length: int = 200) -> str:
    """Leave out the middle of a long text: an error starts with its place and ends with its cause.

    It is scrubbed before it is cut, because half of a secret or of a path cannot be recognised.
    """
    head, text = length // 3, scrub(text) if len(text) > length else text
    return text if len(text) <= length else f"{text[:head]}…{text[head + 1 - length :]}"


def some(names: Iterable[str], most: int = 3) -> str:
    first, rest = (names := list(names))[:most], names[most:]
    return ", ".join(first) + f" and {len(rest):,} more" * bool(rest)


def shortened(text: str, length: int) -> str:
    return textwrap.shorten(printable(scrub(text)), length, placeholder=" …")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
