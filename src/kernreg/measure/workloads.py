"""Sampling workloads in resident workers, which take turns at each shape.

A process reads slightly fast or slow throughout its life, so each worker gives one sample of a
case. No worker is forked from another, since it would inherit that bias.
"""

import itertools
import math
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from kernreg.environment.machine import usable_cores
from kernreg.measure.guard import Guard, explained_by
from kernreg.measure.installed import InstalledSuite
from kernreg.measure.pool import MOST_WORKERS, Pool, Slot, is_fatal
from kernreg.measure.sampler import Sampler, Side, alternating
from kernreg.measure.shape import Shape, give_up_each, still_open
from kernreg.model.measurement import Metric, Outcome
from kernreg.system import cleanup
from kernreg.worker.messages import Prepare, Probe, Problem, Release, Sample, Take

# Only the first shapes of a workload are compiled ahead. Later ones seldom need new code, and may
# be too large to run side by side.
_SHAPES_AHEAD = 5
# A first call compiles on one core if it keeps this many cores busy for this many seconds. A
# shorter one mostly waits for the driver, and would wait longer beside others.
_ONE_CORE, _COMPILE_SECONDS = (0.7, 1.3), 0.5

# A round is one shape on each side, with the slots of that side's workers.
_Round = Mapping[Shape, Sequence[Slot]]
# The problem of each shape whose output is wrong, by the name of the shape.
WrongOutputs = dict[str, Problem]


def compile_ahead(
    sampler: Sampler, suites: Sequence[InstalledSuite], shapes: Sequence[Shape]
) -> list[WrongOutputs]:
    """Fill the JIT caches of several versions at once."""
    # Each version would otherwise start a compiler on every core, at gigabytes apiece.
    share = math.ceil(2 * usable_cores() / len(suites))
    jobs = {"MAX_JOBS": os.environ.get("MAX_JOBS") or str(share)}
    shapes = _first_shapes(shapes, _SHAPES_AHEAD)
    slots = [Slot(replace(suite, env={**jobs, **suite.env}), shapes) for suite in suites]
    with Pool(slots, room=len(slots)) as pool:
        return list(_Workers(sampler, pool).check_together(slots, shapes).values())


def sample_workloads(sampler: Sampler, sides: Sequence[Side]) -> None:
    resident: dict[Shape, Sequence[Slot]] = {}
    fresh: dict[Shape, Sequence[Slot]] = {}
    with cleanup.scratch() as scratch:
        for installed, shapes in sides:
            slots = [Slot(installed, shapes) for _ in range(max(map(sampler.processes, shapes)))]
            resident |= dict.fromkeys(shapes, slots)
            # A first call needs a new process with an empty JIT cache, and nothing watching it.
            for shape in still_open(shapes, Metric.FIRST_CALL):
                count = min(shape.spec.first_calls, len(slots))
                caches = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(count))
                suites = (replace(installed, jit=cache) for cache in caches)
                fresh[shape] = [Slot(suite, [shape], record_launches=False) for suite in suites]
        rows = list(zip(*(side.shapes for side in sides), strict=True))
        rounds = [{shape: resident[shape] for shape in row} for row in rows]
        first_calls = [{shape: fresh[shape] for shape in row if shape in fresh} for row in rows]

        slots = _slots_of(rounds)
        room = max(len(slots), min(usable_cores(), MOST_WORKERS))
        with Pool([*slots, *_slots_of(first_calls)], room) as pool:
            workers = _Workers(sampler, pool)
            sampler.progress("starting workers")
            pool.fill(slots)
            sampler.progress("loading the kernels", 0.2)
            workers.warm_up(sides, resident)
            # Tracing slows a process's launches for good, so it comes after the host's times.
            workers.take_rounds(_unfinished(rounds), on_device=False)
            workers.take_rounds(_unfinished(rounds, Metric.GPU_TIME), on_device=True)
            pool.dismiss(slots)
            workers.take_first_calls(first_calls)
            sampler.progress("ending workers", 0.99)


