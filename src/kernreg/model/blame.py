"""Which of the packages that differ between two environments caused a change."""

from dataclasses import dataclass
from typing import NamedTuple

# A package is blamed if it causes at least this share of a change.
_BLAMED_SHARE = 0.1
# A change is explained if the blamed packages together cause at least this share of it.
_EXPLAINED_SHARE = 2 / 3


class Difference(NamedTuple):
    """A package's two versions. None means that it is not installed on that side."""

    distribution: str
    before: str | None
    after: str | None


# This stands for all the packages that differ, but are not tried one at a time.
THE_REST = Difference("the other packages", "old", "new")


class Effect(NamedTuple):
    """What changing the version of one package did."""

    share: float | None
    """Its share of the whole change, on a log scale. None if the mixed environment does not run."""
    sure: bool = True
    problem: str = ""

    @property
    def counts(self) -> bool:
        return self.sure and self.share is not None and self.share >= _BLAMED_SHARE


class Part(NamedTuple):
    difference: Difference
    changed_first: Effect
    """The effect of changing this package while all others keep their old versions."""
    changed_last: Effect | None = None
    """The effect of changing it after all others. Measured only if the change is unexplained."""


@dataclass(frozen=True)
class Blame:
    parts: tuple[Part, ...]

    @property
    def _shares(self) -> dict[str, float]:
        """The share of each package that causes some of the change by itself."""
        return {d.distribution: first.share or 0 for d, first, _ in self.parts if first.counts}

    @property
    def explained(self) -> bool:
        """Whether changing one package at a time reproduces most of the change."""
        return sum(self._shares.values()) >= _EXPLAINED_SHARE

    @property
    def needed(self) -> list[Part]:
        """The packages without whose new version a part of the change disappears."""
        return [part for part in self.parts if part.changed_last and part.changed_last.counts]

    @property
    def distributions(self) -> list[str]:
        """The packages to blame, the one with the largest share first."""
        names = sorted(self._shares, key=lambda name: -self._shares[name])
        return list(dict.fromkeys([*names, *(p.difference.distribution for p in self.needed)]))
