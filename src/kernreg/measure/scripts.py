"""Sampling a script. One run of it, in a process of its own, gives one sample of all its cases."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kernreg import limits
from kernreg.errors import Fault
from kernreg.measure.guard import Guard
from kernreg.measure.installed import InstalledSuite
from kernreg.measure.printed import printed_cases
from kernreg.measure.programs import ProgramRun, Runner, add_runs
from kernreg.measure.sampler import Sampler, Side, alternating
from kernreg.measure.shape import Shape, give_up_all, still_open
from kernreg.measure.surroundings import Surroundings
from kernreg.model.measurement import (
    EXIT_STATUS,
    Disturbance,
    Launch,
    Metric,
    Outcome,
    Params,
    Timer,
)
from kernreg.model.programs import Program
from kernreg.model.specs import WHOLE_SCRIPT, WorkloadSpec
from kernreg.system import cleanup
from kernreg.text import some
from kernreg.tracing.injection import build_tracer
from kernreg.worker.existing import script_files
from kernreg.worker.messages import Problem, RunScript, Sample, Start

_GONE = Problem(Outcome.SKIPPED, "the script has no such case with this version")


class ScriptRun(NamedTuple):
    cases: script_files.CaseResults
    problem: Problem | None
    """This is None if the script ran to its end and had a case."""
    disturbances: frozenset[Disturbance] = frozenset()

    def add_to(self, shape: Shape, metrics: Sequence[str], *, checked: bool) -> None:
        if isinstance(result := self.cases.get(shape.params) or self.problem or _GONE, Problem):
            shape.give_up(result, metrics)
        else:
            shape.add(result, self.disturbances, checked)


def run_script(
    installed: InstalledSuite,
    spec: WorkloadSpec,
    sampler: Sampler,
    metrics: Mapping[Params, tuple[str, ...]],
    launches: Mapping[Params, tuple[Launch, ...]] | None = None,
) -> ScriptRun:
    """Run the script once. RunScript describes `metrics` and `launches`."""
    script, file = installed.scripts[name := spec.name]
    if not file:
        reason = f"{script.path} is neither in the library's folder nor among this version's files"
        if installed.is_newest():
            return ScriptRun({}, _mistake(name, f"{reason}. Fix its `path`, or remove its table"))
        return ScriptRun({}, Problem(Outcome.SKIPPED, reason))
    with cleanup.scratch() as folder, installed.worker() as worker:
        suite = replace(installed.suite, workdir=folder, baseline=installed.baseline_of(name))
        versions = worker.ask(Start(suite, False, installed.packages), limits.IMPORT)
        if isinstance(versions, Problem):
            return ScriptRun({}, versions)
        installed.versions.update(versions)
        request = RunScript(suite, script, file, sampler.timer, metrics, launches)
        guard = Guard(None) if sampler.timer is Timer.CPU else sampler.guard
        with guard.watching(lambda: [worker.pid]) as disturbances:
            problem = worker.ask(request, spec.timeout)
        if problem and problem.wrong_code:
            return ScriptRun({}, problem)
        cases, printed = script_files.read_cases(folder), folder / script_files.PRINTED
        try:
            if script.columns and printed.exists():
                cases = dict(printed_cases(printed, script))
            if len(cases) > limits.SHAPES:
                raise ValueError(f"it has more than {limits.SHAPES:,} cases")
        except ValueError as error:
            cases, problem = {}, _mistake(name, str(error))
        if not (cases or problem):
            problem = _why_no_case(name, script_files.last_line(folder), bool(script.columns))
            cases = {} if problem else {WHOLE_SCRIPT: Sample({})}
    return ScriptRun(cases, problem, frozenset(disturbances))


def sample_script(sampler: Sampler, sides: Sequence[Side]) -> None:
    scripts = [_ScriptSide(sampler, *side) for side in sides]
    name, count = scripts[0].spec.name, sampler.processes(sides[0].shapes[0])
    with cleanup.scratch() as scratch:
        for turn, script in alternating(scripts, count):
            sampler.progress(f"running {name}, {turn + 1} of {count}", turn / count)
            script.take_turn(scratch)
    for script in scripts:
        for shape in script.shapes:
            if shape.params == WHOLE_SCRIPT and script.program_runs:
                add_runs(shape, script.program_runs)
            sampler.finish(shape, shape.metrics)


class _ScriptSide:
    """One script on one version. If it turns out to call no timer, it is traced as a program."""

    def __init__(
        self, sampler: Sampler, installed: InstalledSuite, shapes: Sequence[Shape]
    ) -> None:
        self._sampler, self._installed = sampler, installed
        self.shapes, self.spec = shapes, shapes[0].spec
        self.program_runs: list[ProgramRun] = []
        self._runner: Runner | None = None
        self._first_cases: set[Params] | None = None

    def take_turn(self, scratch: Path) -> None:
        if not self._runner and still_open(self.shapes):
            self._time_calls(scratch)
        if self._runner and still_open(self.shapes):
            with cleanup.scratch() as folder:
                answer = replace(self._runner, cwd=folder).run()
            if isinstance(answer, Problem):
                give_up_all(self.shapes, answer)
            else:
                self.program_runs.append(answer)
                self._add_exit_status(None)

    def _time_calls(self, scratch: Path) -> None:
        """Tracing slows a process's launches for good, so device time takes a second run."""
        run_once = partial(run_script, self._installed, self.spec, self._sampler)
        wanted = (shape for shape in self.shapes if _case_metrics(shape))
        run = run_once({shape.params: _case_metrics(shape, Metric.GPU_TIME) for shape in wanted})
        self._require_same_cases(run)
        if WHOLE_SCRIPT in run.cases:
            self._become_program(Path(tempfile.mkdtemp(dir=scratch)))
            return
        self._add_exit_status(run.problem)
        for shape in self.shapes:
            if metrics := _case_metrics(shape):
                run.add_to(shape, metrics, checked=True)

        if traced := still_open(self.shapes, Metric.GPU_TIME):
            launches = {
                p: case.launches for p, case in run.cases.items() if isinstance(case, Sample)
            }
            run = run_once({shape.params: (Metric.GPU_TIME,) for shape in traced}, launches)
            for shape in traced:
                run.add_to(shape, [Metric.GPU_TIME], checked=False)

    def _become_program(self, folder: Path) -> None:
        script, file = self._installed.scripts[self.spec.name]
        installation, on_gpu = self._installed.installation, self._sampler.timer is not Timer.CPU
        command = (str(installation.python), str(file), *script.args)
        program = Program(command, timeout=self.spec.timeout)
        env = Surroundings.of(self._installed).variables(folder)
        guard = self._sampler.guard if on_gpu else Guard(None)
        tracer = build_tracer(folder) if on_gpu else None
        with cleanup.scratch() as cwd:
            answer = Runner(program, installation, env, guard, tracer, cwd).warmed_up()
        for shape in self.shapes:
            if shape.params != WHOLE_SCRIPT:
                shape.give_up(_GONE, _case_metrics(shape))
        if isinstance(answer, Problem):
            give_up_all(self.shapes, answer)
        else:
            self._runner = answer

    def _add_exit_status(self, problem: Problem | None) -> None:
        for shape in still_open(self.shapes, EXIT_STATUS):
            if problem:
                shape.give_up(problem, [EXIT_STATUS])
            else:
                shape.add(Sample({EXIT_STATUS: 0}), set())

    def _require_same_cases(self, run: ScriptRun) -> None:
        """Every run that comes to its end must have the cases of the first such run."""
        if run.problem:
            return
        if self._first_cases is None:
            self._first_cases = set(run.cases)
        if odd := sorted(self._first_cases.symmetric_difference(run.cases)):
            names = some(", ".join(shape) for shape in odd)
            problem = _mistake(self.spec.name, f"only some of its runs have the cases {names}")
            shapes = (s for s in self.shapes if s.params in odd or EXIT_STATUS in s.metrics)
            give_up_all(shapes, problem)


def _case_metrics(shape: Shape, *excluded: str) -> tuple[str, ...]:
    """Return the shape's open metrics, without the exit status, which is the whole script's."""
    return tuple(metric for metric in shape.open_metrics if metric not in (EXIT_STATUS, *excluded))


def _why_no_case(name: str, last_line: str, prints_rows: bool) -> Problem | None:
    """Return None if nothing is amiss, and the script is to be traced as a whole."""
    if script_files.asks_for_other_hardware(last_line):
        return Problem(Outcome.SKIPPED, last_line)
    if prints_rows:
        reason = "it printed no row with its `keys` and any of its `lower` or `higher` columns"
    elif script_files.reports_failure(last_line):
        reason = "it called no known timer, and its output ends with an error"
    else:
        return None
    return _mistake(name, f"{reason}. Its last line: {last_line}" if last_line else reason)


def _mistake(name: str, reason: str) -> Problem:
    reason = f"the script {name} cannot be tracked as it is declared: {reason}"
    return Problem(Outcome.FAILED, reason, provisional=True, fault=Fault.WORKLOAD)
