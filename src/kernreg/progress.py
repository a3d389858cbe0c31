"""How long work tells whoever is watching where it stands."""

import sys
from typing import Protocol

from kernreg.text import printable


class Progress(Protocol):
    def __call__(self, activity: str, done: float = 0.0) -> None:
        """Report what starts now, and the share of the current item that is already done."""


def remark(text: str) -> None:
    print(f"note: {printable(text)}", file=sys.stderr)
