"""Errors that are the user's to fix, shown as a message with no traceback."""

import difflib
import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum

from kernreg.text import inert

FREE_SOME_ROOM = "Free some room and run it again. What was stored is whole."


class Fault(StrEnum):
    """Whose a failure is."""

    LIBRARY = "library"
    WORKLOAD = "workload"
    MACHINE = "machine"
    """Or kernreg's own."""


class KernregError(Exception):
    """The command cannot do its job. The message names the cause and the remedy."""


class Unreadable(KernregError):
    """A file is damaged or foreign. One of a later format is another error."""


class InstallError(KernregError):
    """One release or commit cannot be installed. Others may be fine."""

    def __init__(self, message: str, log: str = "", fault: Fault = Fault.LIBRARY) -> None:
        super().__init__(message)
        self.log = log
        """What its build printed."""
        self.fault = fault


class Unavailable(InstallError):
    """This machine cannot get its files, which says nothing against its code."""

    def __init__(self, message: str) -> None:
        super().__init__(message, fault=Fault.MACHINE)


@contextmanager
def stopping_the_command(remedy: str) -> Iterator[None]:
    """Make an InstallError fatal, where it is about something that every version needs."""
    try:
        yield
    except InstallError as error:
        raise KernregError(f"{error}\n{remedy}") from None


def is_full_disk(message: str) -> bool:
    return any(os.strerror(code) in message for code in (errno.ENOSPC, errno.EDQUOT))


def explained(error: KernregError | OSError) -> str:
    if isinstance(error, OSError) and is_full_disk(str(error)):
        return inert(f"{error}. {FREE_SOME_ROOM}")
    return inert(str(error))


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence, led by a space, that offers the closest choice; empty when none is close."""
    closest = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {closest[0]}?" if closest else ""
