"""Putting names, notes, errors and counts into a sentence."""

import textwrap


def printable(text: str) -> str:
    """With a space for each line end or terminal escape."""
    return "".join(character if character.isprintable() else " " for character in text)


def shortened(text: str, length: int) -> str:
    return textwrap.shorten(printable(text), length, placeholder=" …")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
