"""Reduce the trace of one run to its kernels, its device time and its wall time."""

import bisect
import math
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from kernreg.model.kernels import added_times, summed
from kernreg.model.measurement import Kernel
from kernreg.model.programs import Counted, ProgramFacts
from kernreg.tracing.records import Activity, Process
from kernreg.tracing.steady import Stretch, is_setting_up, steady_stretch

# A kernel that is launched in more sizes than this, as with a growing context, counts as one.
_MOST_SIZES = 64
# A process with less than this share of the busiest one's device time is left out, as a helper.
_HELPER = 0.05
# This many of a loop's longest stalls do not count, such as the capture of a CUDA graph.
_STALLS = 2
# Timers flush the L2 cache between calls by filling hundreds of megabytes of integers.
_FLUSH, _FLUSH_BLOCKS = re.compile(r"FillFunctor<(int|signed char)>"), 4096

# This gives the number of the cudaProfilerStart/Stop range that a launch lies in, or else 0.
_RangeOf = Callable[[Activity], int]


class Summary(NamedTuple):
    wall: float
    kernels: tuple[Kernel, ...]
    facts: ProgramFacts
    left_out: tuple[Kernel, ...] = ()

    @classmethod
    def of_whole_run(cls, seconds: float) -> "Summary":
        return cls(seconds, (), ProgramFacts(Counted.RUN, seconds))


@dataclass
class _Sums:
    launches: Counter[int] = field(default_factory=Counter)
    added: Counter[int] = field(default_factory=Counter)
    """The nanoseconds that each kernel adds. An overlap counts for the earlier kernel."""


