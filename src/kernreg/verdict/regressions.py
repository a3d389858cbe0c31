"""Every change in a history, and the revision that fixed it."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median

from kernreg.records import Case, Outcome
from kernreg.results.timeline import Point, Revision, Timeline
from kernreg.verdict.budgets import limit_in
from kernreg.verdict.changes import OF_OUTCOME, Change, Shift, Verdict, doubt_of, noise_in
from kernreg.verdict.levels import Level, Ruler, find_levels
from kernreg.worker.messages import WorkloadSpec

# A step is also fixed when no more than this share of it is left, and that is under 5%.
_LEFT_OVER, _MOST_LEFT_OVER = 0.1, 0.05


def changes_in(timeline: Timeline, workloads: Mapping[str, WorkloadSpec]) -> Iterator[Change]:
    for case, track in timeline.tracks.items():
        yield from _breakages(case, track)
        if sound := [point for point in track if point.outcome is Outcome.OK]:
            noise = noise_in(timeline, case)
            yield from _steps(case, sound, *find_levels(list(map(noise.read, sound)), noise))
            if (limit := limit_in(timeline, case, workloads)) is not None:
                yield from _breaches(case, sound, limit)


def _steps(
    case: Case, points: Sequence[Point], levels: Sequence[Level], ruler: Ruler
) -> Iterator[Change]:
    fixes: dict[int, Level] = {}
    """By the start of each level that fixes a step: the best level that it comes back to."""
    for at, (old, new) in enumerate(itertools.pairwise(levels)):
        then, now = (list(points[level.start : level.stop]) for level in (old, new))
        size = new.position - old.position
        shift = Shift(_value(then), _value(now), size, ruler.reach(old, new))
        change = Change(case, Verdict.BETTER, then[-1].revision, now[0].revision, shift)
        if size > 0:
            change = replace(change, verdict=Verdict.WORSE)
            later = (each for each in levels[at + 2 :] if each.position < new.position)
            if fix := next((each for each in later if _back_at(old, each, size, ruler)), None):
                change = replace(change, fixed_in=points[fix.start].revision)
                fixes.setdefault(fix.start, old)
        elif home := fixes.get(new.start):
            change = replace(change, restores=_back_at(new, home, -size, ruler))
        if remedy := doubt_of(now, then) if size > 0 else doubt_of(then, now):
            change = replace(change, verdict=Verdict.UNSURE, remedy=remedy)
        yield change


def _back_at(home: Level, level: Level, step: float, ruler: Ruler) -> bool:
    left = level.position - home.position
    within_noise = left < step / 2 and ruler.distance(home, level) < 1
    return within_noise or left <= min(_LEFT_OVER * step, _MOST_LEFT_OVER)


def _value(points: Sequence[Point]) -> float:
    return median(point.value for point in points)


def _breakages(case: Case, track: Sequence[Point]) -> Iterator[Change]:
    """A case is not lost if it never ran, nor failed anew if it failed from the start."""
    sound: Revision | None = None
    """Where it last ran."""
    seen: set[Outcome] = set()
    """Since then."""
    for at, (revision, outcome, *_) in enumerate(track):
        if outcome is Outcome.OK:
            sound, seen = revision, set()
            continue
        before = sound or (track[at - 1].revision if at else None)
        news = sound or outcome is Outcome.WRONG or (outcome is Outcome.FAILED and before)
        if news and outcome not in seen:
            fix = next((p.revision for p in track[at:] if p.outcome is Outcome.OK), None)
            yield Change(case, OF_OUTCOME[outcome], before, revision, fixed_in=fix)
        seen.add(outcome)


def _breaches(case: Case, points: Sequence[Point], limit: float) -> Iterator[Change]:
    runs = [list(run) for _, run in itertools.groupby(points, lambda point: point.value >= limit)]
    for earlier, (first, *_), later in zip([[], *runs], runs, [*runs[1:], []], strict=False):
        if first.value >= limit:
            yield Change(
                case,
                Verdict.WORSE,
                earlier[-1].revision if earlier else None,
                first.revision,
                over_budget=(first.value, limit),
                fixed_in=later[0].revision if later else None,
            )
