"""Every change in a history, and the revision that fixed it."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernreg.errors import Fault
from kernreg.model.measurement import Case, Outcome
from kernreg.model.specs import Workloads
from kernreg.model.timeline import Point, Timeline, code_changes, distinct
from kernreg.verdict.budgets import Limit, limit_in
from kernreg.verdict.changes import OF_OUTCOME, Change, Verdict, doubted, fault_of
from kernreg.verdict.noise import Noise, controlled, noise_in
from kernreg.verdict.steps import steps_in

_WAIVED = "regressions_first_commits leaves it out"


def changes_in(timeline: Timeline, workloads: Workloads) -> Iterator[Change]:
    for case, track in timeline.tracks.items():
        yield from _breakages(case, track)
        if sound := distinct(point for point in track if point.outcome is Outcome.OK):
            # Few cases change their code, and most real steps are theirs. Noise knows nothing of
            # that, so they can share a chance of their own.
            among = timeline.families.get(code_changes(track), 1)
            waived = timeline.waived.get(case, ())
            for step in _undisturbed_steps(case, sound, noise_in(timeline, case), among):
                yield (
                    replace(step, note=_WAIVED)
                    if step.verdict.bad and step.after in waived
                    else step
                )
            if (limit := limit_in(timeline, case, workloads)) is not None:
                yield from _breaches(case, sound, limit)


def _undisturbed_steps(
    case: Case, points: Sequence[Point], noise: Noise, among: int
) -> Iterator[Change]:
    """Results that were more disturbed than usual are left out. The newest can raise a doubt."""
    counts = Counter(point.doubts for point in points)
    usual = max(counts, key=lambda causes: (counts[causes], -len(causes)))
    calm = [point for point in points if point.doubts <= usual]
    yield from _steps_by_best_rules(case, calm, noise, among)
    if (newest := points[-1]) is not calm[-1]:
        for change in _steps_by_best_rules(case, [*calm, newest], noise, among):
            if change.now is newest and change.shift and change.shift.size > 0:
                yield doubted(change, newest, usual)


def _steps_by_best_rules(
    case: Case, points: Sequence[Point], noise: Noise, among: int
) -> Iterator[Change]:
    """Controlled times are judged among themselves, and a step to or from any other as ever."""
    latest = next((point for point in reversed(points) if point.control), None)
    finer = latest and controlled(points, latest)
    if not finer:
        yield from steps_in(case, points, noise, among)
        return
    covered = {point.revision for point in points if finer.covers(point)}
    places = {point.revision: at for at, point in enumerate(points)}
    coarse = [c for c in steps_in(case, points, noise, among) if not {c.before, c.after} <= covered]
    yield from coarse
    for step in steps_in(case, _scalable(points, finer), finer, among):
        assert step.before
        span = range(places[step.before] + 1, places[step.after] + 1)
        if not any(c.verdict is step.verdict and places[c.after] in span for c in coarse):
            yield step


def _scalable(points: Sequence[Point], noise: Noise) -> list[Point]:
    """A leap counts whatever its control reads, or the next result would get the blame for it."""
    kept: list[Point] = []
    for point in points:
        if noise.covers(point) or (kept and noise.leaps(kept[-1], point)):
            kept.append(point)
    return kept


def _breakages(case: Case, track: Sequence[Point]) -> Iterator[Change]:
    """A case is not lost if it never ran. Failing from the start counts unless it has run since."""
    sound: Point | None = None
    """Where it last ran."""
    seen: set[tuple[Outcome, Fault]] = set()
    """Since then."""
    never_ran = not any(point.samples for point in track)
    for at, point in enumerate(track):
        outcome, fault = point.outcome, fault_of(case, point, sound)
        if outcome is Outcome.OK:
            sound, seen = point, set()
            continue
        before = sound or (track[at - 1] if at else None)
        failed = outcome is Outcome.FAILED and (before or never_ran)
        if (sound or outcome is Outcome.WRONG or failed) and (outcome, fault) not in seen:
            fix = next((p.revision for p in track[at:] if p.mends(point)), None)
            yield Change(case, OF_OUTCOME[outcome], before, point, fixed_in=fix, fault=fault)
        seen.add((outcome, fault))


def _breaches(case: Case, points: Sequence[Point], limit: Limit) -> Iterator[Change]:
    runs = [
        list(run) for _, run in itertools.groupby(points, lambda p: limit.is_broken_by(p.value))
    ]
    for earlier, (first, *_), later in zip([[], *runs], runs, [*runs[1:], []], strict=False):
        if limit.is_broken_by(first.value):
            then, fix = earlier[-1] if earlier else None, later[0].revision if later else None
            yield Change(
                case, Verdict.WORSE, then, first, None, (first.value, limit.value), fixed_in=fix
            )
