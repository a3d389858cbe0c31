"""Sampling a script: each sample of all its cases is one run of it, in a process of its own."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from kernreg import limits
from kernreg.errors import Fault
from kernreg.measure.guard import Guard
from kernreg.measure.installed import InstalledSuite
from kernreg.measure.printed import printed_cases
from kernreg.measure.programs import ProgramRun, Runner, add_runs
from kernreg.measure.rounds import alternating
from kernreg.measure.sampler import Sampler, Side, Versions
from kernreg.measure.shape import Shape, still_open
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
from kernreg.worker.adopted.script_files import (
    PRINTED,
    Cases,
    is_complaint,
    is_refusal,
    last_words,
    read_cases,
)
from kernreg.worker.messages import Problem, RunScript, Sample, Start

_GONE = Problem(Outcome.SKIPPED, "the script has no such case with this version")


@dataclass(frozen=True)
class ScriptRun:
    cases: Cases
    ending: Problem | None
    """Unless it ran to its end, and had a case."""
    versions: Versions = field(default_factory=dict)
    disturbances: frozenset[Disturbance] = frozenset()

    def result(self, shape: Params) -> Sample | Problem:
        return self.cases.get(shape) or self.ending or _GONE


def run_script(
    installed: InstalledSuite,
    spec: WorkloadSpec,
    sampler: Sampler,
    metrics: Mapping[Params, tuple[str, ...]],
    launches: Mapping[Params, tuple[Launch, ...]] | None = None,
) -> ScriptRun:
    """The arguments are those of RunScript."""
    script, file = installed.scripts[name := spec.name]
    if not file:
        said = f"{script.path} is neither in the library's folder nor among this version's files"
        if installed.is_newest():
            return ScriptRun({}, _mistake(name, f"{said}. Mend its `path`, or remove its table"))
        return ScriptRun({}, Problem(Outcome.SKIPPED, said))
    with cleanup.scratch() as folder, installed.worker() as worker:
        suite = installed.working_in(folder).suite
        suite = replace(suite, baseline=suite.baseline and installed.outputs_of(name))
        versions = worker.ask(Start(suite, False, installed.packages), limits.IMPORT)
        if isinstance(versions, Problem):
            return ScriptRun({}, versions)
        request = RunScript(suite, script, file, sampler.timer, metrics, launches)
        guard = Guard(None) if sampler.timer is Timer.CPU else sampler.guard
        with guard.watching(lambda: [worker.pid]) as disturbances:
            ending = worker.ask(request, spec.timeout)
        if ending and ending.wrong_code:
            return ScriptRun({}, ending, versions)
        cases, printed = read_cases(folder), folder / PRINTED
        try:
            if script.columns and printed.exists():
                cases = dict(printed_cases(printed, script))
            if len(cases) > limits.SHAPES:
                raise ValueError(f"it has more than {limits.SHAPES:,} cases")
        except ValueError as error:
            cases, ending = {}, _mistake(name, str(error))
        if not (cases or ending):
            ending = _of_no_case(name, last_words(folder), bool(script.columns))
            cases = {} if ending else {WHOLE_SCRIPT: Sample({})}
    return ScriptRun(cases, ending, versions, frozenset(disturbances))


def sample_script(sampler: Sampler, sides: Sequence[Side]) -> list[Versions]:
    spec, runs = sides[0][1][0].spec, [_Runs(sampler, *side) for side in sides]
    count = 1 if sampler.quick else spec.processes
    with cleanup.scratch() as scratch:
        for turn, each in alternating(runs, count):
            sampler.progress(f"running {spec.name}, {turn + 1} of {count}", turn / count)
            each.take(scratch)
    for each in runs:
        each.add_whole_runs()
        for shape in each.shapes:
            shape.finish(shape.metrics)
            if sampler.on_finish:
                sampler.on_finish(shape, each.versions)
    return [each.versions for each in runs]


class _Runs:
    """Of one script on one version."""

    def __init__(
        self, sampler: Sampler, installed: InstalledSuite, shapes: Sequence[Shape]
    ) -> None:
        self._sampler, self._installed, self.shapes = sampler, installed, shapes
        self._name = shapes[0].spec.name
        self._names: set[Params] | None = None
        """Of the cases of the first run that came to its end."""
        self._runner: Runner | None = None
        """It runs a script that has turned out to call no timer."""
        self._whole_runs: list[ProgramRun] = []
        self.versions: Versions = {}

    def take(self, scratch: Path) -> None:
        if not still_open(self.shapes):
            return
        if not self._runner:
            self._take_calls(scratch)
        if self._runner and still_open(self.shapes):
            with cleanup.scratch() as folder:
                answer = replace(self._runner, cwd=folder).run()
            if isinstance(answer, Problem):
                for shape in self.shapes:
                    shape.give_up(shape.metrics, answer)
            else:
                self._whole_runs.append(answer)
                self._add_ending(None)

    def add_whole_runs(self) -> None:
        for shape in self.shapes:
            if shape.params == WHOLE_SCRIPT and self._whole_runs:
                add_runs(shape, self._whole_runs)

    def _add_ending(self, ending: Problem | None) -> None:
        for shape in (shape for shape in self.shapes if EXIT_STATUS in shape.open_metrics):
            if ending:
                shape.give_up([EXIT_STATUS], ending)
            else:
                shape.add(Sample({EXIT_STATUS: 0}), set())

    def _trace_whole(self, scratch: Path) -> None:
        """From now on, the script runs as a program of its own. It has no other case."""
        script, file = self._installed.scripts[self._name]
        installation, folder = self._installed.installation, Path(tempfile.mkdtemp(dir=scratch))
        command = (str(installation.python), str(file), *script.args)
        program = Program(command, timeout=self.shapes[0].spec.timeout)
        env = Surroundings.of(self._installed).variables(folder)
        on_gpu = self._sampler.timer is not Timer.CPU
        guard, tracer = (
            (self._sampler.guard, build_tracer(folder)) if on_gpu else (Guard(None), None)
        )
        with cleanup.scratch() as cwd:
            answer = Runner(program, installation, env, guard, tracer, cwd).warmed_up()
        for shape in self.shapes:
            shape.give_up(_without(shape) if shape.params != WHOLE_SCRIPT else (), _GONE)
            if isinstance(answer, Problem):
                shape.give_up(shape.metrics, answer)
        self._runner = answer if isinstance(answer, Runner) else None

    def _take_calls(self, scratch: Path) -> None:
        """Tracing slows a process's launches for good, so device time takes a second run."""
        run = self._run({shape: _without(shape, Metric.GPU_TIME) for shape in self.shapes})
        self.versions = run.versions or self.versions
        self._require_steady(run)
        if WHOLE_SCRIPT in run.cases:
            self._trace_whole(scratch)
            return
        self._add_ending(run.ending)
        for shape in self.shapes:
            if metrics := _without(shape):
                _add(shape, metrics, run, checked=True)

        traced = {s: (Metric.GPU_TIME,) for s in self.shapes if Metric.GPU_TIME in s.open_metrics}
        if traced:
            launches = {
                p: each.launches for p, each in run.cases.items() if isinstance(each, Sample)
            }
            run = self._run(traced, launches)
            for shape, metrics in traced.items():
                _add(shape, metrics, run, checked=False)

    def _run(
        self,
        metrics: Mapping[Shape, tuple[str, ...]],
        launches: Mapping[Params, tuple[Launch, ...]] | None = None,
    ) -> ScriptRun:
        wanted = {shape.params: own for shape, own in metrics.items() if _without(shape)}
        return run_script(self._installed, self.shapes[0].spec, self._sampler, wanted, launches)

    def _require_steady(self, run: ScriptRun) -> None:
        if run.ending:
            return
        self._names = set(run.cases) if self._names is None else self._names
        if odd := sorted(self._names.symmetric_difference(run.cases)):
            names = some(", ".join(shape) for shape in odd)
            problem = _mistake(self._name, f"its cases differ from run to run, as do {names}")
            for shape in self.shapes:
                if shape.params in odd or EXIT_STATUS in shape.metrics:
                    shape.give_up(shape.metrics, problem)


def _without(shape: Shape, *metrics: str) -> tuple[str, ...]:
    """Its open metrics, less these and the script's own."""
    return tuple(each for each in shape.open_metrics if each not in (EXIT_STATUS, *metrics))


def _add(shape: Shape, metrics: Sequence[str], run: ScriptRun, *, checked: bool) -> None:
    if isinstance(result := run.result(shape.params), Problem):
        shape.give_up(metrics, result)
    else:
        shape.add(result, run.disturbances, checked)


def _of_no_case(name: str, words: str, prints: bool) -> Problem | None:
    """Return None for a script that is to be traced as a whole."""
    if is_refusal(words):
        return Problem(Outcome.SKIPPED, words)
    if not (prints or is_complaint(words)):
        return None
    said = "it printed no row with its `keys` and any of its `lower` or `higher` columns"
    said = said if prints else "it called no known timer, and ended with a complaint"
    return _mistake(name, f"{said}. Its last line: {words}" if words else said)


def _mistake(name: str, words: str) -> Problem:
    said = f"the script {name} cannot be tracked as it is declared: {words}"
    return Problem(Outcome.FAILED, said, provisional=True, fault=Fault.WORKLOAD)
