"""From the trace of one run to its kernels, its device time and its wall time."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from kernreg.model.kernels import summed
from kernreg.model.measurement import Kernel
from kernreg.model.programs import Counted, ProgramFacts
from kernreg.stats import trimmed_mean
from kernreg.tracing.records import Process, Record
from kernreg.tracing.steady import Part, is_setting_up, steady_part

# A kernel that is launched in more sizes than this, as with a growing context, counts as one.
_MOST_SIZES = 64
# The typical idle time of an iteration is that of the last ones.
_MOST_ITERATIONS = 100_000
# A process with less than this share of the busiest one's device time only helps it.
_HELPER = 0.05


class Summary(NamedTuple):
    wall: float
    kernels: tuple[Kernel, ...]
    facts: ProgramFacts

    @classmethod
    def of_whole_run(cls, seconds: float) -> "Summary":
        return cls(seconds, (), ProgramFacts(Counted.RUN, seconds))


@dataclass
class _Tally:
    """What one process has run on one GPU. Times are in nanoseconds."""

    kernels: list[Kernel]
    counted: Counted
    launches: Counter[int] = field(default_factory=Counter)
    added: Counter[int] = field(default_factory=Counter)
    """The time that each kernel adds. Where two overlap, that time goes to the earlier one."""
    overlap: int = 0
    left_out: int = 0
    spans: dict[int, tuple[int, int]] = field(default_factory=dict)
    """The first start and the last end in each of the profiler's ranges, or else of all."""
    iterations: int = 0
    idle_times: deque[int] = field(default_factory=lambda: deque(maxlen=_MOST_ITERATIONS))


def summarise(trace: Path, seconds: float) -> Summary:
    """Summarise the folder of a run that took these seconds in all. Raises Untraced."""
    processes = [Process.read(folder) for folder in trace.iterdir()]
    tallies = _tallies(processes, by_ranges=any(process.switches for process in processes))
    if not any(tally.launches for tally in tallies):
        tallies = _tallies(processes, by_ranges=False)
    if not (busiest := max((tally.added.total() for tally in tallies), default=0)):
        return Summary.of_whole_run(seconds)

    busy = [tally for tally in tallies if tally.added.total() >= _HELPER * busiest]
    device = sum(tally.added.total() for tally in busy)
    left_out = sum(tally.added.total() + tally.left_out for tally in tallies) - device
    counted, iterations = max(tally.counted for tally in busy), 0
    if counted is Counted.ITERATION and not busy[1:]:
        # One stall, as when a CUDA graph is captured after a few iterations, must not count.
        iterations = busy[0].iterations
        wall = device / iterations + trimmed_mean(busy[0].idle_times)
    else:
        counted = Counted.LOOPS if counted is Counted.ITERATION else counted
        wall = _length(span for tally in busy for span in tally.spans.values())
    per = iterations or 1
    kernels = (
        replace(tally.kernels[n], launches=count / per, seconds=tally.added[n] / per / 1e9)
        for tally in busy
        for n, count in tally.launches.items()
    )
    overlap = sum(tally.overlap for tally in busy) / device
    facts = ProgramFacts(counted, seconds, iterations, left_out / 1e9, overlap, len(busy))
    return Summary(wall / 1e9, _few_sizes(summed(kernels)), facts)


def _tallies(processes: Iterable[Process], *, by_ranges: bool) -> list[_Tally]:
    return [
        _tally(process, device, by_ranges)
        for process in processes
        for device in sorted({kernel.device for kernel in process.kernels})
    ]


def _tally(process: Process, device: int, by_ranges: bool) -> _Tally:
    kernels, part = [traced.kernel for traced in process.kernels], None
    counted = Counted.RANGES if by_ranges else Counted.LAUNCHES
    if not by_ranges:
        launches = ((record[2], added) for record, added in _added(process.launches(device)))
        if part := steady_part(kernels, launches):
            counted = Counted.ITERATION if part.marks else Counted.LOOPS
    first, end_of_part, marks = part or Part(0, 1 << 62)
    tally, steps = _Tally(kernels, counted), [not is_setting_up(kernel) for kernel in kernels]
    place = busy = 0
    idle_before: int | None = None
    for (start, end, number, call), added in _added(process.launches(device)):
        place += steps[number]
        if number in marks and first <= place <= end_of_part:
            idle = end - added - busy
            if idle_before is not None:
                tally.iterations += 1
                tally.idle_times.append(max(0, idle - idle_before))
            idle_before = idle
        busy += added
        if span := process.range_of(call) if by_ranges else first <= place < end_of_part:
            tally.launches[number] += 1
            tally.added[number] += added
            tally.overlap += end - start - added
            began, reached = tally.spans.get(span, (start, end))
            tally.spans[span] = began, max(reached, end)
        else:
            tally.left_out += added
    return tally


def _added(launches: Iterable[Record]) -> Iterator[tuple[Record, int]]:
    """Give each launch the time that it adds to the launches before it."""
    reached = 0
    for record in launches:
        start, end = record[:2]
        yield record, end - max(start, reached) if end > reached else 0
        reached = max(reached, end)


def _length(spans: Iterable[tuple[int, int]]) -> float:
    """Return the length of their union."""
    return math.fsum(added for _, added in _added((*span, 0, 0) for span in sorted(spans)))


def _few_sizes(kernels: Iterable[Kernel]) -> tuple[Kernel, ...]:
    named = defaultdict(list)
    for kernel in kernels:
        named[kernel.name].append(kernel)
    return tuple(
        summed(
            replace(k, config=k.config._replace(grid=())) if k.config and own[_MOST_SIZES:] else k
            for own in named.values()
            for k in own
        )
    )
