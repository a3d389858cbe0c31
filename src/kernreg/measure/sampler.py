"""The order in which samples are taken, and by which workers."""

import itertools
import math
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from kernreg.environment.machine import usable_cores
from kernreg.measure.first_calls import FirstCalls
from kernreg.measure.guard import Guard
from kernreg.measure.installed import InstalledSuite
from kernreg.measure.pool import MOST_WORKERS, Pool, WorkerSlot
from kernreg.measure.rounds import Round, Slots, any_of, slots_of, take, turns, unfinished
from kernreg.measure.shape import Shape, give_up_each, still_open
from kernreg.model.measurement import Metric, Outcome, Timer
from kernreg.system import cleanup
from kernreg.system.terminal import Progress
from kernreg.worker.messages import Prepare, Probe, Problem, Release, Sample, Take

# Of each workload. Later shapes seldom need new code, and may be too large to run side by side.
_SHAPES_AHEAD = 5

Side = tuple[InstalledSuite, Sequence[Shape]]
Versions = Mapping[str, str]
# The shapes whose output is wrong, by name.
Wrong = dict[str, Problem]


@dataclass(frozen=True)
class Sampler:
    timer: Timer
    guard: Guard
    progress: Progress
    quick: bool = False
    """Take one sample of each case."""
    on_finish: Callable[[Shape, Versions], None] | None = None
    """Told of a shape whenever more of its metrics are finished, with its packages' versions."""
    on_one_core: dict[str, bool] = field(default_factory=dict)
    """For each workload whose first call has been taken, whether that compiled on one core."""

    def compile(self, suites: Sequence[InstalledSuite], shapes: Sequence[Shape]) -> list[Wrong]:
        """Fill the caches of several releases at once."""
        # Each would otherwise start a compiler on every core, at gigabytes apiece.
        share = math.ceil(2 * usable_cores() / len(suites))
        jobs = {"MAX_JOBS": os.environ.get("MAX_JOBS") or str(share)}
        shapes = _leading(shapes, _SHAPES_AHEAD)
        slots = [replace(each, env={**jobs, **each.env}).slot(shapes) for each in suites]
        with Pool(slots, room=len(slots)) as pool:
            return list(self._check_together(pool, slots, shapes).values())

    def sample(self, sides: Sequence[Side]) -> list[Versions]:
        """Give each shape its samples or problems. Returns each side's versions of the packages.

        All sides list the same shapes. Their workers take turns, so a drift moves them alike.
        """
        steady: dict[Shape, Slots] = {}
        fresh: dict[Shape, Slots] = {}
        with cleanup.scratch() as empty:
            for installed, shapes in sides:
                slots = [installed.slot(shapes) for _ in range(max(map(self._processes, shapes)))]
                steady |= dict.fromkeys(shapes, slots)
                # A first call needs a process that has called nothing, with a cache of its own.
                for shape in still_open(shapes, Metric.FIRST_CALL):
                    count = min(shape.full_count(Metric.FIRST_CALL), len(slots))
                    caches = (Path(tempfile.mkdtemp(dir=empty)) for _ in range(count))
                    fresh[shape] = [installed.slot([shape], cache) for cache in caches]
            rows = list(zip(*(shapes for _, shapes in sides), strict=True))
            rounds = [{shape: steady[shape] for shape in row} for row in rows]
            first_calls = [{s: fresh[s] for s in row if s in fresh} for row in rows]

            resident = slots_of(rounds)
            room = max(len(resident), min(usable_cores(), MOST_WORKERS))
            with Pool([*resident, *slots_of(first_calls)], room) as pool:
                self.progress("starting workers")
                pool.fill(resident)
                self.progress("loading the kernels", 0.2)
                self._warm_up(pool, [(steady[shapes[0]], shapes) for _, shapes in sides])
                # Tracing slows a process's launches for good, so it comes after the host's times.
                self._host_times(pool, unfinished(rounds))
                self._device_times(pool, unfinished(rounds, Metric.GPU_TIME))
                pool.dismiss(resident)
                finish = partial(self._finish, pool)
                firsts = FirstCalls(pool, self.timer, self.guard, self.on_one_core, finish)
                firsts.take(first_calls, self.progress)
                self.progress("ending workers", 0.99)
                return [pool.versions.get(installed.installation, {}) for installed, _ in sides]

    def _warm_up(self, pool: Pool, sides: Sequence[tuple[Slots, Sequence[Shape]]]) -> None:
        """A process's first check of a workload loads for a second or more."""
        everyone = [slot for slots, _ in sides for slot in slots]
        wrong = self._check_together(pool, everyone, _leading(sides[0][1], 1))
        for slots, shapes in sides:
            for slot in slots:
                give_up_each(shapes, wrong[slot])
            for shape in shapes:
                if not shape.open_metrics:
                    self._finish(pool, shape, slots, [])

    def _finish(self, pool: Pool, shape: Shape, slots: Slots, metrics: Sequence[str]) -> None:
        shape.finish(metrics)
        if self.on_finish:
            self.on_finish(shape, pool.versions.get(slots[0].installation, {}))

    def _check_together(
        self, pool: Pool, slots: Slots, shapes: Sequence[Shape]
    ) -> dict[WorkerSlot, Wrong]:
        """A failure here may come of the crowd, but a wrong output counts whenever it is seen."""
        pool.fill(slots)
        wrong: dict[WorkerSlot, Wrong] = {slot: {} for slot in slots}
        sound = list(slots)
        for shape in (shape for shape in shapes if shape.spec.compile_ahead):
            requests = {slot: take(slot, shape, self.timer, [], check=True) for slot in sound}
            for slot, answer in pool.ask_each(requests, shape.spec.timeout).items():
                if isinstance(answer, Problem) and answer.outcome is Outcome.WRONG:
                    wrong[slot][str(shape)] = answer
                elif isinstance(answer, Problem) and answer.fatal:
                    sound.remove(slot)  # or a hang would hold up the others at every shape
        return wrong

    def _host_times(self, pool: Pool, rounds: Sequence[Round]) -> None:
        later = (Metric.GPU_TIME, Metric.FIRST_CALL)

        def metrics(shape: Shape) -> list[str]:
            return [metric for metric in shape.open_metrics if metric not in later]

        self._in_rounds(pool, rounds, metrics, "checking and timing", 0.3, check=True)

    def _device_times(self, pool: Pool, rounds: Sequence[Round]) -> None:
        if rounds:
            self.progress("loading the timer", 0.45)
            pool.ask_all(slots_of(rounds), Probe(self.timer), any_of(rounds[0]).spec.timeout)
        doing = "taking device time of"
        self._in_rounds(pool, rounds, lambda _: [Metric.GPU_TIME], doing, 0.45, check=False)

    def _in_rounds(
        self,
        pool: Pool,
        rounds: Sequence[Round],
        metrics_of: Callable[[Shape], Sequence[str]],
        doing: str,
        share: float,
        check: bool,
    ) -> None:
        """Workers prepare a shape all at once, for as long as that works, and then take turns."""
        for spec, own in itertools.groupby(enumerate(rounds), lambda at: any_of(at[1]).spec):
            together = spec.compile_ahead and not self.quick
            for done, round_ in own:
                self.progress(f"{doing} {any_of(round_)}", share + 0.15 * done / len(rounds))
                metrics = metrics_of(any_of(round_))
                together = together and self._prepare(pool, round_, metrics, check)
                self._in_turn(pool, round_, metrics, check)
            if together:
                _release(pool, slots_of(rounds), spec.timeout)

    def _prepare(self, pool: Pool, round_: Round, metrics: Sequence[str], check: bool) -> bool:
        """A failure here may come of the crowd, but a wrong output counts whenever it is seen."""
        spec = any_of(round_).spec
        shapes = {slot: shape for shape, slot in turns(round_, spec.processes)}
        requests = {
            s: Prepare(take(s, own, self.timer, metrics, check)) for s, own in shapes.items()
        }
        answers = pool.ask_each(requests, spec.timeout)
        outcomes = {s: each.outcome for s, each in answers.items() if isinstance(each, Problem)}
        for slot in (slot for slot in outcomes if outcomes[slot] is Outcome.WRONG):
            shapes[slot].give_up(shapes[slot].metrics, answers[slot])
        if not (works := False not in answers.values() and Outcome.FAILED not in outcomes.values()):
            _release(pool, list(shapes), spec.timeout)
        return works

    def _in_turn(self, pool: Pool, round_: Round, metrics: Sequence[str], check: bool) -> None:
        guard = self.guard if any_of(round_).spec.on_gpu else Guard(None)
        given_up = {shape for shape in round_ if not shape.open_metrics}
        for shape, slot in turns(round_, self._processes(any_of(round_))):
            if shape in given_up:
                continue
            request = take(slot, shape, self.timer, metrics, check)
            ask = partial(_ask_with_room, pool, slot, request, shape.spec.timeout)
            answer, disturbances = guard.watch(ask, pool.pids_on_gpu, repeatable=bool(metrics))
            if isinstance(answer, Problem):
                # A shape that has not passed its check in every process gets no value at all.
                shape.give_up(shape.metrics if check else metrics, answer)
                given_up.add(shape)
            else:
                shape.add(answer, disturbances, check)
        for shape, slots in round_.items():
            self._finish(pool, shape, slots, metrics)

    def _processes(self, shape: Shape) -> int:
        return 1 if self.quick else shape.spec.processes


def _ask_with_room(pool: Pool, slot: WorkerSlot, request: Take, timeout: float) -> Sample | Problem:
    """Ask again if memory ran out, which ends the worker: an earlier shape may have leaked it."""
    answer: Sample | Problem = pool.ask(slot, request, timeout)
    if isinstance(answer, Problem) and answer.out_of_memory:
        answer = pool.ask(slot, request, timeout)
    return answer


def _release(pool: Pool, slots: Slots, timeout: float) -> None:
    pool.tell_living({slot: Release(slot.start.suite) for slot in slots}, timeout)


def _leading(shapes: Sequence[Shape], count: int) -> list[Shape]:
    """The first shapes of each workload."""
    groups = itertools.groupby(shapes, lambda shape: shape.spec.name)
    return [shape for _, group in groups for shape in itertools.islice(group, count)]
