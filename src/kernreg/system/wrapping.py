"""Lines that fit a terminal. A name, a quantity or a command is never cut, so it can be copied."""

import os
import re
import shutil
import sys
import textwrap
from typing import IO

# No line break falls inside quoted code, a case's shape, a quantity or an arrow.
_UNBROKEN = re.compile(
    r"`[^`]{1,70}`|\w\((?:[^()]|\([^()]*\)){1,45}\)|\d (?:[nµm]?s|[KMG]iB|B)\b| → "
)
_SHELL_WORD = re.compile(r"""(?:-b |--\w+ (?!-))?(?:[^\s'"]|'[^']*'|"[^"]*")+""")
_GLUE = "\0"


def width_of(stream: IO[str]) -> int | None:
    """Return None for a pipe or a file, unless it is standard output and COLUMNS is set."""
    fitted = stream.isatty() or ("COLUMNS" in os.environ and stream is not sys.stderr)
    return shutil.get_terminal_size().columns if fitted else None


def wrapped(text: str, width: int | None) -> str:
    """Wrap each line, and indent its continuation by two more spaces."""
    return "\n".join(_line(line, width) for line in text.split("\n")) if width else text


def _line(line: str, width: int) -> str:
    if len(line) <= width:
        return line
    words = line.lstrip(" ")
    indent = line.removesuffix(words)
    command = words.startswith("$ ")
    glued = (_SHELL_WORD if command else _UNBROKEN).sub(lambda m: m[0].replace(" ", _GLUE), words)
    lines = textwrap.wrap(
        glued,
        max(20, width - 2 * command),
        initial_indent=indent,
        subsequent_indent=f"{indent}  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return (" \\\n" if command else "\n").join(lines).replace(_GLUE, " ")
