"""Starting, checking and timing inference engines.

Starting an engine takes far longer than timing it. So engines start side by side, as many as the
GPU holds, and are then timed one at a time while the others idle.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from kernreg.engine_step import EngineMemory
from kernreg.environment.machine import usable_cores
from kernreg.measure.installed import InstalledSuite
from kernreg.measure.pool import MOST_WORKERS, Pool, Slot
from kernreg.measure.sampler import Sampler, Side, alternating
from kernreg.measure.shape import Shape, give_up_all, still_open
from kernreg.model.measurement import STEP_TIME, Metric, Outcome
from kernreg.model.specs import engine_of
from kernreg.text import counted
from kernreg.worker.messages import Deploy, Probe, Problem, Sample


@dataclass(eq=False)
class _Engine:
    """One version's engine for one model, with the shapes that it serves."""

    installed: InstalledSuite
    shapes: list[Shape]
    memory: EngineMemory

    @property
    def needs_timing(self) -> bool:
        return any(still_open(self.shapes, metric) for metric in (STEP_TIME, Metric.GPU_TIME))

    def process(self) -> "_Process":
        return _Process(self, Slot(self.installed, self.shapes))


class _Process(NamedTuple):
    engine: _Engine
    slot: Slot


def sample_engines(sampler: Sampler, sides: Sequence[Side]) -> None:
    """An engine that runs out of memory beside others gets a second try by itself."""
    models: dict[object, list[_Engine]] = defaultdict(list)
    for installed, shapes in sides:
        served = defaultdict(list)
        for shape in still_open(shapes):
            served[engine_of(shape.spec.name, shape.spec.param_names, shape.params)].append(shape)
        for model, model_shapes in served.items():
            models[model].append(_Engine(installed, model_shapes, EngineMemory(0, 0)))

    checks = [engine.process() for engines in models.values() for engine in engines]
    for wave in _waves(checks, lambda _: 0, 0):  # What they need of the GPU is not yet known.
        for crowded_out in _check(sampler, wave):
            _check(sampler, [crowded_out])
    for engines in models.values():
        turns = alternating(engines, sampler.processes(engines[0].shapes[0]))
        processes = [engine.process() for _, engine in turns if engine.needs_timing]
        for wave in _waves(processes, lambda memory: memory.to_measure, sampler.gpu_memory):
            due = [process for process in wave if process.engine.needs_timing]
            for crowded_out in _time(sampler, due) if due else ():
                _time(sampler, [crowded_out])
        for shape in (shape for engine in engines for shape in engine.shapes):
            sampler.finish(shape, shape.metrics)


def _check(sampler: Sampler, processes: Sequence[_Process]) -> list[_Process]:
    """Have each engine run a few layers of its model, which also compiles most of its kernels."""
    sampler.progress(f"checking the output of {counted(len(processes), 'engine')}", 0.1)
    crowded_out: list[_Process] = []
    with Pool([slot for _, slot in processes], room=len(processes)) as pool:
        requests = {
            slot: Deploy(slot.suite, engine.shapes[0].spec.name, engine.shapes[0].params)
            for engine, slot in processes
        }
        answers = pool.ask_each(requests, _timeout(processes))
        for engine, slot in processes:
            if isinstance(answer := answers[slot], Problem):
                give_up_all(engine.shapes, answer)
            else:
                engine.memory = answer
        for wave in _waves(processes, lambda memory: memory.to_check, sampler.gpu_memory):
            crowded_out += _run_together(sampler, pool, wave, check=True)
            _end(pool, [slot for _, slot in wave])
    return crowded_out


