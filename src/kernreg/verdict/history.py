"""One case's history: the judge's verdicts on neighbours, and what became of each change."""

import itertools
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

from kernreg.errors import Fault
from kernreg.model.measurement import Case, Outcome
from kernreg.model.revision import Revision
from kernreg.model.timeline import Point, Timeline
from kernreg.verdict.changes import Change, Verdict
from kernreg.verdict.judge import Judge


class CaseHistory:
    def __init__(self, timeline: Timeline, case: Case, accepted: Container[Revision] = ()) -> None:
        """A gradual slowdown is counted anew from each of the `accepted` revisions."""
        self._judge, self._track = Judge(timeline, case), timeline.tracks[case]
        self._valued = [point for point in self._track if point.samples]
        self._verdicts = list(
            itertools.starmap(self._judge, itertools.pairwise([None, *self._valued]))
        )
        """The verdict on each point with a value against the one before it."""
        self.suspects: list[Change] = list(filter(_is_suspect, filter(None, self._verdicts)))
        """The verdicts that a confirmation run should settle."""

        followed = [self._followed(*found) for found in self._found(accepted)]
        fixes = {
            change.fixed_in: change.then for change in reversed(followed) if change.verdict.bad
        }
        self.changes = list(self._breakages())
        for change in followed:
            if change.verdict is Verdict.BETTER and (last_good := fixes.get(change.after)):
                total = self._judge(last_good, change.now)
                change = replace(change, restores=bool(total and total.verdict != Verdict.BETTER))
            if not (change.may_be_worse and change.fixed_in):
                self.changes.append(change)

    def _found(self, accepted: Container[Revision]) -> Iterator[tuple[Change, int]]:
        """Yield each change of the value, with the index of its later version."""
        start = 0
        for at, jump in enumerate(self._verdicts):
            moved = jump and jump.verdict in (Verdict.WORSE, Verdict.BETTER)
            if jump and ((moved and not jump.preexisting) or jump.incomparable):
                yield from self._within(start, at - 1)
                yield jump, at
                start = at
            elif self._valued[at].revision in accepted:
                yield from self._within(start, at)
                start = at
        yield from self._within(start, len(self._valued) - 1)

    def _within(self, start: int, end: int) -> list[tuple[Change, int]]:
        """Return the gradual slowdown in a stretch with no jump, or else its doubtful changes."""
        jumps = [(self._verdicts[at], at) for at in range(start + 1, end + 1)]
        doubts = [(jump, at) for jump, at in jumps if jump and jump.may_be_worse]
        total = self._judge(self._valued[start], self._valued[end]) if end > start + 1 else None
        if not (total and total.is_slowdown) or (doubts and total.may_be_worse):
            return doubts
        # A suspected jump may account for the whole slowdown, so jumps are confirmed first.
        if _is_suspect(total) and not any(jump and _is_suspect(jump) for jump, _ in jumps):
            self.suspects.append(total)
        return [(replace(total, gradual=True), end)]

    def _followed(self, change: Change, at: int) -> Change:
        """Compare the last good version with each later one, until one has fixed the change.

        Among many later versions, noise would sooner or later look like a fix. So a fix needs an
        improvement at that version, or a confirmation, or else it must hold up to the newest.
        """
        if change.verdict is Verdict.BETTER or change.incomparable:
            return change
        since = [change, *(self._judge(change.then, point) for point in self._valued[at + 1 :])]
        undone = [_is_undone(change, total) for total in since]
        fix = None
        for later in filter(undone.__getitem__, range(1, len(since))):
            is_shown = not change.is_slowdown or self._shows_fix(at + later, since[later])
            if is_shown or all(undone[later:]):
                fix = later
                self.suspects += [] if is_shown else filter(None, since[-1:])
                break
        shifts = (total.shift if total else None for total in since[:fix])
        return replace(
            change,
            fixed_in=self._valued[at + fix].revision if fix else None,
            lasts=tuple(zip((point.revision for point in self._valued[at:]), shifts, strict=False)),
        )

    def _shows_fix(self, at: int, total: Change | None) -> bool:
        jump = self._verdicts[at]
        improved = jump and jump.shift and jump.shift.suspect and jump.shift.size < 0
        is_better = jump and jump.verdict is Verdict.BETTER
        return bool(improved or is_better or (total and total.shift and total.shift.confirmed))

    def _breakages(self) -> Iterator[Change]:
        """Yield each breakage once. A first result that failed counts if the case never ran."""
        last_valued: Point | None = None
        reported: set[tuple[Verdict, Fault]] = set()
        for at, point in enumerate(self._track):
            if point.samples:
                last_valued, reported = point, set()
                continue
            change = self._judge(last_valued or (self._track[at - 1] if at else None), point)
            if not change or (change.verdict, change.fault) in reported:
                continue
            reported.add((change.verdict, change.fault))
            if at or point.outcome is Outcome.WRONG or not self._valued:
                yield _until_fixed(change, self._track[at:])


def _is_suspect(change: Change) -> bool:
    """Return True if measuring both versions side by side would tell more than is known.

    A confirmation that still hints at a move gets one more, whose samples are added to its own.
    After that, only a marked slowdown stays a suspect.
    """
    if not (shift := change.shift) or shift.verdict is Verdict.SAME:
        # Two versions of a script that do different work would do so in a new run too.
        return change.incomparable and not change.now.is_program
    undecided = shift.verdict is Verdict.UNSURE and shift.suspect and shift.confirmations < 2
    return not shift.confirmed or undecided or change.may_be_worse


def _is_undone(change: Change, total: Change | None) -> bool:
    """Return True if a later version is the same as the last good one, or has under half left.

    `total` is the verdict on that later version against the version before the change.
    """
    if total and total.over_budget and change.over_budget and not _was_over(change):
        return False
    if total and total.incomparable:
        return False
    if not (change.is_slowdown and total and total.shift):
        return True
    if total.is_slowdown:
        return False
    return total.shift.verdict is Verdict.SAME or total.shift.size < change.size / 2


def _was_over(change: Change) -> bool:
    """Return True if the version before the change already broke the budget."""
    assert change.over_budget
    value, limit = change.over_budget
    then = change.then
    return bool(then and then.samples and (then.value - limit) * (value - limit) > 0)


def _until_fixed(change: Change, track: Sequence[Point]) -> Change:
    broken = list(itertools.takewhile(lambda point: not point.fixes(change.now), track))
    fix = track[len(broken)].revision if track[len(broken) :] else None
    return replace(change, fixed_in=fix, lasts=tuple((point.revision, None) for point in broken))
