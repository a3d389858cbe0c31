"""Resident workers: started side by side, and then idle until they are asked."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from kernreg.environment.installation import Installation
from kernreg.measure import batons
from kernreg.measure.process import Worker
from kernreg.worker.messages import Problem, Request, Start

_START_TIMEOUT = 900


@dataclass(frozen=True, eq=False)
class Seat:
    """The place of one worker in a pool. A worker that is lost is replaced in it."""

    installation: Installation
    env: Mapping[str, str]
    start: Start
    on_gpu: bool


class Pool:
    """Fills its seats in order, with at most `room` workers alive at a time."""

    def __init__(self, seats: Sequence[Seat], room: int) -> None:
        self._seats = list(seats)
        self._room = room
        self._workers: dict[Seat, Worker] = {}
        self._cannot_start: dict[Seat, Problem] = {}
        self.versions: dict[Installation, Mapping[str, str]] = {}
        """Of the packages that the workers run on."""
        _unlock(seats)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close(list(self._workers))

    def pids_on_gpu(self) -> list[int]:
        return [worker.pid for seat, worker in self._workers.items() if seat.on_gpu]

    def ask(self, seat: Seat, request: Request, timeout: float) -> Any:
        return self.ask_all([seat], request, timeout)[seat]

    def ask_all(self, seats: Sequence[Seat], request: Request, timeout: float) -> dict[Seat, Any]:
        """Have them work on it at the same time."""
        self.fill(seats)
        asked = [seat for seat in seats if seat in self._workers]
        answers = {**self._cannot_start, **self._exchange(dict.fromkeys(asked, request), timeout)}
        return {seat: answers[seat] for seat in seats}

    def dismiss(self, seats: Iterable[Seat]) -> None:
        """Their workers idle until the room is needed, since ending one at a time is slow."""
        dismissed = set(seats)
        self._seats = [seat for seat in self._seats if seat not in dismissed]

    def fill(self, seats: Sequence[Seat]) -> None:
        """Start these and the next ones, and wait for all, so that no import disturbs a sample."""
        if all(seat in self._workers or seat in self._cannot_start for seat in seats):
            return
        self._close([seat for seat in self._workers if seat not in self._seats])
        empty = [
            seat
            for seat in dict.fromkeys([*seats, *self._seats])
            if seat not in self._workers and seat not in self._cannot_start
        ]
        needed = sum(seat in seats for seat in empty)
        started = empty[: max(needed, self._room - len(self._workers))]
        for seat in started:
            self._workers[seat] = Worker(seat.installation, seat.env)
        for seat, answer in self._exchange({s: s.start for s in started}, _START_TIMEOUT).items():
            if isinstance(answer, Problem):
                self._cannot_start[seat] = replace(answer, provisional=True)
            else:
                self.versions[seat.installation] = answer
        self._close([seat for seat in self._workers if seat in self._cannot_start])

    def _exchange(self, requests: Mapping[Seat, Request], timeout: float) -> dict[Seat, Any]:
        for seat, request in requests.items():
            self._workers[seat].send(request, timeout)
        answers = {seat: self._workers[seat].receive() for seat in requests}
        self._close([s for s, each in answers.items() if isinstance(each, Problem) and each.fatal])
        return answers

    def _close(self, seats: Sequence[Seat]) -> None:
        for seat in seats:
            self._workers[seat].kill()
        for seat in seats:
            self._workers.pop(seat).close()
        _unlock(seats)


def _unlock(seats: Sequence[Seat]) -> None:
    for folder in {seat.env["TORCH_EXTENSIONS_DIR"] for seat in seats}:
        batons.remove_stale(Path(folder))
