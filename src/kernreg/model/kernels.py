"""The kernels of a call: their launches added up, and their names."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from operator import attrgetter
from statistics import median, median_low

from kernreg.model.measurement import Kernel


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


def by_short_name(kernels: Iterable[Kernel]) -> dict[str, Kernel]:
    """Instances of one template count as one kernel, under the full name of the longest."""
    ordered = sorted(kernels, key=lambda kernel: -kernel.seconds)
    return {short_name(each.name): each for each in summed(ordered, lambda k: short_name(k.name))}


def short_name(name: str) -> str:
    """Without namespaces and arguments. One of torch's generic kernels keeps its operation."""
    head, arguments = re.split(r"[<(]|$", name.replace("(anonymous namespace)", ""), maxsplit=1)
    short = head.removeprefix("void ").rpartition("::")[2].strip() or name
    operations = re.findall(r"\w+Functor\w*|\w+_kernel_(?:cuda|impl)\b", arguments)
    return f"{short}[{operations[-1]}]" if operations and "at::native" in head else short


def _grouped(kernels: Iterable[Kernel], key: Callable[[Kernel], object]) -> Iterable[list[Kernel]]:
    groups = defaultdict(list)
    for kernel in kernels:
        groups[key(kernel)].append(kernel)
    return groups.values()
