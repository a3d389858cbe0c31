"""The order in which samples are taken, and by which workers."""

import itertools
import math
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from kernreg import janitor
from kernreg.environment.installation import Installation
from kernreg.environment.machine import usable_cores
from kernreg.measure.conditions import worker_env
from kernreg.measure.guard import Guard
from kernreg.measure.pool import Pool, Seat
from kernreg.measure.shape import Shape, give_up_each, still_open
from kernreg.progress import Progress
from kernreg.records import Metric, Outcome, Timer
from kernreg.worker.messages import Probe, Problem, Start, Suite, Take

# Each holds about a gigabyte of the host's memory, and half of one on the GPU.
MOST_WORKERS = 12
# Of each workload. Later shapes seldom need new code, and may be too large to run side by side.
_SHAPES_AHEAD = 5


@dataclass(frozen=True)
class Subject:
    """Workloads, with all that a worker needs to run them on one release."""

    suite: Suite
    installation: Installation
    jit: Path
    env: Mapping[str, str] = field(default_factory=dict)
    packages: tuple[str, ...] = ()
    """Those whose versions are recorded."""

    def seat(self, shapes: Sequence[Shape], jit: Path | None = None) -> Seat:
        workloads = tuple(dict.fromkeys(shape.spec.name for shape in shapes))
        start = Start(self.suite, workloads, self.packages)
        on_gpu = any(shape.spec.on_gpu for shape in shapes)
        return Seat(self.installation, worker_env(self.env, jit or self.jit), start, on_gpu)


# One shape on each of the releases that are measured together, with the workers that take it.
_Heat = Mapping[Shape, Sequence[Seat]]


