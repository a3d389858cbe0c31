"""The order in which engines are started, checked and timed.

Starting an engine takes far longer than timing it. So engines start side by side, as many as the
GPU holds, and are then timed one at a time while the others idle.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from kernreg.engine_step import EngineMemory
from kernreg.environment.installation import Installation
from kernreg.environment.machine import usable_cores
from kernreg.measure.installed import InstalledSuite
from kernreg.measure.pool import MOST_WORKERS, Pool, WorkerSlot
from kernreg.measure.rounds import alternating, take
from kernreg.measure.sampler import Sampler, Side, Versions
from kernreg.measure.shape import Shape, still_open
from kernreg.model.measurement import STEP_TIME, Metric, Outcome
from kernreg.model.specs import engine_of
from kernreg.text import counted
from kernreg.worker.messages import Deploy, Probe, Problem, Sample

_TIMES = (STEP_TIME, Metric.GPU_TIME)


@dataclass(eq=False)
class _Engine:
    """One version's engine for one model, with the shapes that it serves."""

    installed: InstalledSuite
    shapes: list[Shape]
    memory: EngineMemory

    def give_up(self, problem: Problem) -> None:
        for shape in self.shapes:
            shape.give_up(shape.metrics, problem)


class _Process(NamedTuple):
    engine: _Engine
    slot: WorkerSlot


@dataclass(frozen=True)
class EngineSampler:
    sampler: Sampler
    gpu_memory: int
    _versions: dict[Installation, Versions] = field(default_factory=dict)

    def sample(self, sides: Sequence[Side]) -> list[Versions]:
        """Give each shape its samples or problems. Returns each side's versions of the packages."""
        models = _by_model(sides)
        checks = [_process(engine) for engines in models for engine in engines]
        for crowd in _waves(checks, lambda _: 0, 0):
            for crowded_out in self._check(crowd):
                self._check([crowded_out])
        for engines in models:
            processes = list(self._turns(engines))
            for wave in _waves(processes, lambda memory: memory.to_measure, self.gpu_memory):
                for crowded_out in self._time([p for p in wave if _is_due(p.engine)]):
                    self._time([crowded_out])
            for engine in engines:
                self._finish(engine)
        return [self._versions.get(installed.installation, {}) for installed, _ in sides]

    def _check(self, processes: Sequence[_Process]) -> list[_Process]:
        """Each engine runs a few layers of its model, which also compiles most of its kernels."""
        self.sampler.progress(f"checking the output of {counted(len(processes), 'engine')}", 0.1)
        crowded_out: list[_Process] = []
        with _pool(processes) as pool:
            requests = {
                slot: Deploy(slot.start.suite, engine.shapes[0].spec.name, engine.shapes[0].params)
                for engine, slot in processes
            }
            answers = pool.ask_each(requests, _timeout(processes))
            self._versions.update(pool.versions)
            for engine, slot in processes:
                if isinstance(answer := answers[slot], Problem):
                    engine.give_up(answer)
                else:
                    engine.memory = answer
            for wave in _waves(processes, lambda memory: memory.to_check, self.gpu_memory):
                crowded_out += self._together(pool, wave, check=True)
                pool.end([slot for _, slot in wave])
        return crowded_out

    def _time(self, wave: Sequence[_Process]) -> list[_Process]:
        if not wave:
            return []
        self.sampler.progress(f"starting {counted(len(wave), 'engine')}", 0.4)
        timeout = _timeout(wave)
        with _pool(wave) as pool:
            crowded_out = self._together(pool, wave, check=False)
            wave = [process for process in wave if process not in crowded_out]
            # Tracing slows a process's launches for good, so it comes after the wall times.
            self._in_turn(pool, wave, STEP_TIME)
            traced = [slot for engine, slot in wave if still_open(engine.shapes, Metric.GPU_TIME)]
            on_gpu = [slot for slot in traced if slot.start.on_gpu]
            pool.ask_all(on_gpu, Probe(self.sampler.timer), timeout)
            self._in_turn(pool, wave, Metric.GPU_TIME)
        return crowded_out

    def _together(self, pool: Pool, wave: Sequence[_Process], check: bool) -> list[_Process]:
        """Have all engines check, or else warm up, one shape after another.

        Returns those that ran out of memory beside others, and so deserve a try of their own.
        """
        crowded_out: list[_Process] = []
        started: set[WorkerSlot] = set()  # If the first shape fails, the engine has not started.
        for row in _rows(wave):
            requests = {
                slot: take(slot, shape, self.sampler.timer, [], check)
                for engine, slot, shape in row
                if shape.open_metrics and (engine, slot) not in crowded_out
            }
            answers = pool.ask_each(requests, _timeout(wave))
            for engine, slot, shape in row:
                if isinstance(answer := answers.get(slot), Sample) and check:
                    shape.add(answer, set(), checked=True)
                elif isinstance(answer, Problem) and answer.out_of_memory and len(wave) > 1:
                    crowded_out.append(_Process(engine, slot))
                    pool.end([slot])
                elif isinstance(answer, Problem):
                    _give_up(pool, slot, shape, shape.metrics, answer)
                    if answer.outcome is Outcome.FAILED and slot not in started:
                        engine.give_up(answer)
            started |= requests.keys()
        return crowded_out

    def _in_turn(self, pool: Pool, wave: Sequence[_Process], metric: str) -> None:
        for row in _rows(wave):
            for _, slot, shape in row:
                if metric not in shape.open_metrics:
                    continue
                self.sampler.progress(f"timing {shape}", 0.7)
                request = take(slot, shape, self.sampler.timer, [metric], check=False)
                ask = partial(pool.ask, slot, request, shape.spec.timeout)
                # An engine reaches the power limit by itself, so a retake would fare no better.
                watch = partial(self.sampler.guard.watch, repeatable=False)
                answer, disturbances = watch(ask, pool.pids_on_gpu)
                if isinstance(answer, Problem):
                    _give_up(pool, slot, shape, [metric], answer)
                else:
                    shape.add(answer, disturbances)

    def _turns(self, engines: Sequence[_Engine]) -> Iterator[_Process]:
        count = 1 if self.sampler.quick else engines[0].shapes[0].spec.processes
        return (_process(engine) for _, engine in alternating(engines, count) if _is_due(engine))

    def _finish(self, engine: _Engine) -> None:
        for shape in engine.shapes:
            shape.finish(shape.metrics)
            if self.sampler.on_finish:
                self.sampler.on_finish(shape, self._versions.get(engine.installed.installation, {}))


