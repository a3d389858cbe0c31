"""A suite of workloads, installed for one release or commit."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kernreg.environment.installation import Installation
from kernreg.measure import process
from kernreg.measure.conditions import worker_env
from kernreg.measure.pool import WorkerSlot
from kernreg.measure.shape import Shape
from kernreg.model.scripts import Script
from kernreg.model.specs import WorkloadSpec
from kernreg.system.files import digest
from kernreg.worker.messages import BaselineOutputs, Load, Start, Suite


@dataclass(frozen=True)
class InstalledSuite:
    """With all that a worker needs to run it."""

    suite: Suite
    installation: Installation
    jit: Path
    env: Mapping[str, str] = field(default_factory=dict)
    packages: tuple[str, ...] = ()
    """Those whose versions are recorded."""
    scripts: Mapping[str, tuple[Script, Path | None]] = field(default_factory=dict)
    """By name, each with its file, if this version has that."""
    is_newest: Callable[[], bool] = bool

    def shapes_of(self, spec: WorkloadSpec) -> Any:
        """As this version lists them, or a Problem."""
        with self.worker() as worker:
            return worker.ask(Load(self.suite, spec.name), spec.timeout)

    def worker(self) -> "closing[process.Worker]":
        return closing(process.launch(self.installation, worker_env(self.env, self.jit)))

    def against(self, baseline: BaselineOutputs) -> "InstalledSuite":
        return replace(self, suite=replace(self.suite, baseline=baseline))

    def outputs_of(self, workload: str) -> BaselineOutputs:
        """Another script may well compute something else, so each has outputs of its own."""
        outputs, (script, file) = self.suite.baseline, self.scripts.get(workload, (None, None))
        assert outputs
        if not (script and file):
            return outputs
        return replace(outputs, folder=outputs.folder / digest(file.read_bytes(), script.args))

    def working_in(self, folder: Path) -> "InstalledSuite":
        """For a plain asv benchmark or a script."""
        folder.mkdir(exist_ok=True)
        return replace(self, suite=replace(self.suite, workdir=folder))

    def slot(self, shapes: Sequence[Shape], jit: Path | None = None) -> WorkerSlot:
        """With a `jit` cache of its own it is for a first call, which nothing may watch."""
        workloads = tuple(dict.fromkeys(shape.spec.name for shape in shapes))
        start = Start(self.suite, any(shape.spec.on_gpu for shape in shapes), self.packages)
        records, jit = start.on_gpu and not jit, jit or self.jit
        env = worker_env(self.env, jit)
        return WorkerSlot(self.installation, env, workloads, start, jit, records)
