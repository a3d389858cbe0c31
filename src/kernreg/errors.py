"""Errors that are the user's to fix, shown as a message with no traceback."""

import difflib
import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum

from kernreg.text import inert

FREE_SOME_ROOM = "Free some disk space and run the command again. The stored results are intact."


class Fault(StrEnum):
    """Whose fault a failure is."""

    LIBRARY = "library"
    WORKLOAD = "workload"
    MACHINE = "machine"
    """This includes kernreg's own faults."""


class KernregError(Exception):
    """The command cannot do its job. The message names the cause and the remedy."""


class Unreadable(KernregError):
    """A file is damaged or is not kernreg's. A file of a later format raises KernregError."""


class InstallError(KernregError):
    """One release or commit cannot be installed. Others may be fine."""

    def __init__(self, message: str, log: str = "", fault: Fault = Fault.LIBRARY) -> None:
        super().__init__(message)
        self.log = log
        """The output of the build."""
        self.fault = fault


class Unavailable(InstallError):
    """This machine cannot fetch a version's files, which is not the library's fault."""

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
    """Return a space and a sentence that offers the closest choice, if any is close."""
    closest = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {closest[0]}?" if closest else ""
