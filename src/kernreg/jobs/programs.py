"""Measuring a user's program on two sides, in place of the workloads. Nothing of it is stored."""

import secrets
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from kernreg.environment.machine import Machine
from kernreg.environment.turns import turn
from kernreg.errors import InstallError
from kernreg.jobs.pairs import SideBySide
from kernreg.measure.guard import Guard
from kernreg.measure.installed import retry_with_packages
from kernreg.measure.programs import ProgramRun, Runner, add_runs
from kernreg.measure.sampler import alternating
from kernreg.measure.shape import Shape
from kernreg.measure.surroundings import Surroundings
from kernreg.model.blame import Blame
from kernreg.model.kernels import typical
from kernreg.model.measurement import Case, Conditions, Measurement, Outcome, Purpose, Run, Timer
from kernreg.model.metrics import KERNEL
from kernreg.model.programs import Program, ProgramResult
from kernreg.model.record import Record
from kernreg.model.revision import Revision
from kernreg.model.series import Series
from kernreg.model.specs import Definition
from kernreg.model.timeline import Timeline
from kernreg.system.terminal import Progress
from kernreg.tracing.injection import build_tracer
from kernreg.verdict.blame import has_moved
from kernreg.verdict.changes import Change, Shift, Verdict
from kernreg.verdict.traces import kernel_verdicts
from kernreg.worker.messages import Problem


class Sides(Protocol):
    """The versions of a library, or the two environments of an upgrade."""

    project: str
    options: tuple[str, ...]
    """The options that a command needs to measure the sides again."""
    cache: Path

    def surroundings(self, revision: Revision) -> Surroundings:
        """Install the revision. Raises InstallError."""

    def supply(self, revision: Revision, reason: str) -> bool:
        """Install the package whose absence explains a failure. Return False if none does."""

    def blame(self, pairs: SideBySide, change: Change) -> Blame | None: ...


