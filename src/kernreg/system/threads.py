"""Work on several threads that spends its time in child processes."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from kernreg.system import cleanup

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def side_by_side(
    work: Callable[[_Item], _Result], items: Iterable[_Item], width: int
) -> list[_Result]:
    """Return the results in order. Ctrl-C kills the child processes, so that the threads end.

    After an error no further item is started, and those that have started are finished.
    """
    with ThreadPoolExecutor(width) as threads:
        futures = [threads.submit(work, item) for item in items]
        try:
            try:
                return [future.result() for future in futures]
            except Exception:
                wait([future for future in futures if not future.cancel()])
                raise
        finally:
            while wait([f for f in futures if not f.cancel()], timeout=0.1).not_done:
                cleanup.kill_all()
