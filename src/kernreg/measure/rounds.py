"""A round: one shape on each of the releases that are measured together, with its workers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from kernreg.measure.pool import WorkerSlot
from kernreg.measure.shape import Shape, still_open
from kernreg.model.measurement import Metric, Timer
from kernreg.worker.messages import Take

Slots = Sequence[WorkerSlot]
Round = Mapping[Shape, Slots]


def turns(round_: Round, processes: int) -> Iterator[tuple[Shape, WorkerSlot]]:
    """A B, B A, A B…, so that no side is always the first."""
    for turn in range(processes):
        for shape, slots in list(round_.items())[:: -1 if turn % 2 else 1]:
            if turn < len(slots):
                yield shape, slots[turn]


def take(slot: WorkerSlot, shape: Shape, timer: Timer, metrics: Sequence[str], check: bool) -> Take:
    suite, name = slot.start.suite, shape.spec.name
    return Take(suite, name, shape.params, tuple(metrics), timer, check, shape.renews)


def unfinished(rounds: Iterable[Round], metric: Metric | None = None) -> list[Round]:
    narrowed = ({shape: each[shape] for shape in still_open(each, metric)} for each in rounds)
    return [round_ for round_ in narrowed if round_]


def slots_of(rounds: Iterable[Round]) -> list[WorkerSlot]:
    """In the order of their first turns."""
    orders = (turns(each, max(map(len, each.values()))) for each in rounds if each)
    return list(dict.fromkeys(slot for each in orders for _, slot in each))


def any_of(round_: Round) -> Shape:
    return next(iter(round_))
