"""The order in which one release's samples are taken, and by which workers."""

import itertools
import math
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from kernreg.environment.machine import usable_cores
from kernreg.environment.virtualenvs import Installation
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


@dataclass(frozen=True)
class Sampler:
    timer: Timer
    guard: Guard
    progress: Progress
    quick: bool = False
    """Take one sample of each case."""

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

    def sample(self, subject: Subject, shapes: Sequence[Shape]) -> Mapping[str, str]:
        """Give each shape its samples or problems. Returns the versions of the packages."""
        steady = [subject.seat(shapes) for _ in range(max(map(self._processes, shapes)))]
        with tempfile.TemporaryDirectory(prefix="kernreg-jit-") as empty:
            # A first call needs a process that has called nothing, with a cache of its own.
            fresh = {
                shape: [
                    subject.seat([shape], Path(tempfile.mkdtemp(dir=empty)))
                    for _ in range(min(shape.full_count(Metric.FIRST_CALL), len(steady)))
                ]
                for shape in still_open(shapes, Metric.FIRST_CALL)
            }
            seats = [*steady, *(seat for own in fresh.values() for seat in own)]
            room = max(len(steady), min(usable_cores(), MOST_WORKERS))
            with Pool(seats, room) as pool:
                self.progress("starting workers")
                self._warm_up(pool, steady, shapes)
                # Tracing slows a process's launches for good, so it comes after the host's times.
                self._host_times(pool, steady, shapes)
                self._device_times(pool, steady, still_open(shapes, Metric.GPU_TIME))
                pool.dismiss(steady)
                self._first_calls(pool, fresh)
                self.progress("ending workers", 0.99)
                return pool.versions

    def _warm_up(self, pool: Pool, seats: Sequence[Seat], shapes: Sequence[Shape]) -> None:
        """A process's first check of a workload loads for a second or more."""
        pool.fill(seats)
        self.progress("loading the kernels", 0.2)
        firsts = _leading(shapes, 1)
        for wrong in self._check_together(pool, seats, firsts).values():
            give_up_each(firsts, wrong)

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

    def _host_times(self, pool: Pool, seats: Sequence[Seat], shapes: Sequence[Shape]) -> None:
        for done, shape in enumerate(still_open(shapes)):
            self.progress(f"checking and timing {shape}", 0.3 + 0.15 * done / len(shapes))
            later = (Metric.GPU_TIME, Metric.FIRST_CALL)
            metrics = [metric for metric in shape.open_metrics if metric not in later]
            self._in_turn(pool, seats, shape, metrics, check=True)

    def _device_times(self, pool: Pool, seats: Sequence[Seat], shapes: Sequence[Shape]) -> None:
        if shapes:
            self.progress("loading the timer", 0.45)
            pool.ask_all(seats, Probe(self.timer), shapes[0].spec.timeout)
        for done, shape in enumerate(shapes):
            self.progress(f"taking device time of {shape}", 0.45 + 0.15 * done / len(shapes))
            self._in_turn(pool, seats, shape, [Metric.GPU_TIME])

    def _first_calls(self, pool: Pool, fresh: Mapping[Shape, Sequence[Seat]]) -> None:
        shapes = still_open(fresh, Metric.FIRST_CALL)
        pool.dismiss(seat for shape in fresh.keys() - shapes for seat in fresh[shape])
        for done, shape in enumerate(shapes):
            share = 0.6 + 0.4 * done / len(shapes)
            self.progress(f"timing the first call of {shape.spec.name}", share)
            self._in_turn(pool, fresh[shape], shape, [Metric.FIRST_CALL])
            pool.dismiss(fresh[shape])

    def _in_turn(
        self,
        pool: Pool,
        seats: Sequence[Seat],
        shape: Shape,
        metrics: Sequence[str],
        *,
        check: bool = False,
    ) -> None:
        guard = self.guard if shape.spec.on_gpu else Guard(None)
        for seat in seats[: self._processes(shape)]:
            request = self._request(seat, shape, metrics, check=check)
            answer, disturbances = guard.watch(
                partial(pool.ask, seat, request, shape.spec.timeout),
                pool.pids_on_gpu,
                repeatable=bool(metrics) and Metric.FIRST_CALL not in metrics,
            )
            if isinstance(answer, Problem):
                # A shape that has not passed its check in every process gets no value at all.
                shape.give_up(shape.metrics if check else metrics, answer)
                return
            shape.add(answer, disturbances)

    def _request(self, seat: Seat, shape: Shape, metrics: Sequence[str], *, check: bool) -> Take:
        suite = seat.start.suite
        return Take(suite, shape.spec.name, shape.index, tuple(metrics), self.timer, check)

    def _processes(self, shape: Shape) -> int:
        return 1 if self.quick else shape.spec.processes


def _leading(shapes: Sequence[Shape], count: int) -> list[Shape]:
    """The first shapes of each workload."""
    groups = itertools.groupby(shapes, lambda shape: shape.spec.name)
    return [shape for _, group in groups for shape in itertools.islice(group, count)]