def _time(sampler: Sampler, wave: Sequence[_Process]) -> list[_Process]:
    sampler.progress(f"starting {counted(len(wave), 'engine')}", 0.4)
    with Pool([slot for _, slot in wave], room=len(wave)) as pool:
        crowded_out = _run_together(sampler, pool, wave, check=False)
        started = [process for process in wave if process not in crowded_out]
        # Tracing slows a process's launches for good, so it comes after the wall times.
        _take_turns(sampler, pool, started, STEP_TIME)
        traced = (slot for engine, slot in started if still_open(engine.shapes, Metric.GPU_TIME))
        probes = {slot: Probe(sampler.timer) for slot in traced if slot.on_gpu}
        pool.ask_each(probes, _timeout(wave))
        _take_turns(sampler, pool, started, Metric.GPU_TIME)
    return crowded_out


def _run_together(
    sampler: Sampler, pool: Pool, wave: Sequence[_Process], *, check: bool
) -> list[_Process]:
    """Have all engines check, or else warm up, one shape after another.

    Return the processes that ran out of memory beside the others.
    """
    crowded_out: list[_Process] = []
    started: set[Slot] = set()  # If the first shape fails, the engine has not started.
    for row in _rows(wave):
        requests = {
            slot: slot.take(shape, sampler.timer, [], check)
            for engine, slot, shape in row
            if shape.open_metrics and (engine, slot) not in crowded_out
        }
        answers = pool.ask_each(requests, _timeout(wave))
        for engine, slot, shape in row:
            if isinstance(answer := answers.get(slot), Sample) and check:
                shape.add(answer, set(), checked=True)
            elif isinstance(answer, Problem) and answer.out_of_memory and len(wave) > 1:
                crowded_out.append(_Process(engine, slot))
                _end(pool, [slot])
            elif isinstance(answer, Problem):
                _give_up(pool, slot, shape, shape.metrics, answer)
                if answer.outcome is Outcome.FAILED and slot not in started:
                    give_up_all(engine.shapes, answer)
        started |= requests.keys()
    return crowded_out


def _take_turns(sampler: Sampler, pool: Pool, wave: Sequence[_Process], metric: str) -> None:
    for _, slot, shape in (turn for row in _rows(wave) for turn in row):
        if metric in shape.open_metrics:
            sampler.progress(f"timing {shape}", 0.7)
            request = slot.take(shape, sampler.timer, [metric], check=False)
            ask = partial(pool.ask, slot, request, shape.spec.timeout)
            # An engine reaches the power limit by itself, so a retake would fare no better.
            answer, disturbances = sampler.guard.watch(ask, pool.pids_on_gpu, repeatable=False)
            if isinstance(answer, Problem):
                _give_up(pool, slot, shape, [metric], answer)
            else:
                shape.add(answer, disturbances)


def _waves(
    processes: Sequence[_Process], need: Callable[[EngineMemory], int], memory: int
) -> Iterator[list[_Process]]:
    """Split the processes, in order, into groups that fit the GPU's memory and the host's cores."""
    wave: list[_Process] = []
    for process in processes:
        fits = sum(need(engine.memory) for engine, _ in (*wave, process)) <= memory
        if wave and not (fits and len(wave) < min(usable_cores(), MOST_WORKERS)):
            yield wave
            wave = []
        wave.append(process)
    if wave:
        yield wave


def _rows(wave: Sequence[_Process]) -> Iterator[list[tuple[_Engine, Slot, Shape]]]:
    """Yield the first shape of every process, then the second, and so on."""
    for at in range(max((len(engine.shapes) for engine, _ in wave), default=0)):
        yield [(engine, slot, engine.shapes[at]) for engine, slot in wave if engine.shapes[at:]]


def _give_up(
    pool: Pool, slot: Slot, shape: Shape, metrics: Sequence[str], problem: Problem
) -> None:
    """An engine that has raised an exception is unfit to go on, so other shapes get a new one."""
    shape.give_up(problem, metrics)
    if problem.outcome is Outcome.FAILED:
        pool.kill([slot])


def _end(pool: Pool, slots: Sequence[Slot]) -> None:
    """End these engines for good, because others need their memory."""
    pool.dismiss(slots)
    pool.kill(slots)


def _timeout(processes: Sequence[_Process]) -> float:
    return max(shape.spec.timeout for engine, _ in processes for shape in engine.shapes)
