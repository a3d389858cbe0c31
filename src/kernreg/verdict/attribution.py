"""Splitting the difference between two lists of kernels by kind and by family."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from kernreg.model.kernels import by_short_name, family_of, short_name
from kernreg.model.kinds import KernelKind, kind_of
from kernreg.model.measurement import Kernel

# A kernel has a part in a change if it accounts for this share of it.
PART = 0.1
# Averages over the iterations of a program may differ by this much, although its launches do not.
_SAME_COUNT = 0.005


class KernelChange(NamedTuple):
    before: Kernel | None
    after: Kernel | None

    @property
    def latest(self) -> Kernel:
        kernel = self.after or self.before
        assert kernel
        return kernel

    @property
    def gain(self) -> float:
        """The seconds that it has gained."""
        then, now = (kernel.seconds if kernel else 0.0 for kernel in self)
        return now - then


class Group(NamedTuple):
    """Kernels of one kind that do the same work on both sides. Either side may have none."""

    kind: KernelKind
    before: Sequence[Kernel]
    after: Sequence[Kernel]

    @property
    def gain(self) -> float:
        return total(self.after) - total(self.before)

    @property
    def launches(self) -> float:
        return max(self.counts) or 1

    @property
    def changes(self) -> list[KernelChange]:
        """Its kernels in pairs, the largest change first."""
        changes = paired(self.before, self.after, family_of)
        return sorted(changes, key=lambda change: -abs(change.gain))

    @property
    def families(self) -> set[str]:
        return {family_of(kernel.name) for kernel in (*self.before, *self.after)}

    @property
    def counts(self) -> tuple[float, float]:
        """Its launches before and after."""
        return sum(k.launches for k in self.before), sum(k.launches for k in self.after)

    @property
    def is_launched_as_often(self) -> bool:
        return math.isclose(*self.counts, rel_tol=_SAME_COUNT)

    def split(
        self, key: Callable[[Kernel], object], keeps: Callable[["Group"], object]
    ) -> tuple[list["Group"], "Group"]:
        """Group by `key`. Return the groups on both sides that `keeps` accepts, and the rest."""
        sides: dict[object, tuple[list[Kernel], list[Kernel]]] = defaultdict(lambda: ([], []))
        for at, side in enumerate((self.before, self.after)):
            for kernel in side:
                sides[key(kernel)][at].append(kernel)
        groups = {name: Group(self.kind, *own) for name, own in sides.items() if all(own)}
        kept = {name: group for name, group in groups.items() if keeps(group)}
        rest = ([k for k in side if key(k) not in kept] for side in (self.before, self.after))
        return list(kept.values()), Group(self.kind, *rest)


class Attribution(NamedTuple):
    """A change of some time, split into the kinds of its kernels and the rest."""

    before: float
    after: float
    kinds: Sequence[Group]
    """A group for each kind, the largest change first."""

    @property
    def off_device(self) -> float:
        """The seconds of the change during which no kernel ran."""
        return self.after - self.before - sum(group.gain for group in self.kinds)

    def share(self, seconds: float) -> float:
        """Return a share of the later time, so that all shares add up to the loss of throughput."""
        return seconds / self.after if self.after else 0.0

    def matters(self, seconds: float) -> bool:
        return abs(seconds) >= PART * abs(self.after - self.before)


def attribute(
    before: Sequence[Kernel], after: Sequence[Kernel], times: tuple[float, float] | None = None
) -> Attribution:
    """Split the change between two wall `times`, or else that of the kernels' own sum."""
    groups = [
        Group(kind, *([k for k in side if kind_of(k.name) is kind] for side in (before, after)))
        for kind in dict.fromkeys(kind_of(kernel.name) for kernel in (*before, *after))
    ]
    groups.sort(key=lambda group: -abs(group.gain))
    return Attribution(*(times or (total(before), total(after))), groups)


def like_for_like(
    group: Group, *, by_size: bool = False, as_often: bool = True
) -> tuple[list[Group], Group]:
    """Return each family that is launched `as_often` as it was, and all of the others together.

    With `by_size`, each kernel that kept its name and its sizes is first a group of its own.
    """

    def keeps(own: Group) -> bool:
        return own.is_launched_as_often or not as_often

    instances, rest = group.split(name_and_sizes, keeps) if by_size else ([], group)
    families, rest = rest.split(lambda kernel: family_of(kernel.name), keeps)
    return instances + families, rest


def name_and_sizes(kernel: Kernel) -> object:
    return kernel.name, kernel.config and (kernel.config.grid, kernel.config.block)


def paired(
    before: Sequence[Kernel], after: Sequence[Kernel], name: Callable[[str], str] = short_name
) -> list[KernelChange]:
    """Pair the kernels that are launched just as they were, and the rest by their short names."""
    later = {kernel.identity: kernel for kernel in after if kernel.config}
    kept = {k.identity: KernelChange(k, later[k.identity]) for k in before if k.identity in later}
    then, now = (
        by_short_name((k for k in side if k.identity not in kept), name) for side in (before, after)
    )
    return [*kept.values(), *(KernelChange(then.get(n), now.get(n)) for n in {**then, **now})]


def total(kernels: Iterable[Kernel]) -> float:
    return sum(kernel.seconds for kernel in kernels)
