"""A diff of machine code, in words. It says what is worth measuring, and never what is slower."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from kernreg.model.code import Binaries, Compiled
from kernreg.model.kernels import family_of, without_parameters
from kernreg.model.targets import Target, driver_for
from kernreg.report import kernels
from kernreg.text import clipped, counted, some
from kernreg.verdict.code import (
    Difference,
    Family,
    Flag,
    differences_between,
    families_of,
    merged,
)

_FLAGS = {
    Flag.SPILLS: "spills more",
    Flag.OCCUPANCY: "loses occupancy",
    Flag.GROWS: "grows",
    Flag.PTX: "is now PTX alone",
}
_NOTHING = "it launches no kernel of Triton or of a tvm-ffi JIT"


@dataclass(frozen=True)
class CodeDiff:
    labels: tuple[str, str]
    target: Target
    binaries: tuple[Binaries, Binaries]
    launchers: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The workloads that are known to launch a compiled kernel, by its name without parameters."""
    compiled: tuple[Compiled, Compiled] = (Compiled(), Compiled())
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The workloads that were not tried, each with the reason."""
    notes: Sequence[str] = ()
    doubts: Sequence[str] = ()

    @cached_property
    def in_binaries(self) -> list[Difference]:
        base, head = self.binaries
        as_ptx, found = {without_parameters(kernel.name) for kernel in head.ptx}, []
        for difference in differences_between(base.kernels, head.kernels, self.target):
            name = without_parameters(difference.name)
            flags = (Flag.PTX,) if name in as_ptx and not difference.after else difference.flags
            workloads = tuple(sorted(self.launchers.get(name, ())))
            found.append(replace(difference, flags=flags, workloads=workloads))
        return found

    @cached_property
    def _by_shape(self) -> dict[tuple[str, tuple[str, ...]], list[Difference]]:
        """The differences at each shape that could be compiled on both sides."""
        base, head = (side.launches for side in self.compiled)
        return {
            key: differences_between(then.kernels, now.kernels, self.target)
            for key in base
            for then, now in [(base[key], head[key])]
            if (then.kernels or now.kernels) and not (then.obstacle or now.obstacle)
        }

    @cached_property
    def in_workloads(self) -> list[Difference]:
        return merged(
            replace(difference, workloads=(workload,), shapes=(shape,))
            for (workload, shape), found in self._by_shape.items()
            for difference in found
        )

    @cached_property
    def other_ptx(self) -> list[str]:
        """The names of the kernels that are PTX alone on a side, and differ in their text."""
        base, head = self.binaries
        return [own.name for own in differences_between(base.ptx, head.ptx, self.target)]

    @cached_property
    def _other_files(self) -> list[str]:
        base, head = (side.unread.items() for side in self.binaries)
        return sorted({name for name, _ in base ^ head})

    @cached_property
    def families(self) -> list[Family]:
        return families_of([*self.in_binaries, *self.in_workloads])

    @cached_property
    def errors(self) -> list[str]:
        base, head = (side.launches for side in self.compiled)
        broken = {
            key[0]: now.obstacle for key, now in head.items() if now.obstacle and base[key].kernels
        }
        errors = [
            f"{name} could be compiled only in {self.labels[0]}: {why}"
            for name, why in broken.items()
        ]
        if not (errors or self._by_shape or any(s.kernels or s.ptx for s in self.binaries)):
            errors.append(
                f"Nothing could be compared, since no kernel for {self.target.arch} was found. If "
                "the kernels are for another GPU, name it with --gpu. Otherwise, measure both "
                "versions with `kernreg compare --measure`."
            )
        return [*self.doubts, *errors]

    @property
    def status(self) -> int:
        base, head = self.binaries
        differs = self.families or self.other_ptx or self._other_files
        return 2 if self.errors else int(bool(differs) or base.ptx_version != head.ptx_version)

    @property
    def title(self) -> str:
        return f"The machine code of {' → '.join(self.labels)} for {self.target.arch}, never run"

    def summary(self) -> Iterator[str]:
        base, head = self.binaries
        if base.kernels or head.kernels:
            kinds = Counter((bool(own.before), bool(own.after)) for own in self.in_binaries)
            changed, new, gone = kinds[True, True], kinds[False, True], kinds[True, False]
            yield (
                f"Compiled kernels: {len(head.kernels) - changed - new:,} unchanged, {changed:,} "
                f"changed, {new:,} new and {gone:,} gone."
            )
        if self._by_shape:
            differing = sum(map(bool, self._by_shape.values()))
            yield (
                f"Shapes of workloads: {len(self._by_shape) - differing:,} launch the same code, "
                f"and {differing:,} differ."
            )
        then, now = (
            sorted({*binaries.compilers, *compiled.compilers})
            for binaries, compiled in zip(self.binaries, self.compiled, strict=True)
        )
        if then and now and not ({*then} <= {*now} or {*now} <= {*then}):
            yield (
                f"The compiler changed from {some(then)} to {some(now)}. That alone changes most "
                "code, so go by the figures."
            )
        elif then or now:
            yield f"Compiled by {some(sorted({*then, *now}))}."

    def unchanged(self) -> list[str]:
        """Return the workloads whose shapes were all compiled, and launch the same code."""
        differing = (name for family in self.families for name in family.workloads)
        others = {*self._obstacles(), *self._without_grids(), *differing}
        return list(dict.fromkeys(name for name, _ in self._by_shape if name not in others))

    def gaps(self) -> Iterator[str]:
        """Yield a sentence on each thing that could not be compared."""
        base, head = self.binaries
        if head.ptx or self.other_ptx:
            names = some(dict.fromkeys(map(family_of, self.other_ptx)))
            differs = f"The text differs in {names}" if names else "The text is the same"
            count = counted(len(head.ptx_kernels), "kernel")
            yield f"PTX alone, which has no figures: {count}. {differs}."
        if head.ptx:
            then, now = ("{}.{}".format(*side.ptx_version) for side in self.binaries)
            was = f" It was {then}." if base.ptx and then != now else ""
            yield f"That PTX has version {now}, and needs {driver_for(head.ptx_version)}.{was}"
        if head.unusable > base.unusable:
            more = counted(head.unusable - base.unusable, "more source file")
            yield f"Nothing for {self.target.arch} is compiled from {more}."
        if unread := base.unread | head.unread:
            differs = (
                f"These differ: {some(self._other_files)}" if self._other_files else "None differs"
            )
            yield f"Code in a form that is not read: {counted(len(unread), 'file')}. {differs}."
        yield from self.notes
        if names := some(self._without_grids()):
            yield f"The grids of a JIT's kernels are not compared, in {names}."
        reasons = defaultdict(list)
        for name, reason in {**self.left_out, **self._obstacles()}.items():
            reasons[reason].append(name)
        for reason, workloads in reasons.items():
            yield f"Not compared: {some(sorted(workloads))}: {clipped(reason.rstrip('.'), 130)}."

    def _obstacles(self) -> dict[str, str]:
        base, head = (side.launches for side in self.compiled)
        obstacles = {}
        for key in (key for key in head if key not in self._by_shape):
            older = base[key].obstacle and f"in {self.labels[0]}, {base[key].obstacle}"
            obstacles[key[0]] = head[key].obstacle or older or _NOTHING
        return obstacles

    def _without_grids(self) -> list[str]:
        head = self.compiled[1].launches
        configs = ((key[0], k.config) for key in self._by_shape for k in head[key].kernels)
        return list(dict.fromkeys(name for name, config in configs if config and not config.grid))


def family_lines(family: Family) -> tuple[str, str]:
    """Return a headline, and what became of its heaviest instance."""
    lead, *others = differences = family.differences
    counts = Counter(flag for difference in differences for flag in difference.flags)
    what = [f"{_FLAGS[f]} in {counts[f]:,}" if others else _FLAGS[f] for f in family.flags]
    instances = f"{len(differences):,} instances differ" if others else "it differs"
    said = ", ".join([instances, *what]) if others or not what else f"it {', '.join(what)}"
    users = f"; launched by {some(family.workloads)}" if family.workloads else ""
    new, gone = sum(not d.before for d in differences), sum(not d.after for d in differences)
    detail = in_words(lead)
    if Flag.PTX in lead.flags:
        detail = "its driver must compile it as it loads"
    elif new and gone and not (lead.before and lead.after):
        detail = f"{new:,} new and {gone:,} gone, as when a template's arguments change"
    elif lead.shapes and lead.shapes[0]:
        detail = f"at ({', '.join(lead.shapes[0])}): {detail}"
    return f"{family.name}: {said}{users}", detail


def in_words(difference: Difference) -> str:
    before, after = difference.before, difference.after
    if not (before and after and before.config and after.config):
        return "it is gone" if before else "it is new"
    clauses = list(kernels.differences(before.config, after.config))
    if before.launches != after.launches:
        clauses.append(f"another number of launches ({before.launches} → {after.launches})")
    return ", ".join(clauses)
