"""Resident workers, which start side by side and then idle until they are asked."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from kernreg.measure import process
from kernreg.measure.installed import InstalledSuite
from kernreg.measure.shape import Shape
from kernreg.model.measurement import Timer
from kernreg.worker.messages import Deploy, Load, Prepare, Problem, Request, Start, Take

# A worker holds about a gigabyte of the host's memory, and half a gigabyte on the GPU.
MOST_WORKERS = 16
_START_TIMEOUT = 900


class Slot:
    """The place of one worker in a pool. A worker that dies is replaced in its slot."""

    def __init__(
        self, installed: InstalledSuite, shapes: Sequence[Shape], *, record_launches: bool = True
    ) -> None:
        self.installed, self.suite = installed, installed.suite
        self.workloads = tuple(dict.fromkeys(shape.spec.name for shape in shapes))
        self.on_gpu = any(shape.spec.on_gpu for shape in shapes)
        self.record_launches = record_launches and self.on_gpu

    def take(self, shape: Shape, timer: Timer, metrics: Sequence[str], check: bool) -> Take:
        """Return the request for one sample of these metrics."""
        name = shape.spec.name
        return Take(self.suite, name, shape.params, tuple(metrics), timer, check, shape.renews)


class Pool:
    """A pool fills its slots in order, with at most `room` workers alive at a time."""

    def __init__(self, slots: Sequence[Slot], room: int) -> None:
        self._slots, self._room = list(slots), room
        self._workers: dict[Slot, process.Worker] = {}
        self._cannot_start: dict[Slot, Problem] = {}
        self._cannot_load: dict[tuple[Slot, str], Problem] = {}
        _remove_stale_locks(slots)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill(self._workers)

    def pids_on_gpu(self) -> list[int]:
        return [worker.pid for slot, worker in self._workers.items() if slot.on_gpu]

    def ask(self, slot: Slot, request: Request, timeout: float) -> Any:
        return self.ask_each({slot: request}, timeout)[slot]

    def ask_each(self, requests: Mapping[Slot, Request], timeout: float) -> dict[Slot, Any]:
        """Have the workers answer at the same time. Those that are not alive are started first."""
        self.fill(list(requests))
        refused = {slot: self._obstacle(slot, request) for slot, request in requests.items()}
        asked = {slot: request for slot, request in requests.items() if not refused[slot]}
        return refused | self.ask_living(asked, timeout)

    def ask_living(self, requests: Mapping[Slot, Request], timeout: float) -> dict[Slot, Any]:
        """Have the workers answer at the same time, and pass over those that are not alive."""
        living = [slot for slot in requests if slot in self._workers]
        for slot in living:
            self._workers[slot].send(requests[slot], timeout)
        answers = {slot: self._workers[slot].receive() for slot in living}
        self.kill(slot for slot in living if is_fatal(answers[slot]))
        return answers

    def dismiss(self, slots: Iterable[Slot]) -> None:
        """Their workers idle until the room is needed, since ending one at a time is slow."""
        dismissed = set(slots)
        self._slots = [slot for slot in self._slots if slot not in dismissed]

    def kill(self, slots: Iterable[Slot]) -> None:
        """End their workers now. A slot that is asked again gets a new worker."""
        living = [slot for slot in slots if slot in self._workers]
        for slot in living:
            self._workers[slot].kill()
        for slot in living:
            self._workers.pop(slot).close()
        _remove_stale_locks(living)

    def fill(self, slots: Sequence[Slot]) -> None:
        """Start these and the next ones, and wait for all, so that no import disturbs a sample."""

        def is_empty(slot: Slot) -> bool:
            return slot not in self._workers and slot not in self._cannot_start

        if not (needed := sum(map(is_empty, slots))):
            return
        self.kill(slot for slot in self._workers if slot not in self._slots)
        empty = list(filter(is_empty, dict.fromkeys([*slots, *self._slots])))
        started = empty[: max(needed, self._room - len(self._workers))]
        while unloaded := [slot for slot in started if slot not in self._workers]:
            self._load(unloaded)
        starts = {slot: Start(slot.suite, slot.on_gpu, slot.installed.packages) for slot in started}
        for slot, answer in self.ask_living(starts, _START_TIMEOUT).items():
            if isinstance(answer, Problem):
                self._cannot_start[slot] = replace(answer, provisional=True)
            else:
                slot.installed.versions.update(answer)
        self.kill(self._cannot_start)

    def _obstacle(self, slot: Slot, request: Request) -> Problem | None:
        take = request.take if isinstance(request, Prepare) else request
        name = take.workload if isinstance(take, Take | Deploy) else ""
        return self._cannot_load.get((slot, name)) or self._cannot_start.get(slot)

    def _load(self, slots: Sequence[Slot]) -> None:
        """A workload whose import kills the worker is left out of the next worker.

        Any other error of an import is ignored here, because each case reports it again.
        """
        for slot in slots:
            installed = slot.installed
            self._workers[slot] = process.launch(installed.installation, installed.variables)
        for names in itertools.zip_longest(*(slot.workloads for slot in slots)):
            loads = {
                slot: Load(slot.suite, name, slot.record_launches)
                for slot, name in zip(slots, names, strict=True)
                if name and (slot, name) not in self._cannot_load
            }
            for slot, answer in self.ask_living(loads, _START_TIMEOUT).items():
                if is_fatal(answer):
                    failure = replace(answer, provisional=True)
                    self._cannot_load[slot, loads[slot].workload] = failure


def is_fatal(answer: object) -> bool:
    return isinstance(answer, Problem) and answer.fatal


def _remove_stale_locks(slots: Sequence[Slot]) -> None:
    """A worker that is killed while torch builds an extension leaves a lock that blocks all others.

    A lock that is in use is held open. The locks in a folder that is not kernreg's are left alone.
    """
    for installed in {slot.installed.jit: slot.installed for slot in slots}.values():
        folder = Path(installed.variables["TORCH_EXTENSIONS_DIR"])
        for lock in list(folder.rglob("lock")) if folder.is_relative_to(installed.jit) else ():
            with suppress(FileNotFoundError):
                status = lock.stat()
                if not _is_open(status) and lock.stat() == status:
                    lock.unlink()


def _is_open(file: os.stat_result) -> bool:
    for folder in Path("/proc").glob("[0-9]*/fd"):
        with suppress(OSError):  # The process is another user's, or has just ended.
            for descriptor in folder.iterdir():
                with suppress(FileNotFoundError):
                    if os.path.samestat(descriptor.stat(), file):
                        return True
    return False