def _by_model(sides: Sequence[Side]) -> list[list[_Engine]]:
    models: dict[object, list[_Engine]] = defaultdict(list)
    for installed, shapes in sides:
        served = defaultdict(list)
        for shape in still_open(shapes):
            served[engine_of(shape.spec.name, shape.spec.param_names, shape.params)].append(shape)
        for model, own in served.items():
            models[model].append(_Engine(installed, own, EngineMemory(0, 0)))
    return list(models.values())


def _waves(
    processes: Sequence[_Process], need: Callable[[EngineMemory], int], memory: int
) -> Iterator[list[_Process]]:
    """Split them, in their order, into groups for which the GPU has memory and the host cores."""
    wave: list[_Process] = []
    for process in processes:
        fits = sum(need(engine.memory) for engine, _ in (*wave, process)) <= memory
        if wave and not (fits and len(wave) < min(usable_cores(), MOST_WORKERS)):
            yield wave
            wave = []
        wave.append(process)
    if wave:
        yield wave


def _rows(wave: Sequence[_Process]) -> Iterator[list[tuple[_Engine, WorkerSlot, Shape]]]:
    """Give the first shape of every process, then the second, and so on."""
    for at in range(max((len(engine.shapes) for engine, _ in wave), default=0)):
        yield [(engine, slot, engine.shapes[at]) for engine, slot in wave if engine.shapes[at:]]


def _give_up(
    pool: Pool, slot: WorkerSlot, shape: Shape, metrics: Sequence[str], problem: Problem
) -> None:
    """An engine that has raised an exception is unfit to go on, so other shapes get a new one."""
    shape.give_up(metrics, problem)
    if problem.outcome is Outcome.FAILED:
        pool.restart(slot)


def _is_due(engine: _Engine) -> bool:
    return any(metric in shape.open_metrics for shape in engine.shapes for metric in _TIMES)


def _process(engine: _Engine) -> _Process:
    return _Process(engine, engine.installed.slot(engine.shapes))


def _pool(processes: Sequence[_Process]) -> Pool:
    return Pool([slot for _, slot in processes], room=len(processes))


def _timeout(processes: Sequence[_Process]) -> float:
    return max(shape.spec.timeout for engine, _ in processes for shape in engine.shapes)
