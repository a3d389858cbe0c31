"""The kernels of a call: their launches added up, and their names."""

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
# CuTe DSL names a kernel by its function's module and class, and then by all of its arguments.
_CUTE_DSL = re.compile(r"kernel_cutlass_(?:kernel_)?(\w+?)_(?:object_at|_*tensor|\d+$)")
# Inductor numbers its kernels by their places in the graph.
_NUMBERED = re.compile(r"^(triton_[a-z]+_fused\w*?)_\d+$")
_RETURN_TYPE = re.compile(r"^(void|std::enable_if<.*?>::type) ")
_WRAPPERS = re.compile(r"^(cutlass::(device_kernel|Kernel2?)<)([\w:]*enable_sm\w+<)?")


def added_times(spans: Iterable[_Span]) -> Iterator[tuple[_Span, int]]:
    """Give each span the time that it adds to those before it, which are sorted by their starts.

    A span begins with its start and its end. A kernel may start early, and wait for the last one.
    """
    reached = 0
    for span in spans:
        start, end = span[:2]
        yield span, end - max(start, reached) if end > reached else 0
        reached = max(reached, end)


def summed(
    launches: Iterable[Kernel], key: Callable[[Kernel], object] = attrgetter("identity")
) -> list[Kernel]:
    """Those with one key count as one kernel, which is otherwise as the first of them is."""
    return [
        replace(own[0], launches=sum(k.launches for k in own), seconds=sum(k.seconds for k in own))
        for own in _grouped(launches, key)
    ]


def typical(observations: Iterable[Iterable[Kernel]]) -> tuple[Kernel, ...]:
    """Each kernel's median over several calls or processes, slowest first."""
    kernels = (
        replace(
            own[0],
            launches=median_low(k.launches for k in own),
            seconds=median(k.seconds for k in own),
        )
        for own in _grouped(itertools.chain(*observations), attrgetter("identity"))
    )
    return tuple(sorted(kernels, key=lambda kernel: -kernel.seconds))


def agreed(processes: Sequence[Sequence[Kernel]], with_samples: bool = False) -> tuple[Kernel, ...]:
    """As `typical`. A kernel that tunes itself may differ between them, and then has no config."""

    def configs(name: str, kernels: Sequence[Kernel]) -> frozenset[object]:
        return frozenset(each.config for each in kernels if each.name == name)

    names = {each.name for kernels in processes for each in kernels}
    varying = {n for n in names if len({configs(n, own) for own in processes} - {frozenset()}) > 1}
    alike = [
        summed(replace(k, config=None) if k.name in varying else k for k in kernels)
        for kernels in processes
    ]
    if not with_samples:
        return typical(alike)
    times = [{kernel.identity: kernel.seconds for kernel in kernels} for kernels in alike]
    sampled = ((k, tuple(own.get(k.identity, 0.0) for own in times)) for k in typical(alike))
    return tuple(replace(k, seconds=median(samples), samples=samples) for k, samples in sampled)


def pooled(runs: Sequence[Sequence[Kernel]]) -> tuple[Kernel, ...]:
    """Join each kernel's samples from several runs. A run that did not launch it adds zeros."""
    kernels = {kernel.identity: kernel for run in runs for kernel in run}
    samples: dict[object, tuple[float, ...]] = dict.fromkeys(kernels, ())
    for run in filter(None, runs):
        own = {kernel.identity: kernel.samples for kernel in run}
        for identity in kernels:
            samples[identity] += own.get(identity, (0.0,) * len(run[0].samples))
    return tuple(replace(kernel, samples=samples[key]) for key, kernel in kernels.items())


def code_of(kernels: Iterable[Kernel]) -> str:
    """Equal for two calls that launch the same machine code in the same sizes. Empty if unknown."""
    launched: dict[object, float] = defaultdict(int)
    for each in kernels:
        if not (each.is_transfer or (each.config and each.config.code)):
            return ""
        launched[each.config or each.name] += each.launches
    listed = "".join(sorted(map(repr, launched.items())))
    return listed and hashlib.sha256(listed.encode()).hexdigest()[:12]


def short_name(name: str) -> str:
    """Without namespaces and arguments. One of torch's generic kernels keeps its operation."""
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
    """Instances of one template count as one kernel, under the full name of the longest."""
    ordered = sorted(kernels, key=lambda kernel: -kernel.seconds)
    return {name(each.name): each for each in summed(ordered, lambda k: name(k.name))}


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
    """An instance keeps this name when its function, or one that it takes, gains a parameter."""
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
    """A digest stands for the rest, so that long names which differ still do."""
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 7]}…{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def _grouped(kernels: Iterable[Kernel], key: Callable[[Kernel], object]) -> Iterable[list[Kernel]]:
    groups = defaultdict(list)
    for kernel in kernels:
        groups[key(kernel)].append(kernel)
    return groups.values()
