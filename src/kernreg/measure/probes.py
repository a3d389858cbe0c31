"""Measuring the machine itself: which timer works, and how fast some test kernels run."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing

from kernreg.config.workspace import PACKAGE
from kernreg.environment.installation import Installation
from kernreg.environment.installs import Environments
from kernreg.environment.machine import Machine
from kernreg.errors import KernregError
from kernreg.measure import process
from kernreg.measure.discovery import describe
from kernreg.measure.guard import Guard
from kernreg.measure.installed import InstalledSuite
from kernreg.measure.sampler import Sampler, Side
from kernreg.measure.shape import Shape
from kernreg.measure.workloads import sample_workloads
from kernreg.model.measurement import (
    FLUSH_MIB,
    Case,
    Conditions,
    Gpu,
    Measurement,
    Metric,
    Timer,
    external_disturbances,
)
from kernreg.model.peaks import Peak, Peaks
from kernreg.worker.messages import Probe, Suite

_TIMEOUT = 300
_PROBES = Suite(PACKAGE / "worker" / "probes", {})
COPY = Case(f"Copy.{Metric.GPU_TIME}")
DEVICE_NOISE = Case(f"Multiply.{Metric.GPU_TIME}")
HOST_NOISE = Case(f"Multiply.{Metric.HOST_TIME}")
CACHED, SPIN = Case(f"Cached.{Metric.GPU_TIME}"), Case(f"Spin.{Metric.GPU_TIME}")
# The case that measures each peak, and the name of the fact that counts its work.
_PEAKS = {
    Peak.BYTES: (COPY, "bytes"),
    Peak.BFLOAT16: (Case(f"Matmul.{Metric.GPU_TIME}"), "flops"),
    Peak.FLOAT8: (Case(f"Float8Matmul.{Metric.GPU_TIME}"), "flops"),
}


class NoTimer(KernregError):
    """The host's torch cannot time this GPU."""


def run_probes(
    cases: Sequence[Case],
    machine: Machine,
    environments: Environments,
    timer: Timer,
    env: Mapping[str, str] | None = None,
) -> dict[Case, Measurement]:
    scratch = environments.scratch("probes")
    installed = InstalledSuite(_PROBES, environments.bare(), scratch, env or {})
    specs, problems = describe(_PROBES, machine.gpu, installed.installation)
    for problem in problems.values():
        raise KernregError(f"A worker does not start: {problem.reason}. Reinstall kernreg.")
    shapes = [
        Shape(spec, (), metrics)
        for spec in specs
        if (metrics := [case.metric for case in cases if case.workload == spec.name])
    ]
    sampler = Sampler(timer, Guard(machine.card), environments.progress)
    sample_workloads(sampler, [Side(installed, shapes)])
    return {case: r for shape in shapes for case, r in shape.measurements(Conditions()).items()}


def measure_peaks(machine: Machine, environments: Environments, timer: Timer) -> Peaks:
    """A peak is left out if it was disturbed or did not run, as FP8 before capability 8.9."""
    results = run_probes([case for case, _ in _PEAKS.values()], machine, environments, timer)
    return {
        kind: result.facts[work] / result.value
        for kind, (case, work) in _PEAKS.items()
        if (result := results[case]).samples and not external_disturbances(result.disturbances)
    }


def choose_timer(gpu: Gpu | None, stack: Callable[[], Installation]) -> tuple[Timer, str]:
    """Return the timer, and the reason why tracing does not work, if it does not.

    Each timer is tried on the torch of `stack` in a process of its own, since it may crash or hang.
    """
    asked = os.environ.get("KERNREG_TIMER", "").lower()
    if asked not in ("", Timer.TRACE, Timer.EVENTS):
        raise KernregError(f"KERNREG_TIMER is {asked!r}. Set it to trace or events, or unset it.")
    if not re.fullmatch(r"\d{0,5}", flush := os.environ.get(FLUSH_MIB, "")):
        raise KernregError(f"{FLUSH_MIB} is {flush!r}. Set it to a number of MiB, or unset it.")
    if not gpu:
        return Timer.CPU, ""

    reason = ""
    for timer in [Timer(asked)] if asked else [Timer.TRACE, Timer.EVENTS]:
        with closing(process.launch(stack(), {})) as worker:
            if not (problem := worker.ask(Probe(timer), _TIMEOUT)):
                return timer, reason
        reason = problem.reason
    host = stack().host
    raise NoTimer(
        f"{host and host.executable} cannot time the {gpu.name} by {timer}: {reason}. "
        "Set KERNREG_PYTHON to a Python whose torch can, or hide the GPU with "
        "CUDA_VISIBLE_DEVICES=''."
    )
