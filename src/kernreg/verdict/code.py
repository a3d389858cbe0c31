"""Which kernels differ between two versions, and which of those are worth measuring.

Equal code nearly proves equal time on the device. Worse figures are only a hint.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from kernreg.model.kernels import family_of, without_parameters
from kernreg.model.measurement import Kernel, Params
from kernreg.model.targets import Target

_GROWTH_PERCENT = 10


class Flag(StrEnum):
    SPILLS = "spills"
    OCCUPANCY = "occupancy"
    GROWS = "grows"
    PTX = "ptx"


@dataclass(frozen=True)
class Difference:
    """One kernel that has other code or sizes, or that only one side has."""

    before: Kernel | None
    after: Kernel | None
    flags: tuple[Flag, ...] = ()
    workloads: tuple[str, ...] = ()
    """The workloads that are known to launch it."""
    shapes: tuple[Params, ...] = ()
    """If it comes from compiling one workload, the shapes at which that launches it."""

    @property
    def name(self) -> str:
        return next(kernel.name for kernel in (self.after, self.before) if kernel)

    @property
    def weight(self) -> tuple[bool, bool, int, float]:
        """The sort key by which a report picks one instance of a family to show."""
        then, now = (kernel and kernel.config for kernel in (self.before, self.after))
        growth = now.instructions / max(1, then.instructions) if then and now else 0
        return bool(self.flags), bool(self.workloads), len(self.flags), growth


@dataclass(frozen=True)
class Family:
    """The instances of one template that differ, the heaviest first."""

    name: str
    differences: Sequence[Difference]

    @property
    def flags(self) -> list[Flag]:
        return [flag for flag in Flag if any(flag in own.flags for own in self.differences)]

    @property
    def workloads(self) -> list[str]:
        return sorted({name for own in self.differences for name in own.workloads})


def differences_between(
    base: Sequence[Kernel], head: Sequence[Kernel], target: Target
) -> list[Difference]:
    """Kernels are matched by name. One that only got another name is no difference."""
    named: dict[str, tuple[list[Kernel], list[Kernel]]] = defaultdict(lambda: ([], []))
    for side, kernels in enumerate((base, head)):
        for kernel in sorted(kernels, key=_essence):
            named[without_parameters(kernel.name)][side].append(kernel)
    in_base, in_head = set(map(_essence, base)), set(map(_essence, head))
    found = []
    for then, now in named.values():
        old, new = (
            (set(map(_essence, then)), set(map(_essence, now)))
            if then and now
            else (in_base, in_head)
        )
        gone = (kernel for kernel in then if _essence(kernel) not in new)
        come = (kernel for kernel in now if _essence(kernel) not in old)
        for before, after in itertools.zip_longest(gone, come):
            found.append(Difference(before, after, _flags(before, after, target)))
    return found


def merged(differences: Iterable[Difference]) -> list[Difference]:
    """Join the shapes of a workload at which a kernel differs in the same way."""
    shapes: dict[Difference, list[Params]] = defaultdict(list)
    for difference in differences:
        shapes[replace(difference, shapes=())] += difference.shapes
    return [replace(difference, shapes=tuple(own)) for difference, own in shapes.items()]


def families_of(differences: Iterable[Difference]) -> list[Family]:
    """Return first the families with worse figures, and then those that a workload launches."""
    families = defaultdict(list)
    for difference in sorted(differences, key=lambda own: own.weight, reverse=True):
        families[family_of(difference.name)].append(difference)
    found = list(itertools.starmap(Family, families.items()))
    return sorted(found, key=lambda family: (not family.flags, not family.workloads))


def _essence(kernel: Kernel) -> tuple[object, ...]:
    """Return a kernel's identity without its name. It sorts kernels of a like size together."""
    assert kernel.config
    return kernel.config.instructions, kernel.config, kernel.launches


def _flags(before: Kernel | None, after: Kernel | None, target: Target) -> tuple[Flag, ...]:
    if not (before and after and (then := before.config) and (now := after.config)):
        return ()
    if not (then.block and now.block):  # One side's launch bounds give the block of both.
        then, now = (own._replace(block=then.block or now.block) for own in (then, now))
    holds = {
        Flag.SPILLS: now.local > then.local,
        Flag.OCCUPANCY: target.sm and target.resident_warps(now) < target.resident_warps(then),
        Flag.GROWS: 100 * now.instructions >= (100 + _GROWTH_PERCENT) * then.instructions > 0,
    }
    return tuple(flag for flag in holds if holds[flag])
