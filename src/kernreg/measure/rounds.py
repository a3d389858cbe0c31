"""A round: one shape on each of the releases that are measured together, with its workers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from kernreg.measure.pool import WorkerSlot
from kernreg.measure.shape import Shape, still_open
from kernreg.model.measurement import Metric, Timer
from kernreg.worker.messages import Take

_Side = TypeVar("_Side")
Slots = Sequence[WorkerSlot]
Round = Mapping[Shape, Slots]


def turns(round_: Round, processes: int) -> Iterator[tuple[Shape, WorkerSlot]]:
    for turn, (shape, slots) in alternating(list(round_.items()), processes):
        if turn < len(slots):
            yield shape, slots[turn]


def alternating(sides: Sequence[_Side], count: int) -> Iterator[tuple[int, _Side]]:
    """Yield each side with its turn: A B, B A, A B…, so that a drift moves all sides alike."""
    for turn in range(count):
        yield from ((turn, side) for side in sides[:: -1 if turn % 2 else 1])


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
