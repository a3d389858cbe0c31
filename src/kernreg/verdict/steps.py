"""The steps between the levels of one series, and the level that fixes each."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median

from kernreg.model.measurement import Case
from kernreg.model.timeline import Point, new_code_in
from kernreg.verdict.changes import Change, Shift, Verdict
from kernreg.verdict.confounders import confounded, widened
from kernreg.verdict.levels import Level, StepThreshold, find_levels
from kernreg.verdict.noise import Noise

# A step is also fixed when no more than this share of it is left, and that is under 5%.
_LEFT_OVER, _MOST_LEFT_OVER = 0.1, 0.05
# From this share on, the part of a step that came with other revisions is worth a word.
_ELSEWHERE = 0.25


def steps_in(case: Case, points: Sequence[Point], noise: Noise, among: int) -> Iterator[Change]:
    readings = list(map(noise.read, points))
    levels, threshold = find_levels(readings, noise, among, new_code_in(points))
    return _Steps(case, points, noise, threshold).between(levels)


@dataclass(frozen=True)
class _Steps:
    case: Case
    points: Sequence[Point]
    noise: Noise
    threshold: StepThreshold

    def between(self, levels: Sequence[Level]) -> Iterator[Change]:
        moves = list(itertools.pairwise(self._bridged(levels)))
        homes: dict[int, Level] = {}
        """For the start of each level that fixes a step, the level before the earliest such."""
        for at, (old, new) in enumerate(moves):
            change, size = self._judged(old, new), new.position - old.position
            if size > 0 and (fix := self._fix(old, change, moves[at + 1 :])):
                change = replace(change, fixed_in=self.points[fix.start].revision)
                homes.setdefault(fix.start, old)
            elif size <= 0 and (home := homes.get(new.start)) and self._close(home, new, -size):
                change = replace(self._step(old, new), restores=True)
            yield change

    def _bridged(self, levels: Sequence[Level]) -> list[Level]:
        """Less those within a run of doubted steps whose two ends differ beyond doubt."""
        kept, start = list(levels[:1]), 0
        for level in levels[1:]:
            if (
                self._is_doubted(kept[-1], level)
                and self.threshold.distance(kept[start], level) >= 1
            ):
                if self._is_doubted(kept[start], level):
                    kept.append(level)
                    continue
                del kept[start + 1 :]
            start = len(kept)
            kept.append(level)
        return kept

    def _fix(self, home: Level, step: Change, moves: Sequence[tuple[Level, Level]]) -> Level | None:
        """A doubted move with no sign of new code mends only a step that is doubted too."""
        for old, new in moves:
            if new.position < home.position or self._close(home, new, step.size):
                unchanged = self.points[new.start].may_be_code_of(self.points[old.stop - 1])
                if not (step.verdict.bad and unchanged and self._is_doubted(old, new)):
                    return new
        return None

    def _step(self, old: Level, new: Level) -> Change:
        then, now, noise = self._of(old), self._of(new), self.noise
        size = new.position - old.position
        before, after = (median(map(noise.value, side)) for side in (then, now))
        shift = Shift(before, after, size, self.threshold.half_width(old, new), noise.control)
        verdict = Verdict.WORSE if size > 0 else Verdict.BETTER
        alone = _alone(then, now, noise, size)
        return Change(self.case, verdict, then[-1], now[0], shift, alone=alone)

    def _judged(self, old: Level, new: Level) -> Change:
        sides = self._of(old), self._of(new)
        return confounded(widened(self._step(old, new), *sides), *sides)

    def _is_doubted(self, old: Level, new: Level) -> bool:
        return self._judged(old, new).verdict is Verdict.UNSURE

    def _of(self, level: Level) -> Sequence[Point]:
        return self.points[level.start : level.stop]

    def _close(self, one: Level, other: Level, step: float) -> bool:
        """Whether what lies between them is nothing beside the step."""
        gap = abs(one.position - other.position)
        within_noise = gap < step / 2 and self.threshold.distance(one, other) < 1
        return within_noise or gap <= min(_LEFT_OVER * step, _MOST_LEFT_OVER)


def _alone(then: Sequence[Point], now: Sequence[Point], noise: Noise, step: float) -> float | None:
    """The ratio between the stretches of one code that meet at it, if far from the levels'."""
    sides = [list(itertools.takewhile(own[0].may_be_code_of, own)) for own in (then[::-1], now)]
    if sum(map(len, sides)) == len(then) + len(now):
        return None
    before, after = (median(map(noise.value, side)) for side in sides)
    rest = noise.position(after) - noise.position(before) - step
    return after / before if before > 0 and abs(rest) >= _ELSEWHERE * abs(step) else None
