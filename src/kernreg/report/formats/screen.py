"""Fitting a report into one screen, by leaving out what matters least and saying so."""

import math
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kernreg.privacy import scrub
from kernreg.system import terminal
from kernreg.system.wrapping import width_of, wrapped
from kernreg.text import clipped, counted

# The most lines of a report.
ONE_LIBRARY, ALL_LIBRARIES = 40, 60
_COLUMNS = 100
# A block is abridged to this many lines, and a line to this many characters.
_TALLEST, _LONGEST = 16, 600
_PATH_OPTION = re.compile(r"""(--(?:repo|model|config|param)[ =](?:'[^']*'|\S)+)""")


@dataclass(frozen=True, eq=False)
class Block:
    """Lines that are printed together or not at all."""

    text: str
    priority: float
    """Blocks get their room in the order of this number, the lowest first."""
    noun: str = ""
    """The word by which the last line counts the block if it is left out. A detail has none."""
    needs: "Block | None" = None
    """A block that must be printed for this one to be. Its priority must not be a higher number."""
    style: str | None = None
    is_private: bool = False
    """The text keeps its private paths, since an error must name the file to fix."""


def width() -> int:
    return width_of(sys.stdout) or _COLUMNS


def fits(blocks: Iterable[Block], limit: int) -> bool:
    return sum(_height(_abridged(block.text)) for block in blocks) <= limit


def print_screen(blocks: Sequence[Block], limit: int | None, cutoff: float = math.inf) -> None:
    """Print the blocks in their order, in at most `limit` lines of 100 columns or more.

    If they do not all fit, no block with a priority of `cutoff` or more is printed.
    """
    kept = set(blocks) if limit is None or fits(blocks, limit) else _chosen(blocks, limit, cutoff)
    for block in filter(kept.__contains__, blocks):
        text = block.text if limit is None else _abridged(block.text)
        terminal.say(text if block.is_private else _scrubbed(text), block.style)
    if left_out := [block for block in blocks if block not in kept]:
        terminal.say(_footer(left_out), "bold")


def _chosen(blocks: Sequence[Block], limit: int, cutoff: float) -> set[Block]:
    ordered = sorted((b for b in blocks if b.priority < cutoff), key=lambda block: block.priority)
    room, kept = limit - _height(_footer(blocks)), set[Block]()
    for block in ordered:
        is_allowed = room > 0 and (not block.needs or block.needs in kept)
        if is_allowed and (height := _height(_abridged(block.text))) <= room:
            kept.add(block)
            room -= height
    return kept


def _footer(left_out: Iterable[Block]) -> str:
    counts = Counter(block.noun for block in sorted(left_out, key=lambda block: block.priority))
    names = [counted(count, noun) for noun, count in counts.items() if noun]
    names += ["some details"] if "" in counts else []
    return f"Left out: {', '.join(names)}. --all gives the rest."


def _abridged(text: str) -> str:
    """Cut the middle of a tall block or a long line. A command stays whole, to be copied."""
    lines = text.split("\n")
    if len(lines) > _TALLEST:
        lines[2 : 3 - _TALLEST] = [f"    … --all gives {len(lines) - _TALLEST + 1} more lines"]
    return "\n".join(s if s.lstrip().startswith("$ ") else clipped(s, _LONGEST) for s in lines)


def _height(text: str) -> int:
    columns = max(width(), _COLUMNS)
    lines = wrapped(text, columns).split("\n")
    return sum(math.ceil(len(line) / columns) or 1 for line in lines)


def _scrubbed(text: str) -> str:
    """The options of a command keep their paths, so that it can be run."""
    parts = enumerate(_PATH_OPTION.split(text))
    return "".join(part if at % 2 else scrub(part) for at, part in parts)
