"""Putting names, notes, errors and counts into a sentence."""

import textwrap
from collections.abc import Iterable

from kernreg.privacy import scrub


def printable(text: str) -> str:
    """Replace each newline, terminal escape or other control character by a space."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def inert(text: str) -> str:
    """Make each line printable, and keep the newlines."""
    return "\n".join(map(printable, text.split("\n")))


def clipped(text: str, length: int = 200) -> str:
    """Leave out the middle of a long text: an error starts with its place and ends with its cause.

    The text is scrubbed before it is cut, since half a secret or path cannot be recognised.
    """
    head, text = length // 3, scrub(text) if len(text) > length else text
    return text if len(text) <= length else f"{text[:head]}…{text[head + 1 - length :]}"


def some(names: Iterable[str], most: int = 3) -> str:
    """Join the first few names, and count the rest."""
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def shortened(text: str, length: int) -> str:
    return textwrap.shorten(printable(scrub(text)), length, placeholder=" …")


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