@dataclass(eq=False)
class _Tally:
    """What one process has run on one GPU. Times are in nanoseconds."""

    kernels: list[Kernel]
    counted: Counted
    inside: _Sums = field(default_factory=_Sums)
    """The launches of the stretch that counts."""
    outside: _Sums = field(default_factory=_Sums)
    overlap: int = 0
    flushing: int = 0
    spans: dict[int, tuple[int, int]] = field(default_factory=dict)
    """The first start and the last end of each profiler range, or else of the counted stretch."""
    iterations: int = 0
    idle: int = 0
    stalls: list[int] = field(default_factory=list)
    """The longest idle times of single iterations, the longest first."""

    def add_iteration(self, idle: int) -> None:
        self.iterations += 1
        self.idle += idle
        self.stalls = sorted([*self.stalls, idle], reverse=True)[:_STALLS]

    @property
    def usual_idle(self) -> float:
        stalls = self.stalls[: self.iterations // 2]
        return (self.idle - sum(stalls)) / (self.iterations - len(stalls))

    def kernels_of(self, sums: _Sums, per: int = 1) -> Iterator[Kernel]:
        for number, count in sums.launches.items():
            seconds = sums.added[number] / per / 1e9
            yield replace(self.kernels[number], launches=count / per, seconds=seconds)


def summarise(trace: Path, seconds: float) -> Summary:
    """Summarise the trace of a run that took `seconds` in all. Raise Untraced if it has gaps."""
    processes = [Process.read(notes.parent) for notes in trace.glob("*/notes")]
    tallies = _tallies(processes, next((p.switches for p in processes if p.switches), ()))
    if not any(tally.inside.launches for tally in tallies):
        tallies = _tallies(processes, ())
    if not (busiest := max((tally.inside.added.total() for tally in tallies), default=0)):
        return Summary.of_whole_run(seconds)

    busy = [tally for tally in tallies if tally.inside.added.total() >= _HELPER * busiest]
    device = sum(tally.inside.added.total() for tally in busy)
    counted, iterations = max(tally.counted for tally in busy), 0
    length = _length(span for tally in busy for span in tally.spans.values())
    if counted is Counted.ITERATION and not busy[1:]:
        iterations = busy[0].iterations
        wall = device / iterations + busy[0].usual_idle
    else:
        counted = Counted.LOOPS if counted is Counted.ITERATION else counted
        wall = length - max(tally.flushing for tally in busy)

    kernels = (k for tally in busy for k in tally.kernels_of(tally.inside, iterations or 1))
    others = [k for tally in tallies for k in tally.kernels_of(tally.outside)]
    others += (k for tally in tallies if tally not in busy for k in tally.kernels_of(tally.inside))
    left_out = tuple(summed(kernel for kernel in others if not is_setting_up(kernel)))
    facts = ProgramFacts(
        counted,
        run_seconds=seconds,
        counted_seconds=length / 1e9,
        iterations=iterations,
        left_out_seconds=sum(kernel.seconds for kernel in left_out),
        overlap=sum(tally.overlap for tally in busy) / device,
        processes=len(busy),
    )
    return Summary(wall / 1e9, _few_sizes(summed(kernels)), facts, left_out)


def _tallies(processes: Iterable[Process], switches: Sequence[tuple[int, int]]) -> list[_Tally]:
    """Tally each GPU of each process. `switches` come from any process that has profiler ranges."""
    return [
        _tally(process, device, _ranges(process, switches) if switches else None)
        for process in processes
        for device in sorted({kernel.device for kernel in process.kernels})
    ]


def _ranges(process: Process, others: Sequence[tuple[int, int]]) -> _RangeOf:
    """Place a launch in its own process's ranges by its call, or in another's by its GPU time."""
    calls, times = [call for call, _ in process.switches], [time for _, time in others]

    def range_of(record: Activity) -> int:
        place = bisect.bisect(calls, record[3]) if calls else bisect.bisect(times, record[0])
        return place if place % 2 else 0

    return range_of


def _tally(process: Process, device: int, range_of: _RangeOf | None) -> _Tally:
    kernels, stretch = [traced.kernel for traced in process.kernels], None
    counted = Counted.RANGES if range_of else Counted.LAUNCHES
    if not range_of:
        launches = ((record[2], added) for record, added in added_times(process.launches(device)))
        if stretch := steady_stretch(kernels, launches):
            counted = Counted.ITERATION if stretch.marks else Counted.LOOPS
    first, end_of_stretch, marks = stretch or Stretch(0, sys.maxsize)
    tally, advances = _Tally(kernels, counted), [not is_setting_up(kernel) for kernel in kernels]
    flushes = {
        number for number, kernel in enumerate(kernels) if _is_flush(kernel) and any(advances)
    }
    place = busy = 0
    idle_before: int | None = None
    for record, added in added_times(process.launches(device)):
        start, end, number, _ = record
        place += advances[number]
        if number in marks and first <= place <= end_of_stretch:
            idle = max(start, end - added) - busy
            if idle_before is not None:
                tally.add_iteration(max(0, idle - idle_before))
            idle_before = idle
        busy += added
        span = range_of(record) if range_of else int(first <= place < end_of_stretch)
        if span:
            began, reached = tally.spans.get(span, (start, end))
            tally.spans[span] = began, max(reached, end)
            tally.overlap += end - start - added
            tally.flushing += added if number in flushes else 0
        sums = tally.inside if span and number not in flushes else tally.outside
        sums.launches[number] += 1
        sums.added[number] += added
    return tally


def _is_flush(kernel: Kernel) -> bool:
    is_large = kernel.config and math.prod(kernel.config.grid) >= _FLUSH_BLOCKS
    return bool(is_large and _FLUSH.search(kernel.name))


def _length(spans: Iterable[tuple[int, int]]) -> float:
    """Return the length of the union of these spans."""
    return math.fsum(added for _, added in added_times(sorted(spans)))


def _few_sizes(kernels: Sequence[Kernel]) -> tuple[Kernel, ...]:
    """Join the launches of each kernel that has very many grids."""
    varied = {
        name for name, count in Counter(k.name for k in kernels).items() if count > _MOST_SIZES
    }
    joined = (
        replace(k, config=k.config._replace(grid=())) if k.config and k.name in varied else k
        for k in kernels
    )
    return tuple(summed(joined))