@dataclass(frozen=True)
class _Workers:
    sampler: Sampler
    pool: Pool

    def warm_up(self, sides: Sequence[Side], slots: _Round) -> None:
        """A process's first check of a workload takes a second or more, so all do it at once."""
        everyone = [slot for side in sides for slot in slots[side.shapes[0]]]
        wrong = self.check_together(everyone, _first_shapes(sides[0].shapes, 1))
        for _, shapes in sides:
            for slot in slots[shapes[0]]:
                give_up_each(shapes, wrong[slot])
            for shape in shapes:
                if not shape.open_metrics:
                    self.sampler.on_finish(shape)

    def check_together(
        self, slots: Sequence[Slot], shapes: Sequence[Shape]
    ) -> dict[Slot, WrongOutputs]:
        """Ignore errors while the workers share the GPU, but record wrong outputs."""
        self.pool.fill(slots)
        wrong: dict[Slot, WrongOutputs] = {slot: {} for slot in slots}
        for shape in (shape for shape in shapes if shape.spec.compile_ahead):
            requests = {slot: slot.take(shape, self.sampler.timer, [], True) for slot in slots}
            answers = self.pool.ask_each(requests, shape.spec.timeout)
            for slot, answer in answers.items():
                if _outcome(answer) is Outcome.WRONG:
                    wrong[slot][str(shape)] = answer
            # A worker that has hung would hold up the others again at every shape.
            slots = [s for s in slots if str(shape) in wrong[s] or not is_fatal(answers[s])]
        return wrong

    def take_rounds(self, rounds: Sequence[_Round], *, on_device: bool) -> None:
        """Take device times, or else check the outputs and take all that needs no tracing.

        The workers prepare a shape all at once, for as long as that works, and then take turns.
        """
        doing, share = (
            ("taking device time of", 0.45) if on_device else ("checking and timing", 0.3)
        )
        check, later = not on_device, (Metric.GPU_TIME, Metric.FIRST_CALL)
        if on_device and rounds:
            self.sampler.progress("loading the timer", share)
            probes = dict.fromkeys(_slots_of(rounds), Probe(self.sampler.timer))
            self.pool.ask_each(probes, _shape_of(rounds[0]).spec.timeout)
        for spec, group in itertools.groupby(enumerate(rounds), lambda at: _shape_of(at[1]).spec):
            together = spec.compile_ahead and not self.sampler.quick
            for done, round_ in group:
                shape = _shape_of(round_)
                self.sampler.progress(f"{doing} {shape}", share + 0.15 * done / len(rounds))
                on_host = [metric for metric in shape.open_metrics if metric not in later]
                metrics: Sequence[str] = [Metric.GPU_TIME] if on_device else on_host
                together = together and self._prepare(round_, metrics, check)
                self._take_turns(round_, metrics, check)
            if together:
                self._release(_slots_of(rounds), spec.timeout)

    def _prepare(self, round_: _Round, metrics: Sequence[str], check: bool) -> bool:
        """Return False if any worker fails. They share the GPU, so only wrong outputs count."""
        spec, timer = _shape_of(round_).spec, self.sampler.timer
        shapes = {slot: shape for shape, slot in _turns(round_, spec.processes)}
        requests = {
            slot: Prepare(slot.take(shapes[slot], timer, metrics, check)) for slot in shapes
        }
        answers = self.pool.ask_each(requests, spec.timeout)
        for slot, answer in answers.items():
            if _outcome(answer) is Outcome.WRONG:
                shapes[slot].give_up(answer)
        if False in answers.values() or Outcome.FAILED in map(_outcome, answers.values()):
            self._release(shapes, spec.timeout)
            return False
        return True

    def _release(self, slots: Iterable[Slot], timeout: float) -> None:
        self.pool.ask_living({slot: Release(slot.suite) for slot in slots}, timeout)

    def _take_turns(self, round_: _Round, metrics: Sequence[str], check: bool) -> None:
        guard = self.sampler.guard if _shape_of(round_).spec.on_gpu else Guard(None)
        given_up = {shape for shape in round_ if not shape.open_metrics}
        for shape, slot in _turns(round_, self.sampler.processes(_shape_of(round_))):
            if shape in given_up:
                continue
            request = slot.take(shape, self.sampler.timer, metrics, check)
            ask = partial(self._ask, slot, request, shape.spec.timeout)
            answer, disturbances = guard.watch(ask, self.pool.pids_on_gpu, repeatable=bool(metrics))
            if isinstance(answer, Problem):
                # A shape that has not passed its check in every process gets no value at all.
                shape.give_up(answer, shape.metrics if check else metrics)
                given_up.add(shape)
            else:
                shape.add(answer, disturbances, check)
        for shape in round_:
            self.sampler.finish(shape, metrics)

    def _ask(self, slot: Slot, request: Take, timeout: float) -> Sample | Problem:
        """If memory runs out, ask a new worker, since an earlier shape may have leaked it."""
        answer: Sample | Problem = self.pool.ask(slot, request, timeout)
        if isinstance(answer, Problem) and answer.out_of_memory:
            answer = self.pool.ask(slot, request, timeout)
        return answer

    def take_first_calls(self, planned: Sequence[_Round]) -> None:
        """First calls run one at a time, except those that are known to compile on one core."""
        rounds, progress = _unfinished(planned, Metric.FIRST_CALL), self.sampler.progress
        self.pool.dismiss({*_slots_of(planned)} - {*_slots_of(rounds)})
        left = Counter({shape: len(slots) for round_ in rounds for shape, slots in round_.items()})
        width, later = max(1, min(usable_cores() // 2, MOST_WORKERS)), []
        for done, round_ in enumerate(rounds):
            spec = _shape_of(round_).spec
            progress(f"timing the first call of {spec.name}", 0.6 + 0.3 * done / len(rounds))
            for turn in _turns(round_, spec.processes):
                on_one_core = self.sampler.compiles_on_one_core.get(spec.name)
                if spec.compile_ahead and width > 1 and on_one_core:
                    later.append(turn)
                else:
                    self._first_calls([turn], left)
        for start in range(0, len(later), width):
            progress("timing first calls side by side", 0.9 + 0.09 * start / len(later))
            self._first_calls(later[start : start + width], left)

    def _first_calls(self, turns: Sequence[tuple[Shape, Slot]], left: Counter[Shape]) -> None:
        """Take these at the same time. `left` counts the first calls that each shape still has."""
        sampler, metric = self.sampler, Metric.FIRST_CALL
        shapes = {slot: shape for shape, slot in turns if metric in shape.open_metrics}
        requests = {
            slot: slot.take(shapes[slot], sampler.timer, [metric], False) for slot in shapes
        }
        self.pool.fill(list(shapes))
        guard = sampler.guard if any(slot.on_gpu for slot in shapes) else Guard(None)
        with guard.watching(self.pool.pids_on_gpu) as disturbances:
            answers = self.pool.ask_each(requests, max(shape.spec.timeout for shape, _ in turns))
        for slot, shape in shapes.items():
            left[shape] -= 1
            if isinstance(answer := answers[slot], Problem):
                shape.give_up(explained_by(answer, disturbances), [metric])
            else:
                shape.add(answer, disturbances)
                compiles = answer.values.get(metric, 0) >= _COMPILE_SECONDS
                on_one_core = _ONE_CORE[0] <= answer.cores <= _ONE_CORE[1]
                sampler.compiles_on_one_core[shape.spec.name] = compiles and on_one_core
            if not (left[shape] and metric in shape.open_metrics):
                sampler.finish(shape, [metric])
        self.pool.dismiss(slot for _, slot in turns)


def _outcome(answer: object) -> Outcome:
    return answer.outcome if isinstance(answer, Problem) else Outcome.OK


def _shape_of(round_: _Round) -> Shape:
    return next(iter(round_))


def _turns(round_: _Round, processes: int) -> Iterator[tuple[Shape, Slot]]:
    for turn, (shape, slots) in alternating(list(round_.items()), processes):
        if turn < len(slots):
            yield shape, slots[turn]


def _slots_of(rounds: Iterable[_Round]) -> list[Slot]:
    """Return the slots in the order of their first turns."""
    orders = (_turns(round_, max(map(len, round_.values()))) for round_ in rounds if round_)
    return list(dict.fromkeys(slot for order in orders for _, slot in order))


def _unfinished(rounds: Iterable[_Round], metric: Metric | None = None) -> list[_Round]:
    narrowed = ({s: round_[s] for s in still_open(round_, metric)} for round_ in rounds)
    return [round_ for round_ in narrowed if round_]


def _first_shapes(shapes: Sequence[Shape], count: int) -> list[Shape]:
    """Return the first `count` shapes of each workload."""
    groups = itertools.groupby(shapes, lambda shape: shape.spec.name)
    return [shape for _, group in groups for shape in itertools.islice(group, count)]
