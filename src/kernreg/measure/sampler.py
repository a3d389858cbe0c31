"""The order in which samples are taken, and by which workers."""

import itertools
import math
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from kernreg.environment.machine import usable_cores
from kernreg.measure.guard import Guard
from kernreg.measure.installed import InstalledSuite
from kernreg.measure.pool import Pool, WorkerSlot
from kernreg.measure.shape import Shape, give_up_each, still_open
from kernreg.model.measurement import Metric, Outcome, Timer
from kernreg.system import cleanup
from kernreg.system.terminal import Progress
from kernreg.worker.messages import Probe, Problem, Take

# Each holds about a gigabyte of the host's memory, and half of one on the GPU.
MOST_WORKERS = 12
# Of each workload. Later shapes seldom need new code, and may be too large to run side by side.
_SHAPES_AHEAD = 5


Versions = Mapping[str, str]
# The shapes whose output is wrong, by name.
Wrong = dict[str, Problem]
_Slots = Sequence[WorkerSlot]
# One shape on each of the releases that are measured together, with the workers that take it.
_Round = Mapping[Shape, _Slots]


@dataclass(frozen=True)
class Sampler:
    timer: Timer
    guard: Guard
    progress: Progress
    quick: bool = False
    """Take one sample of each case."""
    on_finish: Callable[[Shape, Versions], None] | None = None
    """Told of a shape whenever more of its metrics are finished, with its packages' versions."""

    def compile(self, suites: Sequence[InstalledSuite], shapes: Sequence[Shape]) -> list[Wrong]:
        """Fill the caches of several releases at once."""
        # Each would otherwise start a compiler on every core, at gigabytes apiece.
        share = math.ceil(2 * usable_cores() / len(suites))
        jobs = {"MAX_JOBS": os.environ.get("MAX_JOBS") or str(share)}
        shapes = _leading(shapes, _SHAPES_AHEAD)
        slots = [replace(each, env={**jobs, **each.env}).slot(shapes) for each in suites]
        with Pool(slots, room=len(slots)) as pool:
            return list(self._check_together(pool, slots, shapes).values())

    def sample(self, sides: Sequence[tuple[InstalledSuite, Sequence[Shape]]]) -> list[Versions]:
        """Give each shape its samples or problems. Returns each side's versions of the packages.

        All sides list the same shapes. Their workers take turns, so a drift moves them alike.
        """
        steady: dict[Shape, _Slots] = {}
        fresh: dict[Shape, _Slots] = {}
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

            resident = _slots_of(rounds)
            room = max(len(resident), min(usable_cores(), MOST_WORKERS))
            with Pool([*resident, *_slots_of(first_calls)], room) as pool:
                self.progress("starting workers")
                pool.fill(resident)
                self.progress("loading the kernels", 0.2)
                for _, shapes in sides:
                    self._warm_up(pool, steady[shapes[0]], shapes)
                # Tracing slows a process's launches for good, so it comes after the host's times.
                self._host_times(pool, _still_open(rounds))
                self._device_times(pool, _still_open(rounds, Metric.GPU_TIME))
                pool.dismiss(resident)
                self._first_calls(pool, first_calls)
                self.progress("ending workers", 0.99)
                return [pool.versions.get(installed.installation, {}) for installed, _ in sides]

    def _warm_up(self, pool: Pool, slots: _Slots, shapes: Sequence[Shape]) -> None:
        """A process's first check of a workload loads for a second or more."""
        firsts = _leading(shapes, 1)
        for wrong in self._check_together(pool, slots, firsts).values():
            give_up_each(firsts, wrong)
        for shape in shapes:
            if not shape.open_metrics:
                self._finish(pool, shape, slots, [])

    def _finish(self, pool: Pool, shape: Shape, slots: _Slots, metrics: Sequence[str]) -> None:
        shape.finish(metrics)
        if self.on_finish:
            self.on_finish(shape, pool.versions.get(slots[0].installation, {}))

    def _check_together(
        self, pool: Pool, slots: _Slots, shapes: Sequence[Shape]
    ) -> dict[WorkerSlot, Wrong]:
        """A failure here may come of the crowd, but a wrong output counts whenever it is seen."""
        pool.fill(slots)
        wrong: dict[WorkerSlot, Wrong] = {slot: {} for slot in slots}
        sound = list(slots)
        for shape in (shape for shape in shapes if shape.spec.compile_ahead):
            request = self._request(slots[0], shape, [], check=True)
            for slot, answer in pool.ask_all(sound, request, shape.spec.timeout).items():
                if isinstance(answer, Problem) and answer.outcome is Outcome.WRONG:
                    wrong[slot][str(shape)] = answer
                elif isinstance(answer, Problem) and answer.fatal:
                    sound.remove(slot)  # or a hang would hold up the others at every shape
        return wrong

    def _host_times(self, pool: Pool, rounds: Sequence[_Round]) -> None:
        later = (Metric.GPU_TIME, Metric.FIRST_CALL)
        for done, round_ in enumerate(rounds):
            shape = _any_of(round_)
            self.progress(f"checking and timing {shape}", 0.3 + 0.15 * done / len(rounds))
            metrics = [metric for metric in shape.open_metrics if metric not in later]
            self._in_turn(pool, round_, metrics, check=True)

    def _device_times(self, pool: Pool, rounds: Sequence[_Round]) -> None:
        if rounds:
            self.progress("loading the timer", 0.45)
            pool.ask_all(_slots_of(rounds), Probe(self.timer), _any_of(rounds[0]).spec.timeout)
        for done, round_ in enumerate(rounds):
            share = 0.45 + 0.15 * done / len(rounds)
            self.progress(f"taking device time of {_any_of(round_)}", share)
            self._in_turn(pool, round_, [Metric.GPU_TIME], check=False)

    def _first_calls(self, pool: Pool, planned: Sequence[_Round]) -> None:
        rounds = _still_open(planned, Metric.FIRST_CALL)
        pool.dismiss({*_slots_of(planned)} - {*_slots_of(rounds)})
        for done, round_ in enumerate(rounds):
            share = 0.6 + 0.4 * done / len(rounds)
            self.progress(f"timing the first call of {_any_of(round_).spec.name}", share)
            self._in_turn(pool, round_, [Metric.FIRST_CALL], check=False)
            pool.dismiss(_slots_of([round_]))

    def _in_turn(self, pool: Pool, round_: _Round, metrics: Sequence[str], check: bool) -> None:
        guard = self.guard if _any_of(round_).spec.on_gpu else Guard(None)
        given_up = set()
        for shape, slot in _turns(round_, self._processes(_any_of(round_))):
            if shape in given_up:
                continue
            request = self._request(slot, shape, metrics, check)
            answer, disturbances = guard.watch(
                partial(pool.ask, slot, request, shape.spec.timeout),
                pool.pids_on_gpu,
                repeatable=bool(metrics) and Metric.FIRST_CALL not in metrics,
            )
            if isinstance(answer, Problem):
                # A shape that has not passed its check in every process gets no value at all.
                shape.give_up(shape.metrics if check else metrics, answer)
                given_up.add(shape)
            else:
                shape.add(answer, disturbances)
        for shape, slots in round_.items():
            self._finish(pool, shape, slots, metrics)

    def _request(self, slot: WorkerSlot, shape: Shape, metrics: Sequence[str], check: bool) -> Take:
        suite, name = slot.start.suite, shape.spec.name
        return Take(suite, name, shape.params, tuple(metrics), self.timer, check, shape.renews)

    def _processes(self, shape: Shape) -> int:
        return 1 if self.quick else shape.spec.processes


def _turns(round_: _Round, processes: int) -> Iterator[tuple[Shape, WorkerSlot]]:
    """A B, B A, A B…, so that no side is always the first."""
    for turn in range(processes):
        for shape, slots in list(round_.items())[:: -1 if turn % 2 else 1]:
            if turn < len(slots):
                yield shape, slots[turn]


def _still_open(rounds: Iterable[_Round], metric: Metric | None = None) -> list[_Round]:
    narrowed = ({shape: each[shape] for shape in still_open(each, metric)} for each in rounds)
    return [round_ for round_ in narrowed if round_]


def _slots_of(rounds: Iterable[_Round]) -> list[WorkerSlot]:
    """In the order of their first turns."""
    turns = (_turns(each, max(map(len, each.values()))) for each in rounds if each)
    return list(dict.fromkeys(slot for each in turns for _, slot in each))


def _any_of(round_: _Round) -> Shape:
    return next(iter(round_))


def _leading(shapes: Sequence[Shape], count: int) -> list[Shape]:
    """The first shapes of each workload."""
    groups = itertools.groupby(shapes, lambda shape: shape.spec.name)
    return [shape for _, group in groups for shape in itertools.islice(group, count)]
