"""Computing the device time of a call, and of its kernels, from a trace's activity records."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import quantiles
from typing import NamedTuple

from kernreg.model.kernels import added_times, summed, typical
from kernreg.model.measurement import Kernel, LaunchConfig

# This maps a kernel's name to its launches, in the order in which one call makes them.
_Configs = Mapping[str, Sequence[LaunchConfig]]


class Span(NamedTuple):
    """A kernel, copy or memset, in nanoseconds: a float cannot hold a timestamp that finely."""

    start: int
    end: int
    name: str


@dataclass(frozen=True)
class DeviceTime:
    seconds: float
    kernels: tuple[Kernel, ...] = ()
    percentiles: tuple[float, ...] = ()


def percentiles(values: Sequence[float]) -> tuple[float, ...]:
    """Return the 20th, 50th and 80th percentiles, or nothing for a single value."""
    if len(values) < 2:
        return ()
    deciles = quantiles(values, n=10, method="inclusive")
    return deciles[1], deciles[4], deciles[7]


def split_calls(spans: Iterable[Span], opener: str, closer: str) -> list[list[Span]]:
    """Return the spans between each pair of markers. A call that has lost a marker is dropped."""
    calls = []
    current: list[Span] | None = None
    for span in sorted(spans):
        if opener in span.name:
            current = []
        elif current is not None and closer in span.name:
            calls.append(current)
            current = None
        elif current is not None:
            current.append(span)
    return calls


def busy_seconds(spans: Iterable[Span]) -> float:
    """Return the length of the spans' union: overlaps count once, and gaps not at all."""
    return sum(added for _, added in added_times(sorted(spans))) / 1e9


def summarise(
    calls: Sequence[Sequence[Span]], average: Callable[[Sequence[float]], float], configs: _Configs
) -> DeviceTime:
    times = [busy_seconds(call) for call in calls]
    # Launches are matched by their order, which fails if a kernel's count differs in any call.
    counts = [Counter(span.name for span in call) for call in calls]
    configs = {name: c for name, c in configs.items() if all(n[name] == len(c) for n in counts)}
    return DeviceTime(
        seconds=average(times),
        percentiles=percentiles(times),
        kernels=typical(summed(_kernels(call, configs)) for call in calls),
    )


def _kernels(call: Sequence[Span], configs: _Configs) -> Iterator[Kernel]:
    coming = {name: iter(launches) for name, launches in configs.items()}
    for span, added in added_times(sorted(call)):
        config = next(coming[span.name]) if span.name in coming else None
        yield Kernel(span.name, 1, added / 1e9, config=config)
