"""A suite of workloads, installed for one release or commit."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernreg.environment.installation import Installation
from kernreg.measure import process
from kernreg.measure.conditions import worker_env
from kernreg.measure.pool import WorkerSlot
from kernreg.measure.shape import Shape
from kernreg.model.specs import WorkloadSpec
from kernreg.worker.messages import Load, Start, Suite


@dataclass(frozen=True)
class InstalledSuite:
    """With all that a worker needs to run it."""

    suite: Suite
    installation: Installation
    jit: Path
    env: Mapping[str, str] = field(default_factory=dict)
    packages: tuple[str, ...] = ()
    """Those whose versions are recorded."""

    def shapes_of(self, spec: WorkloadSpec) -> Any:
        """As this version lists them, or a Problem."""
        with closing(process.launch(self.installation, worker_env(self.env, self.jit))) as worker:
            return worker.ask(Load(self.suite, spec.name), spec.timeout)

    def slot(self, shapes: Sequence[Shape], jit: Path | None = None) -> WorkerSlot:
        """With a `jit` cache of its own it is for a first call, which nothing may watch."""
        workloads = tuple(dict.fromkeys(shape.spec.name for shape in shapes))
        start = Start(self.suite, any(shape.spec.on_gpu for shape in shapes), self.packages)
        env = worker_env(self.env, jit or self.jit)
        return WorkerSlot(self.installation, env, workloads, start, start.on_gpu and not jit)
