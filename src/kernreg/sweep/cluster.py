"""A sweep on Ray: one task for each workload, so that a series stays on one card."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kernreg.errors import KernregError
from kernreg.records import Case
from kernreg.results.record import Record, Series
from kernreg.sweep.ledger import StoreLedger
from kernreg.sweep.node import Message, Order, Peak, work
from kernreg.text import printable

LOCAL = "local"
# Of one workload. A fault that takes its node down would otherwise take them all.
_ATTEMPTS = 3
_POLL_SECONDS = 10


@dataclass(frozen=True)
class _Task:
    workload: str
    cases: Sequence[Case]
    attempt: int = 1


class Cluster:
    def __init__(self, ray: Any) -> None:
        self._ray = ray
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        self.has_gpus = any(node.get("GPU") for node in nodes)
        cores = min((node["CPU"] for node in nodes if node.get("CPU")), default=1)
        # With no GPUs, a task has a whole node.
        self._share = {"GPU": 1} if self.has_gpus else {"CPU": cores}

    @classmethod
    @contextmanager
    def connect(cls, address: str) -> Iterator["Cluster"]:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        if address == LOCAL:  # despite its name, this is what keeps Ray to loopback on Linux too
            os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        try:
            import ray
        except ImportError:
            raise KernregError(
                "--ray needs Ray. In kernreg's clone, run: pip install '.[ray]'"
            ) from None
        options: dict[str, Any] = {"include_dashboard": False} if address == LOCAL else {}
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise KernregError(
                f"Cannot join the Ray cluster at {address}: {_last_line(error)} Run this on one of "
                f"its nodes, or give --ray {LOCAL} for this machine's GPUs."
            ) from None
        try:
            yield cls(ray)
        finally:
            ray.shutdown()

    def sweep(
        self, order: Order, cases: Sequence[Case], ledger: StoreLedger, say: Callable[[str], None]
    ) -> list[str]:
        """Returns a sentence for each workload that could not be finished."""
        ray, shared = self._ray, self._ray.put(order)
        resources = {"num_cpus": self._share.get("CPU", 0), "num_gpus": self._share.get("GPU", 0)}
        # Ray's own retry would start from the first case again.
        remote = ray.remote(max_retries=0, max_calls=1, **resources)(work)
        running: dict[Any, _Task] = {}
        unfinished: list[str] = []

        def submit(task: _Task) -> None:
            done = [record.only(task.cases) for record in ledger.done_anywhere(order.editions)]
            running[remote.remote(shared, task.cases, done, ledger.rated)] = task

        for workload, own in _by_workload(cases).items():
            submit(_Task(workload, own))
        while running:
            ready, _ = ray.wait(list(running), timeout=_POLL_SECONDS)
            if not ready and not ray.cluster_resources().keys() >= self._share.keys():
                return [*unfinished, *(f"{t.workload}: no node is left." for t in running.values())]
            for stream in ready:
                task = running[stream]
                try:
                    message = ray.get(next(stream))
                except StopIteration:
                    del running[stream]
                except ray.exceptions.RayError as error:
                    del running[stream]
                    lost = not isinstance(error, ray.exceptions.RayTaskError)
                    if lost and task.attempt < _ATTEMPTS:
                        say(f"{task.workload} has lost its node. What is left goes to another.")
                        submit(_Task(task.workload, task.cases, task.attempt + 1))
                    else:
                        unfinished.append(f"{task.workload}: {_last_line(error)}")
                else:
                    unfinished += _deliver(message, task, ledger, say)
        return unfinished


def _deliver(
    message: Message, task: _Task, ledger: StoreLedger, say: Callable[[str], None]
) -> list[str]:
    match message:
        case str():
            say(f"{task.workload}: {message}")
        case Series():
            ledger.begin(message)
        case Record():
            ledger.add(message)
        case Peak():
            ledger.rate(message.machine, message.bytes_per_second)
        case KernregError():
            return [f"{task.workload}: {message}"]
    return []


def _by_workload(cases: Sequence[Case]) -> dict[str, list[Case]]:
    grouped = defaultdict(list)
    for case in cases:
        grouped[case.workload].append(case)
    return grouped


def _last_line(error: Exception) -> str:
    return printable((str(error).strip().splitlines() or [type(error).__name__])[-1])
