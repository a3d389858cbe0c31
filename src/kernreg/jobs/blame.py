"""Changing one distribution at a time, for the cases that moved between two sides."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from packaging.version import Version

from kernreg.environment.host import TORCH_EXTENSIONS
from kernreg.errors import KernregError
from kernreg.jobs.pairs import Pairs, SideBySide
from kernreg.jobs.pins import is_beneath_engine
from kernreg.measure.conditions import portable
from kernreg.measure.suites import Suites
from kernreg.model.blame import Blame, Difference, Effect, Part
from kernreg.model.measurement import STACK, STEP_TIME, Case
from kernreg.model.overrides import Overrides, Pin
from kernreg.model.revision import Revision
from kernreg.verdict.blame import effect_of, has_moved
from kernreg.verdict.changes import Change

# It stands for all that differs between two sides of one version, and is not tried by itself.
THE_REST = Difference("the other packages", "old", "new")


def blamed(
    pairs: Pairs, base: Revision, head: Revision, changes: Sequence[Change], of_upgrade: bool
) -> list[Change]:
    """Return the changes, with blame for those that moved. A step moves only by its own time."""
    moved = {change.case: change for change in changes if has_moved(change)}
    steps = {
        case: change
        for case, change in moved.items()
        if pairs.session.is_step(case)
        and replace(case, benchmark=f"{case.workload}.{STEP_TIME}") in moved
    }
    kernels = {case: change for case, change in moved.items() if not pairs.session.is_step(case)}
    blamer = partial(LibraryBlamer, pairs, pairs.session.suites, base, head)
    blames = blamer(whole=False, only_kernels=False).blames(kernels)
    blames |= blamer(whole=True, only_kernels=of_upgrade).blames(steps)
    return [replace(change, blame=blames.get(change.case)) for change in changes]


def one_at_a_time(
    pairs: SideBySide,
    ends: tuple[Revision, Revision],
    differences: Sequence[Difference],
    base_with: Callable[[Collection[Difference]], Revision],
    moved: Mapping[Case, Change],
) -> dict[Case, Blame]:
    """Try each difference by itself. `base_with` gives the base with some of them applied."""

    def effects(before: Revision, after: Revision, cases: Collection[Case]) -> dict[Case, Effect]:
        try:
            trials = {c.case: c for c in pairs.judge(before, after, [*cases])}
        except KernregError as error:
            return dict.fromkeys(cases, Effect(None, problem=portable(str(error))))
        return {case: effect_of(trials.get(case), moved[case]) for case in cases}

    if len(differences) < 2:  # The comparison itself has changed one thing at a time.
        return {case: Blame((Part(d, Effect(1)),)) for d in differences for case in moved}
    alone = {d: effects(ends[0], base_with({d}), moved) for d in differences}
    blames = {case: Blame(tuple(Part(d, alone[d][case]) for d in differences)) for case in moved}
    if rest := [case for case in moved if not blames[case].explained]:
        last = {d: effects(base_with({*differences} - {d}), ends[1], rest) for d in differences}
        for case in rest:
            blames[case] = Blame(tuple(Part(d, alone[d][case], last[d][case]) for d in differences))
    return blames


@dataclass(frozen=True)
class LibraryBlamer:
    """It tries a library's two versions, and each dependency that differs between them."""

    pairs: SideBySide
    suites: Suites
    base: Revision
    head: Revision
    whole: bool
    """The versions run in whole environments, as an engine does."""
    only_kernels: bool
    """The sides pin too many packages to try each. Those with no kernels go with the release."""

    def blames(self, moved: Mapping[Case, Change]) -> dict[Case, Blame]:
        if not moved or self.pairs.install_error(self.head, [*moved]):
            return {}
        ends = self.base, self.head
        return one_at_a_time(self.pairs, ends, self._differences, self._with, moved)

    def _with(self, changed: Collection[Difference]) -> Revision:
        """The base, with just these as the head has them."""
        new = {each.distribution for each in changed}
        before, after = self._versions
        held = {*self._named, *(each.distribution for each in self._differences)}
        versions = {name: (after if name in new else before).get(name) for name in held}
        pins = (Pin(name, Version(version)) for name, version in versions.items() if version)
        side = self.head if new & {self._tracked, THE_REST.distribution} else self.base
        return replace(side, overrides=self._rest(side) | Overrides.of(pins))

    def _rest(self, side: Revision) -> Overrides:
        """Return the side's index, and those of its pins that are not tried one at a time."""
        pins = (pin for pin in side.overrides.pins if not self._is_tried(pin.name))
        return Overrides(tuple(pins), index=side.overrides.index)

    def _is_tried(self, name: str) -> bool:
        return not self.only_kernels or is_beneath_engine(self.suites.library, name)

    @cached_property
    def _differences(self) -> list[Difference]:
        """What only one release requires goes with that release, and torchvision with its torch."""
        before, after = self._versions
        names = (before.keys() & after.keys()).difference(TORCH_EXTENSIONS) | self._named
        differences = [Difference(n, before.get(n), after.get(n)) for n in sorted(names)]
        own = Difference(self._tracked, self.base.short_name, self.head.short_name)
        if own.before == own.after and self._rest(self.base) != self._rest(self.head):
            own = THE_REST
        return [each for each in (own, *differences) if each.before != each.after]

    @cached_property
    def _versions(self) -> tuple[dict[str, str], dict[str, str]]:
        """What only one side's stack brings, the other may have from the host."""
        versions = partial(self.suites.versions, whole=self.whole)
        names = self._named.union(versions(self.base), versions(self.head))
        before, after = (
            {
                name: version
                for name, version in versions(side, names).items()
                if self._is_tried(name)
            }
            for side in (self.base, self.head)
        )
        return before, after

    @property
    def _named(self) -> set[str]:
        asked = self.suites.library.overrides | self.base.overrides | self.head.overrides
        return {*filter(self._is_tried, asked.names), *(STACK if asked.pinned else ())} - {
            self._tracked
        }

    @property
    def _tracked(self) -> str:
        return self.suites.library.distribution_of(self.head)
