"""Sampling a whole program: each sample of its times and its kernels is one traced run."""

import signal
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from kernreg.environment.host import cuda_home
from kernreg.environment.installation import Installation
from kernreg.errors import Fault
from kernreg.measure.guard import Guard
from kernreg.measure.shape import Shape
from kernreg.model.measurement import Disturbance, Metric, Outcome
from kernreg.model.programs import Program, ProgramFacts
from kernreg.model.scripts import WALL_TIME
from kernreg.system import cleanup
from kernreg.tracing import running
from kernreg.tracing.injection import tracing
from kernreg.tracing.records import Untraced
from kernreg.tracing.summary import Summary, summarise
from kernreg.verdict.attribution import total
from kernreg.verdict.work import counts_vary, rescaled
from kernreg.worker.messages import Problem, Sample

_NO_KERNEL = Problem(Outcome.SKIPPED, "it launched nothing on an NVIDIA GPU")
_OUTPUT_LINES = 20


class ProgramRun(NamedTuple):
    summary: Summary
    untraced: Problem | None
    """The reason why the run has no device time."""
    disturbances: frozenset[Disturbance]


@dataclass(frozen=True)
class Runner:
    """Runs one program on one side."""

    program: Program
    installation: Installation
    env: Mapping[str, str]
    guard: Guard
    tracer: Path | None
    """The tracer's library, or None on a machine with no GPU."""
    cwd: Path | None = None
    obstacle: str = ""
    """The reason why the program runs without the tracer, although there is a GPU."""

    def warmed_up(self) -> "Runner | Problem":
        """Make the run that fills the caches. If only tracing makes it fail, go on untraced."""
        if not isinstance(failure := self.run(), Problem):
            return self
        plain = replace(self, tracer=None, obstacle=f"it fails only when traced: {failure.reason}")
        if failure.timed_out or not self.tracer or isinstance(plain.run(), Problem):
            return failure
        return plain

    def run(self) -> ProgramRun | Problem:
        with cleanup.scratch() as scratch:
            env, trace = self.env, scratch / "trace"
            trace.mkdir()
            if self.tracer:
                places = filter(None, [*self.installation.sys_path, cuda_home()])
                env = tracing(env, self.tracer, trace, map(Path, places))
            with self.guard.watching(lambda: ()) as seen:
                ending = running.run(self.program, env, scratch / "output", self.cwd)
            if ending.was_suspended:
                return self.run()
            if ending.status != 0:
                return self._failure(ending)
            try:
                summary, obstacle = summarise(trace, ending.seconds), self.obstacle
            except Untraced as error:
                summary, obstacle = Summary.of_whole_run(ending.seconds), str(error)
        untraced = None if summary.kernels else _NO_KERNEL
        if obstacle:
            reason = f"its kernels could not be traced, since {obstacle}"
            untraced = Problem(Outcome.FAILED, reason, provisional=True, fault=Fault.MACHINE)
        return ProgramRun(summary, untraced, frozenset(seen))

    def _failure(self, ending: running.Ending) -> Problem:
        """The reason starts with the last line, whose first word tells one failure from another."""
        lines, fault = ending.output.strip().splitlines()[-_OUTPUT_LINES:], Fault.LIBRARY
        if ending.status is None:
            reason = f"timed out after {self.program.timeout:g} s"
        else:
            how = f"exited with status {ending.status}"
            how = f"died ({signal.strsignal(-ending.status)})" if ending.status < 0 else how
            reason = f"{lines[-1]} (the program {how})" if lines else f"the program {how}"
            fault = Fault.MACHINE if -ending.status in cleanup.FROM_OUTSIDE else fault
        failure = Problem(Outcome.FAILED, reason, fault=fault, timed_out=ending.status is None)
        return replace(failure, output="\n".join(lines))


def add_runs(shape: Shape, runs: Sequence[ProgramRun]) -> None:
    """Give the shape a sample for each run, scaled to the same amount of work."""
    if untraced := next((run.untraced for run in runs if run.untraced), None):
        shape.give_up(untraced, [Metric.GPU_TIME])
    summaries = [run.summary for run in runs]
    if untraced:
        summaries = [Summary.of_whole_run(summary.facts.run_seconds) for summary in summaries]
    counted = statistics.mode(summary.facts.counted for summary in summaries)
    usual = [summary for summary in summaries if summary.facts.counted is counted]
    varies = counts_vary([summary.kernels for summary in usual])
    medians = map(statistics.median_low, zip(*(summary.facts for summary in usual), strict=True))
    facts = dict(zip(ProgramFacts._fields, map(float, medians), strict=True))
    facts["launches_vary"] = float(varies)
    facts["iterations_vary"] = float(len({summary.facts.iterations for summary in usual}) > 1)

    for run, (wall, kernels, run_facts, _) in zip(runs, summaries, strict=True):
        if varies or run_facts.counted is not counted:
            kernels, work, _ = rescaled(kernels, like=usual[0].kernels)
            wall /= work
        kernels = tuple(replace(kernel, launches=round(kernel.launches, 6)) for kernel in kernels)
        values = {WALL_TIME: wall, Metric.GPU_TIME: total(kernels)}
        wanted = {metric: values[metric] for metric in shape.open_metrics if metric in values}
        shape.add(Sample(wanted, kernels, facts=facts), run.disturbances)
