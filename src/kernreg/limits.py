"""The limits on kernreg's inputs. Anything larger or slower is refused with a message."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# The most bytes in a file that people edit, and in one that kernreg or asv writes.
EDITED_FILE, STORED_FILE = 1 << 20, 256 << 20
# The most bytes that a script may print in one run.
PRINTED = 16 << 20
# The most bytes that `kernreg diff` reads: in a wheel's shared libraries, in their unpacked code
# for one GPU, in one source file's part of that code, and in the names of all kernels.
LIBRARIES, UNPACKED_CODE, UNPACKED_ENTRY, KERNEL_NAMES = 8 << 30, 8 << 30, 512 << 20, 256 << 20
# The deepest nesting of a document or an output, and the longest number in a file that people edit.
NESTING, DIGITS = 32, 400
YEARS = range(1970, 9999)
# The most shapes and processes that one workload may have.
SHAPES, PROCESSES = 10_000, 100
# The CPU seconds for parsing an edited file, and for all matches of one regular expression.
PARSING, MATCHING = 10, 2
# The seconds for importing a module of workloads and for a build. A user can raise each of them.
IMPORT, SCRIPT_BUILD, FULL_BUILD = 60, 3600, 6 * 3600
# No time limit is longer than a week, which the system's timers can still hold.
LONGEST_TIMEOUT = 7 * 86400


@contextmanager
def cpu_limit(seconds: float) -> Iterator[None]:
    """Raise TimeoutError in the body, even inside a regular expression, on the main thread."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGVTALRM, _time_is_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, max(seconds, 1e-3))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _time_is_up(*_: object) -> None:
    raise TimeoutError
