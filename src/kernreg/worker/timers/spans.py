"""From a device's activity records to the time of one call. Pure functions of numbers."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import quantiles
from typing import NamedTuple

from kernreg.model.kernels import added_times, summed, typical
from kernreg.model.measurement import Kernel, LaunchConfig

# For a kernel's name, its launches in the order of one call.
Configs = Mapping[str, Sequence[LaunchConfig]]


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
    """The 20th, 50th and 80th. None of a single value."""
    if len(values) < 2:
        return ()
    deciles = quantiles(values, n=10, method="inclusive")
    return deciles[1], deciles[4], deciles[7]


def split_calls(spans: Iterable[Span], opener: str, closer: str) -> list[list[Span]]:
    """The spans between each opening marker and the closing one. Unmarked calls are dropped."""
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
    """The length of the union: overlapping work counts once, and gaps not at all."""
    return sum(added for _, added in added_times(sorted(spans))) / 1e9


def summarise(
    calls: Sequence[Sequence[Span]], average: Callable[[Sequence[float]], float], configs: Configs
) -> DeviceTime:
    times = [busy_seconds(call) for call in calls]
    # A kernel that is not launched as often as it was recorded to be has no config in any call.
    traced = [Counter(span.name for span in call) for call in calls]
    configs = {n: own for n, own in configs.items() if all(t[n] == len(own) for t in traced)}
    return DeviceTime(
        seconds=average(times),
        percentiles=percentiles(times),
        kernels=typical(summed(_kernels(call, configs)) for call in calls),
    )


def _kernels(call: Sequence[Span], configs: Configs) -> Iterator[Kernel]:
    coming = {name: iter(own) for name, own in configs.items()}
    for span, added in added_times(sorted(call)):
        config = next(coming[span.name]) if span.name in coming else None
        yield Kernel(span.name, 1, added / 1e9, config=config)
