"""How long work tells whoever is watching where it stands."""

import os
import sys
from typing import IO, Protocol

from kernreg.text import inert, printable


class Progress(Protocol):
    def __call__(self, activity: str, done: float = 0.0) -> None:
        """Report what starts now, and the share of the current item that is already done."""


def remark(text: str) -> None:
    _tell(f"note: {printable(text)}")


def complain(text: str) -> None:
    _tell(f"error: {inert(text)}")


def discard(stream: IO[str]) -> None:
    """For when its reader has gone, as `head` does."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _tell(line: str) -> None:
    try:
        print(line, file=sys.stderr)
    except BrokenPipeError:  # which must not change the exit status
        discard(sys.stderr)
