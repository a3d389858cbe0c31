"""First calls: one at a time, but for those that are known to compile on one core each."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from kernreg.environment.machine import usable_cores
from kernreg.measure.guard import Guard, explained_by
from kernreg.measure.pool import MOST_WORKERS, Pool, WorkerSlot
from kernreg.measure.rounds import Round, Slots, any_of, slots_of, take, turns, unfinished
from kernreg.measure.shape import Shape
from kernreg.model.measurement import Metric, Timer
from kernreg.system.terminal import Progress
from kernreg.worker.messages import Problem, Sample

# A first call that keeps this many cores busy, for this long, compiles on one core. A shorter one
# mostly waits for the driver, and would wait longer beside others.
_ONE_CORE, _COMPILES = (0.7, 1.3), 0.5
_METRICS = [Metric.FIRST_CALL]

_Turn = tuple[Shape, WorkerSlot]


@dataclass(frozen=True)
class FirstCalls:
    pool: Pool
    timer: Timer
    guard: Guard
    on_one_core: dict[str, bool]
    """For each workload whose first call has been taken, whether that compiled on one core."""
    finish: Callable[[Shape, Slots, Sequence[str]], None]
    _to_come: Counter[Shape] = field(default_factory=Counter)

    def take(self, planned: Sequence[Round], progress: Progress) -> None:
        rounds = unfinished(planned, Metric.FIRST_CALL)
        self.pool.dismiss({*slots_of(planned)} - {*slots_of(rounds)})
        width, later = max(1, min(usable_cores() // 2, MOST_WORKERS)), []
        for done, round_ in enumerate(rounds):
            spec = any_of(round_).spec
            progress(f"timing the first call of {spec.name}", 0.6 + 0.3 * done / len(rounds))
            self._to_come.update({shape: len(slots) for shape, slots in round_.items()})
            for turn in turns(round_, spec.processes):
                if spec.compile_ahead and width > 1 and self.on_one_core.get(spec.name):
                    later.append(turn)
                else:
                    self._at_once([turn])
        for start in range(0, len(later), width):
            progress("timing first calls side by side", 0.9 + 0.09 * start / len(later))
            self._at_once(later[start : start + width])

    def _at_once(self, batch: Sequence[_Turn]) -> None:
        shapes = {slot: shape for shape, slot in batch if Metric.FIRST_CALL in shape.open_metrics}
        requests = {s: take(s, shape, self.timer, _METRICS, False) for s, shape in shapes.items()}
        self.pool.fill(list(shapes))
        guard = self.guard if any(slot.start.on_gpu for slot in shapes) else Guard(None)
        with guard.watching(self.pool.pids_on_gpu) as disturbances:
            answers = self.pool.ask_each(requests, max(shape.spec.timeout for shape, _ in batch))
        for slot, shape in shapes.items():
            self._to_come[shape] -= 1
            if isinstance(answer := answers[slot], Problem):
                shape.give_up(_METRICS, explained_by(answer, disturbances))
            else:
                shape.add(answer, disturbances)
                self.on_one_core[shape.spec.name] = _compiles_on_one_core(answer)
            if not (self._to_come[shape] and Metric.FIRST_CALL in shape.open_metrics):
                self.finish(shape, [slot], _METRICS)
        self.pool.dismiss(slot for _, slot in batch)


def _compiles_on_one_core(sample: Sample) -> bool:
    fewest, most = _ONE_CORE
    return sample.values.get(Metric.FIRST_CALL, 0) >= _COMPILES and fewest <= sample.cores <= most