class ProgramPairs(SideBySide):
    def __init__(
        self, program: Program, sides: Sides, rounds: int, progress: Progress, scratch: Path
    ) -> None:
        self._program, self._sides, self._rounds = program, sides, rounds
        self._progress, self._scratch = progress, scratch
        self._machine = machine = Machine.detect(needs_torch=False)
        self._tracer = build_tracer(scratch) if machine.gpu else None
        self._spec = spec = program.spec(on_gpu=bool(machine.gpu))
        self._series = Series(machine.asv_fields(), "", Timer.TRACE if machine.gpu else Timer.CPU)
        self._runners: dict[Revision, Runner] = {}
        """The runner of each side that has had its first run."""
        self.cases = [spec.case(metric.name, ()) for metric in spec.metrics]
        definitions = {c.benchmark: Definition((), "seconds", spec.version) for c in self.cases}
        about = sides.project, machine.name, "a program", definitions
        self.timeline = Timeline(*about, {}, self._series, sides.options, program=program)

    def compare(self, base: Revision, head: Revision, *, blames: bool) -> list[Change]:
        """Return a verdict on each of the program's times, with blame for one that is worse."""
        changes = self.judge(base, head, self.cases, _to_confirm)
        bad = [change for change in changes if change.verdict.bad and has_moved(change)]
        if blames and bad:
            blame = self._sides.blame(self, bad[-1])  # The device time is last, and least noisy.
            return [replace(c, blame=blame) if c is bad[-1] else c for c in changes]
        return changes

    def measure_alone(self, revision: Revision, case: Case, *, quick: bool = False) -> Measurement:
        return self._sample([revision], Purpose.SCREEN, 1)[0].measurements[case]

    def _install(self, revision: Revision, cases: Sequence[Case]) -> None:
        if revision not in self._runners:
            self._sides.surroundings(revision)

    def _measure(
        self, sides: Sequence[Revision], cases: Sequence[Case], purpose: Purpose
    ) -> list[Record]:
        """Every case is measured, since one run gives them all."""
        return self._sample(sides, purpose, self._program.runs)

    def _sample(self, sides: Sequence[Revision], purpose: Purpose, count: int) -> list[Record]:
        doing = "confirming" if purpose is Purpose.CONFIRMATION else "measuring"
        runs: list[list[ProgramRun]] = [[] for _ in sides]
        with turn(self._machine, self._progress, self._sides.cache):
            problems = [self._first_run(side) for side in sides]
            for number, at in alternating(range(len(sides)), count):
                if any(problems) and (problems[at] or runs[at]):
                    continue  # One run of the other side shows that the program can work.
                done = (1 + sum(map(len, runs))) / (count * len(sides) + 1)
                self._progress(f"{doing} {sides[at]}, run {number + 1} of {count}", done)
                if isinstance(answer := self._runners[sides[at]].run(), Problem):
                    problems[at] = answer
                else:
                    runs[at].append(answer)
        run = Run(secrets.token_hex(6), purpose)
        return [self._record(run, *side) for side in zip(sides, runs, problems, strict=True)]

    def _first_run(self, side: Revision) -> Problem | InstallError | None:
        """Make the run that fills the side's caches of compiled code, and does not count."""

        def attempt() -> Problem | InstallError | None:
            try:
                surroundings = self._sides.surroundings(side)
            except InstallError as error:
                return error
            env = surroundings.variables(Path(tempfile.mkdtemp(dir=self._scratch)))
            surroundings.require_own(self._program.command, env, str(side))
            guard = Guard(self._machine.card)
            runner = Runner(self._program, surroundings.installation, env, guard, self._tracer)
            self._progress(f"running the program once in {side}, to fill its caches")
            if isinstance(answer := runner.warmed_up(), Problem):
                return answer
            self._runners[side] = answer
            return None

        def supply(failure: Problem | InstallError | None) -> bool:
            return isinstance(failure, Problem) and self._sides.supply(side, failure.reason)

        return None if side in self._runners else retry_with_packages(attempt, supply)

    def _record(
        self,
        run: Run,
        side: Revision,
        runs: Sequence[ProgramRun],
        problem: Problem | InstallError | None,
    ) -> Record:
        shape = Shape(replace(self._spec, processes=len(runs)), (), [c.metric for c in self.cases])
        conditions = Conditions(run=run)
        if isinstance(problem, InstallError):
            conditions = replace(conditions, build_log=problem.log)
            problem = Problem(Outcome.FAILED, str(problem), fault=problem.fault)
        else:
            packages = self._sides.surroundings(side).installation.distributions()
            conditions = replace(conditions, versions={n: p.version for n, p in packages.items()})
        if problem:
            shape.give_up(problem)
        else:
            add_runs(shape, runs)
        shape.finish(shape.metrics)
        left_out = typical(summary.left_out for summary, *_ in runs)
        output = problem.output if problem else ""
        results = {
            case: ProgramResult(**vars(result), output=output, left_out=left_out)
            for case, result in shape.measurements(conditions).items()
        }
        return Record(side, self._series, results)


def _to_confirm(changes: Sequence[Change]) -> list[Case]:
    """A confirmation takes as long as the comparison, so it must be able to change the answer."""
    verdicts = {change.verdict for change in changes}
    unsure = [c for c in changes if c.shift and c.verdict is Verdict.UNSURE]
    if Verdict.BETTER in verdicts:
        unsure = [change for change in unsure if change.shift and change.shift.size > 0]
    unsure = [] if Verdict.WORSE in verdicts else unsure
    kernels = (k for c in changes if not c.case.is_wall_time for k in kernel_verdicts(c))
    suspects = [k.change for k in kernels if _is_suspect(k.shift) and not k.is_negligible]
    return [change.case for change in (*unsure, *suspects)]


def _is_suspect(shift: Shift) -> bool:
    """A hint of a slower kernel is followed up, and a small change must show twice.

    A kernel can be a few percent slower in one process than in the next, by where its buffers lie.
    """
    if shift.verdict is Verdict.UNSURE:
        return shift.suspect and shift.size > 0
    is_small = shift.verdict is not Verdict.SAME and abs(shift.size) < KERNEL.smallest
    return is_small and not shift.confirmations
