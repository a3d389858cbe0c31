"""One workload's sweep on a node that shares no files with the driver. Ray is not imported here."""

import os
import queue
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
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
from kernreg.jobs.sink import RelaySink
from kernreg.measure.session import Session
from kernreg.model.measurement import Build, Case
from kernreg.model.overrides import Overrides
from kernreg.model.revision import Revision
from kernreg.model.shaping import Shaping
from kernreg.system.files import contents, digest
from kernreg.system.terminal import Tracker

# Tasks get these variables from the driver. Ray would set the first by their share of the CPUs.
_FORWARDED = ("OMP_NUM_THREADS", "KERNREG_TIMER")

# A task sends the driver lines of progress, calls to make on its sink, and a final error.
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
    """The driver's cache, if the nodes are on its machine."""
    suspects: Suspects
    """If there are any, the tasks confirm them in place of a sweep."""

    @classmethod
    def of(
        cls,
        library: Library,
        revisions: Sequence[Revision],
        suspects: Suspects,
        machine: str | None,
        *,
        local: bool,
    ) -> "Order":
        workspace = Workspace.of(library)
        files = {name: path.read_bytes() for name, path in workspace.files_of(library).items()}
        commits = Trees(workspace.cache).ship(library, [r for r in revisions if r.is_commit])
        env = {name: os.environ.get(name) for name in _FORWARDED}
        how = (machine, env, workspace.cache if local else None)
        what = (library.name, library.build, library.overrides, library.shaping)
        return cls(_own_code(), *what, files, revisions, commits, *how, suspects)


def identify(name: str | None) -> Machine:
    """Return the node's machine without the handle of its GPU, which cannot be sent."""
    return replace(Machine.detect(name), card=None)


def work(order: Order, cases: Sequence[Case], sink: RelaySink, gpus: int) -> Iterator[Message]:
    """Run the task on a node with that many GPUs, in a thread, and yield its messages at once."""
    gpu = os.environ.get("HIP_VISIBLE_DEVICES") or os.environ.get("CUDA_VISIBLE_DEVICES", "")
    messages: queue.SimpleQueue[Message | Exception | None] = queue.SimpleQueue()
    sink.send, tracker = messages.put, Tracker(messages.put)

    def run() -> None:
        try:
            with share_of_cores(gpus, int(gpu) if gpu.isdecimal() else 0):
                session = _session(order, tracker)
                if session.catalog.hides(cases[0].workload):
                    raise KernregError(" ".join(session.catalog.errors))
                planner = Planner(session, sink, tracker.say)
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
    narrowed = {pair: [case for case in suspects[pair] if case in cases] for pair in suspects}
    return {pair: kept for pair, kept in narrowed.items() if kept}


def _session(order: Order, tracker: Tracker) -> Session:
    if order.kernreg != _own_code():
        raise KernregError("This node has another kernreg than the driver. Install the same one.")
    for name, value in order.env.items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})
    cache = order.cache or cache_folder(Path.home() / ".cache" / "kernreg")
    root = once(cache / "workspaces" / digest(order.files), partial(_unpack, order.files))
    library = Workspace(root).library(order.library).built_from(order.build)
    library = replace(library.overridden(order.overrides), shaping=order.shaping)
    machine, trees = Machine.detect(order.machine), Trees(cache, order.commits)
    return Session(library, machine, tracker, named=order.revisions, trees=trees)


def _unpack(files: Mapping[str, bytes], root: Path) -> None:
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content)


def _own_code() -> str:
    return digest([file for file in contents(PACKAGE, but=["starter"]) if file[0].endswith(".py")])
