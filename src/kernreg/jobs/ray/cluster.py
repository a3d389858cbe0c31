"""Joining a Ray cluster, or starting one on this machine."""

import itertools
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from kernreg.environment.machine import Machine
from kernreg.errors import KernregError
from kernreg.jobs.planner import Suspects
from kernreg.jobs.ray.node import Order, identify
from kernreg.jobs.ray.tasks import Tasks, as_task, last_line, live_nodes
from kernreg.jobs.sink import StoreSink
from kernreg.measure.session import Session
from kernreg.model.measurement import Case
from kernreg.model.revision import Revision
from kernreg.system.terminal import Say, Tracker

LOCAL = "local"
_LOCAL_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this keeps Ray to loopback.
    "RAY_worker_niceness": "0",  # At Ray's low priority, any process would interrupt a timing.
    "RAY_memory_monitor_refresh_ms": "0",  # The monitor would end a whole task for one case.
}
_MODEL = "accelerator_type:"


class Cluster:
    def __init__(self, ray: Any, say: Say, *, local: bool = False) -> None:
        self._ray, self._say, self._local = ray, say, local
        self._name: str | None = None
        nodes = live_nodes(ray).values()
        with_gpus = [node for node in nodes if node.get("GPU")]
        keys = (key for node in with_gpus for key in node if key.startswith(_MODEL))
        models = {key.removeprefix(_MODEL) for key in keys}
        if len(models) > 1:
            raise KernregError(
                f"The cluster has several models of GPU: {', '.join(sorted(models))}. A workload "
                "would land on any of them. Start a cluster for each."
            )
        cores = min((node["CPU"] for node in nodes if node.get("CPU")), default=1)
        # With no GPUs, a task has a whole node.
        self._share = {"GPU": 1.0} if with_gpus else {"CPU": cores}

    @classmethod
    @contextmanager
    def connect(cls, address: str, tracker: Tracker) -> Iterator["Cluster"]:
        if not address.strip():
            raise KernregError(f"--ray is empty. Give a cluster's address, auto or {LOCAL}.")
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        if address == LOCAL:
            os.environ |= _LOCAL_SETTINGS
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
                f"Cannot join the Ray cluster at {address}: {last_line(error)} Run this on one of "
                f"its nodes, or give --ray {LOCAL} for this machine's GPUs."
            ) from None
        try:
            yield cls(ray, tracker.say, local=address == LOCAL)
        finally:
            ray.shutdown()

    def machine(self, name: str | None) -> Machine:
        """Return the machine as a task finds it. If a name is given, every node takes it."""
        self._say("waiting for a node")
        self._name = name
        try:
            task = as_task(self._ray, self._share, identify, retries=2)
            machine: Machine = self._ray.get(task.remote(name))
        except self._ray.exceptions.RayError as error:
            raise KernregError(
                f"A node cannot measure: {last_line(error)} Each needs this kernreg, and must "
                "pass `kernreg doctor`."
            ) from None
        return machine

    def confirm(self, session: Session, sink: StoreSink, suspects: Suspects) -> list[str]:
        revisions = list(dict.fromkeys(itertools.chain(*suspects)))
        cases = sorted({*itertools.chain(*suspects.values())}, key=lambda case: case.workload)
        return self.run(session, sink, revisions, cases, suspects)

    def run(
        self,
        session: Session,
        sink: StoreSink,
        revisions: Sequence[Revision],
        cases: Sequence[Case],
        suspects: Suspects,
    ) -> list[str]:
        """Confirm the suspects, or else sweep. Return a sentence on each unfinished workload."""
        order = Order.of(session.library, revisions, suspects, self._name, local=self._local)
        # A task locks its own GPU. With no GPU the lock is on the workspace, which only we have.
        with session.turn() if self._local and not session.machine.gpu else nullcontext():
            return Tasks(self._ray, self._share, order, sink, self._say).run(cases)
