"""Errors that are the user's to fix, shown as a message with no traceback."""

import difflib
from collections.abc import Iterable


class KernregError(Exception):
    """The command cannot do its job. The message names the cause and the remedy."""


class InstallError(KernregError):
    """One release or commit cannot be installed. Others may be fine."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log
        """What its build printed."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence, led by a space, that offers the closest choice; empty when none is close."""
    closest = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {closest[0]}?" if closest else ""
