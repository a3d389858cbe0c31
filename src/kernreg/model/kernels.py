"""Adding up and averaging the kernels that a call launches, and shortening their names."""

import hashlib
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from operator import attrgetter
from statistics import median, median_low
from typing import Any, TypeVar

from kernreg.model.measurement import Kernel

_Span = TypeVar("_Span", bound=tuple[Any, ...])
_LONGEST_NAME = 64
# CuTe DSL builds a kernel's name from its module, its class and all of its arguments.
_CUTE_DSL = re.compile(r"kernel_cutlass_(?:kernel_)?(\w+?)_(?:object_at|_*tensor|\d+$)")
# Inductor ends a kernel's name with its position in the graph.
_NUMBERED = re.compile(r"^(triton_[a-z]+_fused\w*?)_\d+$")
_RETURN_TYPE = re.compile(r"^(void|std::enable_if<.*?>::type) ")
_WRAPPERS = re.compile(r"^(cutlass::(device_kernel|Kernel2?)<)([\w:]*enable_sm\w+<)?")


def added_times(spans: Iterable[_Span]) -> Iterator[tuple[_Span, int]]:
    """Yield each span with the busy time that it adds, so that overlapping time counts once.

    Each span is a tuple (start, end, ...), and the spans are sorted by their starts.
    """
    reached = 0
    for span in spans:
        start, end = span[:2]
        yield span, end - max(start, reached) if end > reached else 0
        reached = max(reached, end)


def summed(
    launches: Iterable[Kernel], key: Callable[[Kernel], object] = attrgetter("identity")
) -> list[Kernel]:
    """Add up the launches and times of kernels with equal keys. Other fields are the first's."""
    return [
        replace(
            group[0],
            launches=sum(kernel.launches for kernel in group),
            seconds=sum(kernel.seconds for kernel in group),
        )
        for group in _grouped(launches, key)
    ]


def typical(observations: Iterable[Iterable[Kernel]]) -> tuple[Kernel, ...]:
    """Return each kernel's median over several calls or processes, the slowest kernel first."""
    kernels = (
        replace(
            group[0],
            launches=median_low(k.launches for k in group),
            seconds=median(k.seconds for k in group),
        )
        for group in _grouped(itertools.chain(*observations), attrgetter("identity"))
    )
    return tuple(sorted(kernels, key=lambda kernel: -kernel.seconds))


def agreed(processes: Sequence[Sequence[Kernel]], with_samples: bool = False) -> tuple[Kernel, ...]:
    """Return each kernel's median over the processes, the slowest kernel first.

    An autotuned kernel loses its launch config if the processes chose different ones.
    """

    def is_tuned(name: str) -> bool:
        configs = {frozenset(k.config for k in kernels if k.name == name) for kernels in processes}
        return len(configs - {frozenset()}) > 1

    tuned = set(filter(is_tuned, {kernel.name for kernels in processes for kernel in kernels}))
    processes = [
        summed(replace(k, config=None) if k.name in tuned else k for k in kernels)
        for kernels in processes
    ]
    if not with_samples:
        return typical(processes)
    times = [{kernel.identity: kernel.seconds for kernel in kernels} for kernels in processes]
    sampled = ((k, tuple(t.get(k.identity, 0.0) for t in times)) for k in typical(processes))
    return tuple(replace(k, seconds=median(samples), samples=samples) for k, samples in sampled)


def pooled(runs: Sequence[Sequence[Kernel]]) -> tuple[Kernel, ...]:
    """Join each kernel's samples from several runs. A run that did not launch it adds zeros."""
    kernels = {kernel.identity: kernel for run in runs for kernel in run}
    samples: dict[object, tuple[float, ...]] = dict.fromkeys(kernels, ())
    for run in filter(None, runs):
        launched = {kernel.identity: kernel.samples for kernel in run}
        for identity in kernels:
            samples[identity] += launched.get(identity, (0.0,) * len(run[0].samples))
    return tuple(replace(kernel, samples=samples[key]) for key, kernel in kernels.items())


def code_of(kernels: Iterable[Kernel]) -> str:
    """Return a digest of a call's machine code and launch sizes, or "" if any code is unknown."""
    launched: dict[object, float] = defaultdict(int)
    for kernel in kernels:
        if not (kernel.is_transfer or (kernel.config and kernel.config.code)):
            return ""
        launched[kernel.config or kernel.name] += kernel.launches
    listed = "".join(sorted(map(repr, launched.items())))
    return listed and hashlib.sha256(listed.encode()).hexdigest()[:12]


@lru_cache(4096)
def short_name(name: str) -> str:
    """Drop namespaces and arguments, but keep the operation of one of torch's generic kernels."""
    if generated := _CUTE_DSL.match(name):
        return _cut(re.sub(r"^[a-z\d_]+(?=[A-Z])", "", generated[1]))
    head, arguments = re.split(r"[<(]|$", _bare(name), maxsplit=1)
    short = head.rpartition("::")[2].strip() or name
    operations = re.findall(
        r"\w+Functor\w*|\w+(?:_kernel_cuda|_kernel_impl|KernelImpl)\b", arguments
    )
    return f"{short}[{operations[-1]}]" if operations and "at::native" in head else _cut(short)


def by_short_name(
    kernels: Iterable[Kernel], name: Callable[[str], str] = short_name
) -> dict[str, Kernel]:
    """Add up the instances of each template. The sum has the full name of the slowest instance."""
    ordered = sorted(kernels, key=lambda kernel: -kernel.seconds)
    return {name(total.name): total for total in summed(ordered, lambda k: name(k.name))}


@lru_cache(4096)
def family_of(name: str) -> str:
    """Return the short name of the template, which for CUTLASS lies inside generic wrappers."""
    return short_name(_NUMBERED.sub(r"\1", _WRAPPERS.sub("", _bare(name))))


def qualified_name(name: str) -> str:
    """Return the template's name with its namespaces or modules, and without its arguments."""
    if generated := _CUTE_DSL.match(name):
        return generated[1]
    return re.split(r"[<(]", _WRAPPERS.sub("", _bare(name)), maxsplit=1)[0]


def without_parameters(name: str) -> str:
    """Drop all parameter lists, so that the name stays the same when a parameter is added."""
    kept: list[str] = []
    depth = 0
    for piece in re.split(r"([()])", _bare(name)):
        follows_a_name = kept and (kept[-1][-1].isalnum() or kept[-1][-1] in "_>")
        if depth or (piece == "(" and follows_a_name):
            depth += (piece == "(") - (piece == ")")
        elif piece:
            kept.append(piece)
    return "".join(kept)


def _bare(name: str) -> str:
    return _RETURN_TYPE.sub("", name.replace("(anonymous namespace)::", ""))


def _cut(name: str) -> str:
    """Shorten a long name, and end it with a digest so that different names stay different."""
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 7]}…{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def _grouped(kernels: Iterable[Kernel], key: Callable[[Kernel], object]) -> Iterable[list[Kernel]]:
    groups = defaultdict(list)
    for kernel in kernels:
        groups[key(kernel)].append(kernel)
    return groups.values()