@dataclass(frozen=True)
class Sampler:
    timer: Timer
    guard: Guard
    progress: Progress
    quick: bool = False
    """Take one sample of each case."""
    on_finish: Callable[[Shape, Mapping[str, str]], None] | None = None
    """Told of a shape whenever more of its metrics are finished, with its packages' versions."""

    def compile(
        self, subjects: Sequence[Subject], shapes: Sequence[Shape]
    ) -> list[dict[str, Problem]]:
        """Fill the caches of several releases at once. Returns each one's wrong shapes, by name."""
        # Each would otherwise start a compiler on every core, at gigabytes apiece.
        share = math.ceil(2 * usable_cores() / len(subjects))
        jobs = {"MAX_JOBS": os.environ.get("MAX_JOBS") or str(share)}
        shapes = _leading(shapes, _SHAPES_AHEAD)
        seats = [replace(each, env={**jobs, **each.env}).seat(shapes) for each in subjects]
        with Pool(seats, room=len(seats)) as pool:
            return list(self._check_together(pool, seats, shapes).values())

    def sample(self, sides: Sequence[tuple[Subject, Sequence[Shape]]]) -> list[Mapping[str, str]]:
        """Give each shape its samples or problems. Returns each side's versions of the packages.

        All sides list the same shapes. Their workers take turns, so a drift moves them alike.
        """
        steady: dict[Shape, Sequence[Seat]] = {}
        fresh: dict[Shape, Sequence[Seat]] = {}
        with janitor.scratch() as empty:
            for subject, shapes in sides:
                seats = [subject.seat(shapes) for _ in range(max(map(self._processes, shapes)))]
                steady |= dict.fromkeys(shapes, seats)
                # A first call needs a process that has called nothing, with a cache of its own.
                for shape in still_open(shapes, Metric.FIRST_CALL):
                    count = min(shape.full_count(Metric.FIRST_CALL), len(seats))
                    caches = (Path(tempfile.mkdtemp(dir=empty)) for _ in range(count))
                    fresh[shape] = [subject.seat([shape], cache) for cache in caches]
            rows = list(zip(*(shapes for _, shapes in sides), strict=True))
            heats = [{shape: steady[shape] for shape in row} for row in rows]
            first_calls = [{s: fresh[s] for s in row if s in fresh} for row in rows]

            resident = _seats_of(heats)
            room = max(len(resident), min(usable_cores(), MOST_WORKERS))
            with Pool([*resident, *_seats_of(first_calls)], room) as pool:
                self.progress("starting workers")
                pool.fill(resident)
                self.progress("loading the kernels", 0.2)
                for _, shapes in sides:
                    self._warm_up(pool, steady[shapes[0]], shapes)
                # Tracing slows a process's launches for good, so it comes after the host's times.
                self._host_times(pool, _still_open(heats))
                self._device_times(pool, _still_open(heats, Metric.GPU_TIME))
                pool.dismiss(resident)
                self._first_calls(pool, first_calls)
                self.progress("ending workers", 0.99)
                return [pool.versions.get(subject.installation, {}) for subject, _ in sides]

    def _warm_up(self, pool: Pool, seats: Sequence[Seat], shapes: Sequence[Shape]) -> None:
        """A process's first check of a workload loads for a second or more."""
        firsts = _leading(shapes, 1)
        for wrong in self._check_together(pool, seats, firsts).values():
            give_up_each(firsts, wrong)
        for shape in shapes:
            if not shape.open_metrics:
                self._finish(pool, shape, seats, [])

    def _finish(
        self, pool: Pool, shape: Shape, seats: Sequence[Seat], metrics: Sequence[str]
    ) -> None:
        shape.finish(metrics)
        if self.on_finish:
            self.on_finish(shape, pool.versions.get(seats[0].installation, {}))

    def _check_together(
        self, pool: Pool, seats: Sequence[Seat], shapes: Sequence[Shape]
    ) -> dict[Seat, dict[str, Problem]]:
        """A failure here may come of the crowd, but a wrong output counts whenever it is seen."""
        pool.fill(seats)
        wrong: dict[Seat, dict[str, Problem]] = {seat: {} for seat in seats}
        sound = list(seats)
        for shape in (shape for shape in shapes if shape.spec.compile_ahead):
            request = self._request(seats[0], shape, [], check=True)
            for seat, answer in pool.ask_all(sound, request, shape.spec.timeout).items():
                if isinstance(answer, Problem) and answer.outcome is Outcome.WRONG:
                    wrong[seat][str(shape)] = answer
                elif isinstance(answer, Problem) and answer.fatal:
                    sound.remove(seat)  # or a hang would hold up the others at every shape
        return wrong

    def _host_times(self, pool: Pool, heats: Sequence[_Heat]) -> None:
        later = (Metric.GPU_TIME, Metric.FIRST_CALL)
        for done, heat in enumerate(heats):
            shape = _any_of(heat)
            self.progress(f"checking and timing {shape}", 0.3 + 0.15 * done / len(heats))
            metrics = [metric for metric in shape.open_metrics if metric not in later]
            self._in_turn(pool, heat, metrics, check=True)

    def _device_times(self, pool: Pool, heats: Sequence[_Heat]) -> None:
        if heats:
            self.progress("loading the timer", 0.45)
            pool.ask_all(_seats_of(heats), Probe(self.timer), _any_of(heats[0]).spec.timeout)
        for done, heat in enumerate(heats):
            self.progress(f"taking device time of {_any_of(heat)}", 0.45 + 0.15 * done / len(heats))
            self._in_turn(pool, heat, [Metric.GPU_TIME])

    def _first_calls(self, pool: Pool, planned: Sequence[_Heat]) -> None:
        heats = _still_open(planned, Metric.FIRST_CALL)
        pool.dismiss({*_seats_of(planned)} - {*_seats_of(heats)})
        for done, heat in enumerate(heats):
            share = 0.6 + 0.4 * done / len(heats)
            self.progress(f"timing the first call of {_any_of(heat).spec.name}", share)
            self._in_turn(pool, heat, [Metric.FIRST_CALL])
            pool.dismiss(_seats_of([heat]))

    def _in_turn(
        self, pool: Pool, heat: _Heat, metrics: Sequence[str], *, check: bool = False
    ) -> None:
        guard = self.guard if _any_of(heat).spec.on_gpu else Guard(None)
        given_up = set()
        for shape, seat in _turns(heat, self._processes(_any_of(heat))):
            if shape in given_up:
                continue
            request = self._request(seat, shape, metrics, check=check)
            answer, disturbances = guard.watch(
                partial(pool.ask, seat, request, shape.spec.timeout),
                pool.pids_on_gpu,
                repeatable=bool(metrics) and Metric.FIRST_CALL not in metrics,
            )
            if isinstance(answer, Problem):
                # A shape that has not passed its check in every process gets no value at all.
                shape.give_up(shape.metrics if check else metrics, answer)
                given_up.add(shape)
            else:
                shape.add(answer, disturbances)
        for shape, seats in heat.items():
            self._finish(pool, shape, seats, metrics)

    def _request(self, seat: Seat, shape: Shape, metrics: Sequence[str], *, check: bool) -> Take:
        suite, name = seat.start.suite, shape.spec.name
        return Take(suite, name, shape.params, tuple(metrics), self.timer, check, shape.renews)

    def _processes(self, shape: Shape) -> int:
        return 1 if self.quick else shape.spec.processes


def _turns(heat: _Heat, processes: int) -> Iterator[tuple[Shape, Seat]]:
    """A B, B A, A B…, so that no side is always the first."""
    for turn in range(processes):
        for shape, seats in list(heat.items())[:: -1 if turn % 2 else 1]:
            if turn < len(seats):
                yield shape, seats[turn]


def _still_open(heats: Iterable[_Heat], metric: Metric | None = None) -> list[_Heat]:
    narrowed = ({shape: heat[shape] for shape in still_open(heat, metric)} for heat in heats)
    return [heat for heat in narrowed if heat]


def _seats_of(heats: Iterable[_Heat]) -> list[Seat]:
    """In the order of their first turns."""
    turns = (_turns(heat, max(map(len, heat.values()))) for heat in heats if heat)
    return list(dict.fromkeys(seat for each in turns for _, seat in each))


def _any_of(heat: _Heat) -> Shape:
    return next(iter(heat))


def _leading(shapes: Sequence[Shape], count: int) -> list[Shape]:
    """The first shapes of each workload."""
    groups = itertools.groupby(shapes, lambda shape: shape.spec.name)
    return [shape for _, group in groups for shape in itertools.islice(group, count)]
