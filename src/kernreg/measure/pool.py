"""Resident workers: started side by side, and then idle until they are asked."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from kernreg.environment.installation import Installation
from kernreg.measure import process, stale_locks
from kernreg.worker.messages import Deploy, Load, Prepare, Problem, Request, Start, Take

# Each holds about a gigabyte of the host's memory, and half of one on the GPU.
MOST_WORKERS = 16
_START_TIMEOUT = 900


@dataclass(frozen=True, eq=False)
class WorkerSlot:
    """The place of one worker in a pool. A worker that is lost is replaced in it."""

    installation: Installation
    env: Mapping[str, str]
    workloads: tuple[str, ...]
    start: Start
    jit: Path
    """The folder of compiled code that kernreg has made for it."""
    records: bool = False
    """Its worker records launches."""


_Answers = dict[WorkerSlot, Any]


class Pool:
    """Fills its slots in order, with at most `room` workers alive at a time."""

    def __init__(self, slots: Sequence[WorkerSlot], room: int) -> None:
        self._slots = list(slots)
        self._room = room
        self._workers: dict[WorkerSlot, process.Worker] = {}
        self._cannot_start: dict[WorkerSlot, Problem] = {}
        self._cannot_load: dict[tuple[WorkerSlot, str], Problem] = {}
        self.versions: dict[Installation, Mapping[str, str]] = {}
        """Of the packages that the workers run on."""
        _unlock(slots)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close(list(self._workers))

    def pids_on_gpu(self) -> list[int]:
        return [worker.pid for slot, worker in self._workers.items() if slot.start.on_gpu]

    def ask(self, slot: WorkerSlot, request: Request, timeout: float) -> Any:
        return self.ask_all([slot], request, timeout)[slot]

    def ask_all(self, slots: Sequence[WorkerSlot], request: Request, timeout: float) -> _Answers:
        return self.ask_each(dict.fromkeys(slots, request), timeout)

    def ask_each(self, requests: Mapping[WorkerSlot, Request], timeout: float) -> _Answers:
        """Have them work at the same time."""
        self.fill(list(requests))
        refused = {slot: self._obstacle(slot, request) for slot, request in requests.items()}
        asked = {slot: request for slot, request in requests.items() if not refused[slot]}
        return refused | self._exchange(asked, timeout)

    def tell_living(self, requests: Mapping[WorkerSlot, Request], timeout: float) -> None:
        """For what a worker that has been lost need not be started for."""
        self._exchange({s: each for s, each in requests.items() if s in self._workers}, timeout)

    def dismiss(self, slots: Iterable[WorkerSlot]) -> None:
        """Their workers idle until the room is needed, since ending one at a time is slow."""
        dismissed = set(slots)
        self._slots = [slot for slot in self._slots if slot not in dismissed]

    def restart(self, slot: WorkerSlot) -> None:
        """End its worker. Another starts if the slot is asked again."""
        self._close([slot] if slot in self._workers else [])

    def end(self, slots: Sequence[WorkerSlot]) -> None:
        """Dismiss these and end their workers now, because others need their memory."""
        self.dismiss(slots)
        self._close([slot for slot in slots if slot in self._workers])

    def fill(self, slots: Sequence[WorkerSlot]) -> None:
        """Start these and the next ones, and wait for all, so that no import disturbs a sample."""
        if all(slot in self._workers or slot in self._cannot_start for slot in slots):
            return
        self._close([slot for slot in self._workers if slot not in self._slots])
        empty = [
            slot
            for slot in dict.fromkeys([*slots, *self._slots])
            if slot not in self._workers and slot not in self._cannot_start
        ]
        needed = sum(slot in slots for slot in empty)
        started = empty[: max(needed, self._room - len(self._workers))]
        while unloaded := [slot for slot in started if slot not in self._workers]:
            self._load(unloaded)
        for slot, answer in self._exchange({s: s.start for s in started}, _START_TIMEOUT).items():
            if isinstance(answer, Problem):
                self._cannot_start[slot] = replace(answer, provisional=True)
            else:
                self.versions[slot.installation] = answer
        self._close([slot for slot in self._workers if slot in self._cannot_start])

    def _obstacle(self, slot: WorkerSlot, request: Request) -> Problem | None:
        take = request.take if isinstance(request, Prepare) else request
        name = take.workload if isinstance(take, Take | Deploy) else ""
        return self._cannot_load.get((slot, name)) or self._cannot_start.get(slot)

    def _load(self, slots: Sequence[WorkerSlot]) -> None:
        """A workload that takes its worker down is left out of the next one."""
        for slot in slots:
            self._workers[slot] = process.launch(slot.installation, slot.env)
        for names in itertools.zip_longest(*(slot.workloads for slot in slots)):
            loads = {
                slot: Load(slot.start.suite, name, slot.records)
                for slot, name in zip(slots, names, strict=True)
                if name and slot in self._workers and (slot, name) not in self._cannot_load
            }
            for slot, answer in self._exchange(loads, _START_TIMEOUT).items():
                if isinstance(answer, Problem) and answer.fatal:  # any other comes with each case
                    failure = replace(answer, provisional=True)
                    self._cannot_load[slot, loads[slot].workload] = failure

    def _exchange(self, requests: Mapping[WorkerSlot, Request], timeout: float) -> _Answers:
        for slot, request in requests.items():
            self._workers[slot].send(request, timeout)
        answers = {slot: self._workers[slot].receive() for slot in requests}
        self._close([s for s, each in answers.items() if isinstance(each, Problem) and each.fatal])
        return answers

    def _close(self, slots: Sequence[WorkerSlot]) -> None:
        for slot in slots:
            self._workers[slot].kill()
        for slot in slots:
            self._workers.pop(slot).close()
        _unlock(slots)


def _unlock(slots: Sequence[WorkerSlot]) -> None:
    """A library may keep its extensions in a shared folder, whose locks are not kernreg's."""
    for jit, folder in {(slot.jit, Path(slot.env["TORCH_EXTENSIONS_DIR"])) for slot in slots}:
        if folder.is_relative_to(jit):
            stale_locks.remove_stale(folder)
