"""One Ray task for each workload, so that a series stays on one card."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

from kernreg.errors import KernregError
from kernreg.jobs.ray.node import Message, Order, work
from kernreg.jobs.sink import RelaySink, StoreSink
from kernreg.model.measurement import Case
from kernreg.system.terminal import Say
from kernreg.text import printable

# A workload gets this many attempts. One that takes its node down would otherwise take them all.
_ATTEMPTS = 3
_POLL_SECONDS = 2
_SHORT_OF_MEMORY = (
    "Ray ended it, because its node was short of memory. Start Ray with "
    "RAY_memory_monitor_refresh_ms=0, and only the case at fault is lost."
)


@dataclass
class _Task:
    workload: str
    cases: Sequence[Case]
    attempt: int = 1
    node: str | None = None
    """The node is known once the task has started."""


@dataclass(frozen=True)
class _Started:
    node: str


class Tasks:
    def __init__(
        self, ray: Any, share: dict[str, float], order: Order, sink: StoreSink, say: Say
    ) -> None:
        self._ray, self._share, self._sink, self._say = ray, share, sink, say
        self._revisions, self._order = order.revisions, ray.put(order)
        # Ray's own retry would start from the first case again.
        self._remote = as_task(ray, share, _on_node, retries=0)
        self._running: dict[Any, _Task] = {}
        self._unfinished: list[str] = []

    def run(self, cases: Sequence[Case]) -> list[str]:
        """Return a sentence for each workload that could not be finished."""
        groups = itertools.groupby(cases, lambda case: case.workload)
        self._submit(*(_Task(workload, list(group)) for workload, group in groups))
        while self._running:
            ready, _ = self._ray.wait(list(self._running), timeout=_POLL_SECONDS)
            if ready:
                self._read(*ready)
            else:
                self._check_nodes()
        return self._unfinished

    def _submit(self, *tasks: _Task) -> None:
        stored = self._sink.done_anywhere(self._revisions)
        for task in tasks:
            sink = RelaySink(self._sink, [record.only(task.cases) for record in stored])
            self._running[self._remote.remote(self._order, task.cases, sink)] = task

    def _read(self, stream: Any) -> None:
        try:
            message = self._ray.get(next(stream))
        except StopIteration:
            del self._running[stream]
        except self._ray.exceptions.RayTaskError as error:
            self._give_up(stream, last_line(error))
        except self._ray.exceptions.OutOfMemoryError:
            self._give_up(stream, _SHORT_OF_MEMORY)
        except self._ray.exceptions.RayError:
            self._retry(stream)
        else:
            self._deliver(message, self._running[stream])

    def _deliver(self, message: Message | _Started, task: _Task) -> None:
        match message:
            case _Started():
                task.node = message.node
            case str():
                self._say(f"{task.workload}: {message}")
            case methodcaller():
                message(self._sink)
            case KernregError():
                self._unfinished.append(f"{task.workload}: {message}")

    def _check_nodes(self) -> None:
        """Ray marks a node that has gone silent as dead, but goes on waiting for its tasks."""
        alive = live_nodes(self._ray)
        usable = any(node.keys() >= self._share.keys() for node in alive.values())
        for stream, task in list(self._running.items()):
            if not usable:
                self._give_up(stream, "No node is left to run it.")
            elif task.node and task.node not in alive:
                self._retry(stream)

    def _retry(self, stream: Any) -> None:
        task = self._running[stream]
        if task.attempt == _ATTEMPTS:
            self._give_up(stream, f"It has lost its node {_ATTEMPTS} times.")
            return
        del self._running[stream]
        self._say(f"{task.workload} has lost its node. What is left of it starts anew.")
        self._submit(_Task(task.workload, task.cases, task.attempt + 1))

    def _give_up(self, stream: Any, why: str) -> None:
        self._unfinished.append(f"{self._running.pop(stream).workload}: {why}")


def _on_node(order: Order, cases: Sequence[Case], sink: RelaySink) -> Iterator[Message | _Started]:
    import ray

    yield _Started(node := ray.get_runtime_context().get_node_id())
    yield from work(order, cases, sink, gpus=int(live_nodes(ray)[node].get("GPU", 1)))


def as_task(ray: Any, share: dict[str, float], function: Any, retries: int) -> Any:
    """Make the function a task that runs in a process of its own, with this share of a node."""
    resources = {"num_cpus": share.get("CPU", 0), "num_gpus": share.get("GPU", 0)}
    return ray.remote(max_retries=retries, max_calls=1, **resources)(function)


def live_nodes(ray: Any) -> dict[str, dict[str, float]]:
    """Return the resources of each living node, by its ID."""
    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}


def last_line(error: Exception) -> str:
    return printable((str(error).strip().splitlines() or [type(error).__name__])[-1])
