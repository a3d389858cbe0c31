"""Changing one distribution at a time, for the cases that moved between two sides."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from packaging.version import Version

from kernreg.environment.host import TORCH_EXTENSIONS
from kernreg.errors import KernregError
from kernreg.jobs.pairs import Pairs
from kernreg.measure.conditions import portable
from kernreg.model.blame import Blame, Difference, Effect, Part
from kernreg.model.measurement import STACK, Case
from kernreg.model.overrides import Overrides, Pin
from kernreg.model.revision import Revision
from kernreg.verdict.blame import effect_of, has_moved
from kernreg.verdict.changes import Change


@dataclass(frozen=True)
class Blamer:
    pairs: Pairs
    base: Revision
    head: Revision

    def blamed(self, changes: Sequence[Change]) -> list[Change]:
        moved = {change.case: change for change in changes if has_moved(change)}
        if not moved or self.pairs.install_error(self.head) or not self._differences:
            return list(changes)
        blames = self._blames(moved)
        return [replace(change, blame=blames.get(change.case)) for change in changes]

    def _blames(self, moved: Mapping[Case, Change]) -> dict[Case, Blame]:
        each = self._differences
        if len(each) == 1:  # the comparison itself has changed one thing at a time
            return dict.fromkeys(moved, Blame((Part(each[0], Effect(1)),)))
        alone = {d: self._effects(self.base, self._with({d}), moved) for d in each}
        blames = {case: Blame(tuple(Part(d, alone[d][case]) for d in each)) for case in moved}
        if rest := {case: moved[case] for case in moved if not blames[case].explained}:
            last = {d: self._effects(self._with({*each} - {d}), self.head, rest) for d in each}
            for case in rest:
                blames[case] = Blame(tuple(Part(d, alone[d][case], last[d][case]) for d in each))
        return blames

    def _effects(
        self, before: Revision, after: Revision, moved: Mapping[Case, Change]
    ) -> dict[Case, Effect]:
        try:
            trials = {c.case: c for c in self.pairs.judge(before, after, [*moved])}
        except KernregError as error:
            return dict.fromkeys(moved, Effect(None, problem=portable(str(error))))
        return {case: effect_of(trials.get(case), whole) for case, whole in moved.items()}

    def _with(self, changed: Collection[Difference]) -> Revision:
        """The base, with just these as the head has them."""
        new = {each.distribution for each in changed}
        before, after = self._versions
        held = {*self._named, *(each.distribution for each in self._differences)} - {self._tracked}
        versions = {name: (after if name in new else before).get(name) for name in held}
        pins = (Pin(name, Version(version)) for name, version in versions.items() if version)
        return replace(
            self.head if self._tracked in new else self.base, overrides=Overrides.of(pins)
        )

    @cached_property
    def _differences(self) -> list[Difference]:
        """What only one release requires goes with that release, and torchvision with its torch."""
        before, after = self._versions
        names = (before.keys() & after.keys()).difference(TORCH_EXTENSIONS) | self._named
        differences = [Difference(n, before.get(n), after.get(n)) for n in sorted(names)]
        own = Difference(self._tracked, self.base.short_name, self.head.short_name)
        return [each for each in (own, *differences) if each.before != each.after]

    @cached_property
    def _versions(self) -> tuple[dict[str, str], dict[str, str]]:
        """What only one side's stack brings, the other may have from the host."""
        versions = self.pairs.session.suites.versions
        names = self._named.union(versions(self.base), versions(self.head))
        return versions(self.base, names), versions(self.head, names)

    @property
    def _named(self) -> set[str]:
        asked = self.pairs.session.library.overrides | self.base.overrides | self.head.overrides
        return {*asked.names, *(STACK if asked.pinned else ())} - {self._tracked}

    @property
    def _tracked(self) -> str:
        return self.pairs.session.library.distribution_of(self.head)
