"""Text that comes from elsewhere: names, notes and errors."""

import textwrap


def printable(text: str) -> str:
    """With a space for each line end or terminal escape."""
    return "".join(character if character.isprintable() else " " for character in text)


def shortened(text: str, length: int) -> str:
    return textwrap.shorten(printable(text), length, placeholder=" …")


def is_web_address(text: str) -> bool:
    """A link to anything else, such as `javascript:`, could run code."""
    return text.lower().startswith(("https://", "http://"))
