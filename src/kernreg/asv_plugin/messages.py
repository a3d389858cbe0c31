"""Report errors and progress through asv's console."""

from collections.abc import Iterator
from contextlib import contextmanager

from asv.console import log
from asv.util import UserError

from kernreg.errors import KernregError, explained
from kernreg.privacy import redact
from kernreg.text import printable


@contextmanager
def user_errors() -> Iterator[None]:
    """Raise kernreg's errors as UserError, which asv prints without a traceback."""
    try:
        yield
    except (KernregError, OSError) as error:
        raise UserError(redact(explained(error))) from None
    except KeyboardInterrupt:
        raise UserError("Interrupted.") from None


def log_progress(activity: str, done: float = 0.0) -> None:
    log.info(printable(redact(activity[0].upper() + activity[1:])))
