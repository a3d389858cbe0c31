"""One workload's sweep on a node that shares no files with the driver. Ray is not imported here."""

import os
import queue
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import methodcaller
from pathlib import Path

from kernreg.config.library import Library
from kernreg.config.workspace import PACKAGE, Workspace, cache_folder
from kernreg.environment.cache import once
from kernreg.environment.cores import share_of_cores
from kernreg.environment.machine import Machine
from kernreg.environment.trees import Shipment, Trees
from kernreg.errors import KernregError, explained
from kernreg.jobs.planner import Planner, Suspects
from kernreg.measure.session import Session
from kernreg.model.measurement import Build, Case
from kernreg.model.overrides import Overrides
from kernreg.model.peaks import Peaks
from kernreg.model.record import Record
from kernreg.model.revision import Revision
from kernreg.model.series import Series, StacksBySeries
from kernreg.model.shaping import Shaping
from kernreg.system.files import contents, digest
from kernreg.system.terminal import Tracker

# These are the driver's. Ray would set the first by the task's share of the CPUs.
_FORWARDED = ("OMP_NUM_THREADS", "KERNREG_TIMER")


@dataclass(frozen=True)
class Known:
    """What the driver's sink held when a task was submitted."""

    done: Sequence[Record]
    rated: set[str]
    stacks: StacksBySeries


# For the driver: a line of progress, a call to make on its sink, or why the work has ended.
Message = str | methodcaller | KernregError


@dataclass(frozen=True)
class Order:
    """What all the tasks of a sweep have in common."""

    kernreg: str
    """A digest of the driver's code."""
    library: str
    build: Build
    overrides: Overrides
    shaping: Shaping
    files: Mapping[str, bytes]
    """The library's part of the workspace."""
    revisions: Sequence[Revision]
    commits: Shipment
    machine: str | None
    env: Mapping[str, str | None]
    cache: Path | None
    """The driver's, if the nodes are on its machine."""
    suspects: Suspects = field(default_factory=dict)
    """If there are any, the tasks confirm them in place of a sweep."""

    @classmethod
    def of(
        cls, library: Library, revisions: Sequence[Revision], machine: str | None, *, local: bool
    ) -> "Order":
        workspace = Workspace.of(library)
        cache = workspace.cache
        files = {name: path.read_bytes() for name, path in workspace.files_of(library).items()}
        commits = Trees(cache).ship(library, [e for e in revisions if e.is_commit])
        env = {name: os.environ.get(name) for name in _FORWARDED}
        how = (machine, env, cache if local else None)
        what = (library.name, library.build, library.overrides, library.shaping)
        return cls(_own_code(), *what, files, revisions, commits, *how)


def identify(name: str | None) -> Machine:
    """Less the GPU's sensors, which cannot travel."""
    return replace(Machine.detect(name), card=None)


def work(order: Order, cases: Sequence[Case], known: Known, gpus: int) -> Iterator[Message]:
    """On a node with that many GPUs. It runs in a thread, so that results are sent as they come."""
    gpu = os.environ.get("HIP_VISIBLE_DEVICES") or os.environ.get("CUDA_VISIBLE_DEVICES", "")
    messages: queue.SimpleQueue[Message | Exception | None] = queue.SimpleQueue()

    def run() -> None:
        try:
            with share_of_cores(gpus, int(gpu) if gpu.isdecimal() else 0):
                session, tracker = _session(order, messages.put)
                session.named = order.revisions
                if session.catalog.hides(cases[0].workload):
                    raise KernregError(" ".join(session.catalog.errors))
                planner = Planner(session, _Relay(known, messages.put), tracker.say)
                if order.suspects:
                    planner.confirm(_among(order.suspects, cases), tracker)
                else:
                    planner.sweep(order.revisions, cases, tracker)
        except Exception as error:
            messages.put(error)
        finally:
            messages.put(None)

    threading.Thread(target=run, daemon=True).start()
    while (message := messages.get()) is not None:
        if isinstance(message, KernregError | OSError):
            yield KernregError(explained(message))
        elif isinstance(message, Exception):
            raise message
        else:
            yield message


def _among(suspects: Suspects, cases: Sequence[Case]) -> Suspects:
    narrowed = {pair: [case for case in own if case in cases] for pair, own in suspects.items()}
    return {pair: own for pair, own in narrowed.items() if own}


def _session(order: Order, send: Callable[[Message], None]) -> tuple[Session, Tracker]:
    if order.kernreg != _own_code():
        raise KernregError("This node has another kernreg than the driver. Install the same one.")
    for name, value in order.env.items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})
    cache = order.cache or cache_folder(Path.home() / ".cache" / "kernreg")
    root = once(cache / "workspaces" / digest(order.files), partial(_unpack, order.files))
    library = Workspace(root).library(order.library).built_from(order.build)
    library = replace(library.overridden(order.overrides), shaping=order.shaping)
    tracker, trees = Tracker(send), Trees(cache, order.commits)
    return Session(library, Machine.detect(order.machine), tracker, trees), tracker


def _unpack(files: Mapping[str, bytes], root: Path) -> None:
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content)


def _own_code() -> str:
    return digest([each for each in contents(PACKAGE, but=["starter"]) if each[0].endswith(".py")])


class _Relay:
    """A sink that knows what the driver's knew, and sends it all that is new."""

    def __init__(self, known: Known, send: Callable[[Message], None]) -> None:
        self._done = {(record.revision, record.series): record for record in known.done}
        self._send = send
        self.rated, self.stacks = known.rated, known.stacks

    def begin(self, series: Series) -> None:
        self._send(methodcaller("begin", series))

    def done(self, revision: Revision, series: Series) -> Record:
        return self._done.get((revision, series)) or Record(revision, series, {})

    def add(self, record: Record) -> None:
        earlier = self.done(record.revision, record.series)
        self._done[record.revision, record.series] = earlier.merged(record)
        self._send(methodcaller("add", record))

    def rate(self, machine: str, peaks: Peaks) -> None:
        self._send(methodcaller("rate", machine, peaks))
