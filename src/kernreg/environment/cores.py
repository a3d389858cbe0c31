"""A share of the host's cores for each GPU, so that no task's build slows another's calls."""

import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kernreg.system.files import digest


@contextmanager
def share_of_cores(shares: int, preferred: int) -> Iterator[None]:
    """Pin this thread and its children to a share of the cores, if one is still free."""
    cores = sorted(os.sched_getaffinity(0), key=_place)
    size = len(cores) // shares
    with socket.socket(socket.AF_UNIX) as claim:
        for share in (n % shares for n in range(preferred, preferred + shares) if size):
            try:  # An abstract socket address is a lock that is freed when its holder dies.
                claim.bind(f"\0kernreg-cores-{digest(cores, shares, share)}")
            except OSError:
                continue
            os.sched_setaffinity(0, cores[share * size : (share + 1) * size])
            break
        try:
            yield
        finally:
            os.sched_setaffinity(0, cores)


def _place(core: int) -> tuple[int, int]:
    """Return a key that sorts the threads of one physical core next to each other."""
    with suppress(OSError):
        path = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
        return int(re.split(r"\D", path.read_text())[0]), core
    return core, core
