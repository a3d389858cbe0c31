"""Which of the distributions that differ between two sides accounts for a change."""

from dataclasses import dataclass
from typing import NamedTuple

# A distribution has a part in a change from this share on, and those that do explain it with this.
_PART, _MOST = 0.1, 2 / 3


class Difference(NamedTuple):
    distribution: str
    before: str | None
    """None where it is not installed."""
    after: str | None


class Effect(NamedTuple):
    """What one pairing of versions has shown."""

    share: float | None
    """Of the whole change, in logarithms. None if the pairing does not run."""
    sure: bool = True
    problem: str = ""

    @property
    def counts(self) -> bool:
        return self.sure and self.share is not None and self.share >= _PART


class Part(NamedTuple):
    difference: Difference
    changed_first: Effect
    """With nothing else changed."""
    changed_last: Effect | None = None
    """With all else changed already. It is tried only if the others alone do not explain it."""


@dataclass(frozen=True)
class Blame:
    parts: tuple[Part, ...]

    @property
    def explained(self) -> bool:
        """By changes that were made alone."""
        return (
            sum(p.changed_first.share or 0 for p in self.parts if p.changed_first.counts) >= _MOST
        )

    @property
    def needed(self) -> list[Part]:
        """Those without which some of it is gone."""
        return [p for p in self.parts if p.changed_last and p.changed_last.counts]

    @property
    def distributions(self) -> list[str]:
        """Those that account for it, the largest part first."""
        alone = sorted(
            (p for p in self.parts if p.changed_first.counts),
            key=lambda p: -(p.changed_first.share or 0),
        )
        return list(dict.fromkeys(p.difference.distribution for p in (*alone, *self.needed)))
