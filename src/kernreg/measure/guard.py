"""Watching the GPU around each sample, and taking a disturbed one again."""

import math
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from kernreg.environment.nvml import Card
from kernreg.errors import Fault
from kernreg.model.measurement import Disturbance
from kernreg.worker.faults import machine_failure
from kernreg.worker.messages import Problem, Sample

# The seconds to wait before each retake. A throttle lifts about a second after its cause.
PAUSES = (0.2, 1.0)
# A sample that takes this many seconds reaches the power limit by itself, and would again.
LONG_TURN = 5.0
# Reading the GPU takes about a millisecond, so a reading this fresh also serves the next sample.
FRESH = 0.001


class Guard:
    def __init__(self, card: Card | None) -> None:
        self._card = card
        self._lasting: set[Disturbance] = set()
        """The disturbances that outlasted all retakes. Until they end, they cause no retake."""
        self._last: tuple[float, set[Disturbance]] = (-math.inf, set())

    def watch(
        self,
        take: Callable[[], Sample | Problem],
        own: Callable[[], Collection[int]],
        *,
        repeatable: bool = True,
    ) -> tuple[Sample | Problem, set[Disturbance]]:
        """Return the answer, and what disturbed it. `own` gives the PIDs that belong on the GPU."""
        pauses = list(PAUSES)
        while True:
            read_at, last = self._last
            seen = set(last) if time.monotonic() - read_at < FRESH else self._disturbances(own())
            began = time.monotonic()
            answer = take()
            if isinstance(answer, Problem):
                return explained_by(answer, seen), set()
            seen |= self._disturbances(own())
            own_doing = seen == {Disturbance.POWER} and time.monotonic() - began > LONG_TURN
            if own_doing or not repeatable:
                return answer, seen
            if seen <= self._lasting or not pauses:
                self._lasting = seen
                return answer, seen
            time.sleep(pauses.pop(0))

    @contextmanager
    def watching(self, own: Callable[[], Collection[int]]) -> Iterator[set[Disturbance]]:
        """Watch a sample that cannot be retaken. The set is complete once the context has ended."""
        seen = self._disturbances(own())
        yield seen
        seen |= self._disturbances(own())

    def _disturbances(self, own: Collection[int]) -> set[Disturbance]:
        if self._card is None:
            return set()
        shared = strangers(self._card.processes() or [], own) > 0
        seen = (self._card.throttles() or set()) | ({Disturbance.SHARED} if shared else set())
        self._last = (time.monotonic(), set(seen))
        return seen


def explained_by(problem: Problem, seen: Collection[Disturbance]) -> Problem:
    """Running out of memory is the machine's fault if another process is on the GPU."""
    is_shared = Disturbance.SHARED in seen
    if not (is_shared and problem.out_of_memory and problem.fault is Fault.LIBRARY):
        return problem
    return machine_failure(f"{Disturbance.SHARED} holds memory: {problem.reason}")


def strangers(listed: Collection[int], own: Collection[int]) -> int:
    """Count the other processes. In a container no PID matches, so their counts are compared."""
    matched = sum(pid in own for pid in listed)
    return max(0, len(listed) - (matched or len(own)))
