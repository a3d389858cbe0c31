"""Test kernels, which measure the machine and no library."""

from collections.abc import Sequence

from kernreg.config.workspace import PACKAGE
from kernreg.environment.installs import Environments
from kernreg.environment.machine import Machine
from kernreg.errors import KernregError
from kernreg.measure.discovery import describe
from kernreg.measure.guard import Guard
from kernreg.measure.installed import InstalledSuite
from kernreg.measure.sampler import Sampler
from kernreg.measure.shape import Shape
from kernreg.model.measurement import Case, Conditions, Measurement, Metric, Timer
from kernreg.system.progress import Progress
from kernreg.worker.messages import Suite

_PROBES = Suite(PACKAGE / "worker" / "probes", {})
COPY = Case(f"Copy.{Metric.GPU_TIME}")
DEVICE_NOISE = Case(f"Multiply.{Metric.GPU_TIME}")
HOST_NOISE = Case(f"Multiply.{Metric.HOST_TIME}")


def run_probes(
    cases: Sequence[Case],
    machine: Machine,
    environments: Environments,
    timer: Timer,
    progress: Progress,
) -> dict[Case, Measurement]:
    installed = InstalledSuite(_PROBES, environments.bare(), environments.scratch("probes"))
    specs, problems = describe(_PROBES, machine.gpu, installed.installation)
    for problem in problems.values():
        raise KernregError(f"A worker does not start: {problem.reason}. Reinstall kernreg.")
    shapes = [
        Shape(spec, (), metrics)
        for spec in specs
        if (metrics := [case.metric for case in cases if case.workload == spec.name])
    ]
    Sampler(timer, Guard(machine.card), progress).sample([(installed, shapes)])
    return {
        case: each for shape in shapes for case, each in shape.measurements(Conditions()).items()
    }


def bandwidth(copy: Measurement) -> float:
    """The bytes read and written in a second."""
    return copy.facts["bytes"] / copy.value
