"""The limits on what kernreg takes in. docs/guarantees.md lists them."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# In bytes: of a file that people edit, and of one that kernreg or asv writes.
EDITED_FILE, STORED_FILE = 1 << 20, 256 << 20
# In bytes: of what a script prints in one run.
PRINTED = 16 << 20
# In bytes, for `kernreg diff`: the shared libraries of a wheel file, their code for one GPU once it
# is unpacked, one source file's part of that, and the names of all kernels.
LIBRARIES, UNPACKED_CODE, UNPACKED_ENTRY, KERNEL_NAMES = 8 << 30, 8 << 30, 512 << 20, 256 << 20
NESTING = 32
DIGITS = 400
YEARS = range(1970, 9999)
# Of one workload.
SHAPES, PROCESSES = 10_000, 100
# In seconds on a CPU: to parse an edited file, and for all that one pattern is matched against.
PARSING, MATCHING = 10, 2
# In seconds by the clock. A variable or library.toml can raise each.
IMPORT, SCRIPT_BUILD, FULL_BUILD = 60, 3600, 6 * 3600
# No time limit is longer than a week, which the system's timers can still hold.
LONGEST_TIMEOUT = 7 * 86400


@contextmanager
def cpu_limit(seconds: float) -> Iterator[None]:
    """Raises TimeoutError in the body, even within a regular expression. Main thread only."""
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
