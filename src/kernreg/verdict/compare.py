"""A verdict on each case between two versions, with false alarms held down over the report."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from kernreg.errors import KernregError
from kernreg.model.measurement import Case, Outcome
from kernreg.model.record import Record
from kernreg.model.specs import Workloads
from kernreg.model.timeline import Point, Timeline, distinct
from kernreg.verdict.budgets import limit_in
from kernreg.verdict.changes import OF_OUTCOME, UNPROVEN, Change, Shift, Verdict, doubted, fault_of
from kernreg.verdict.confounders import confounded
from kernreg.verdict.inputs import ALONE, FALSE_REPORT, thresholds
from kernreg.verdict.noise import CONTROLLED, Noise, controlled, noise_in
from kernreg.verdict.student import critical

# A change is confirmed with this many processes a side, if there are rounds left.
_FEWEST_SAMPLES = 3
# Equal machine code settles a doubt about a change of up to these seconds, or up to the margin.
_SLIGHT = 0.3e-6
# Gives the cases to measure again, from the verdicts so far and the base's samples.
Unsettled = Callable[[Sequence[Change], Record], list[Case]]
_Measure = Callable[[Sequence[Case]], Sequence[Record]]
# A difference of positions, its standard error, and the degrees of freedom of that.
_Evidence = tuple[float, float, int]


@dataclass(frozen=True)
class Judge:
    timeline: Timeline
    """Its history tells how noisy each case is from run to run."""
    workloads: Workloads
    tests: int
    """How many verdicts share the chance of a false alarm."""
    interleaved: bool = False

    def changes(self, base: Record, head: Record) -> list[Change]:
        """Of the cases that both have, less those that `base` skips and `head` does not break."""
        shared = list(filter(base.measurements.__contains__, head.measurements))
        judged = map(self._judge, shared, self._points(base, shared), self._points(head, shared))
        return [change for change in judged if change]

    def _points(self, record: Record, cases: Sequence[Case]) -> list[Point]:
        """A shape's other metrics bear on each case, even if they were not asked for."""
        stored = self.timeline.details.get(record.revision, dict)()
        among = {**stored, **record.measurements}
        return [Point.of(record.revision, case, among, lambda: among) for case in cases]

    def _judge(self, case: Case, then: Point, now: Point) -> Change | None:
        change = Change(case, Verdict.BETTER, then, now)
        if now.outcome is Outcome.SKIPPED and then.outcome is not Outcome.OK:
            return None
        if now.outcome is not Outcome.OK:
            standing = (then.outcome, then.fault) == (now.outcome, now.fault)
            fault = fault_of(case, now, then if then.samples else None)
            return replace(change, verdict=OF_OUTCOME[now.outcome], standing=standing, fault=fault)
        if then.outcome is Outcome.OK:
            change = self._by_best_rules(change, then, now)
        elif then.outcome is Outcome.FAILED and then.details()[case].provisional:
            remedy = f"Mend this, and measure {then.revision.label} again: {then.reason}"
            change = replace(change, verdict=Verdict.UNSURE, remedy=remedy)
        elif not now.mends(then):
            remedy = f"It was wrong, and is now unchecked. {UNPROVEN}"
            change = replace(change, verdict=Verdict.UNSURE, remedy=remedy)

        limit = limit_in(self.timeline, case, self.workloads)
        if limit and limit.is_broken_by(now.value):
            standing = bool(then.samples) and limit.is_broken_by(then.value)
            change = replace(change, over_budget=(now.value, limit.value), standing=standing)
            return replace(change, verdict=Verdict.WORSE, remedy="")
        return None if then.outcome is Outcome.SKIPPED else change

    def _by_best_rules(self, change: Change, then: Point, now: Point) -> Change:
        """Those for controlled times, if both sides are such."""
        plain = self._weigh(change, noise_in(self.timeline, change.case), then, now)
        finer = controlled(self.timeline.tracks.get(change.case, (then, now)), now)
        if not (finer and finer.covers(then) and finer.covers(now)):
            return plain
        # A library that slows its whole process slows the control too, as only interleaving shows.
        fine = self._weigh(change, finer, then, now)
        hidden = self.interleaved and plain.verdict is Verdict.WORSE and not fine.verdict.bad
        return plain if hidden else fine

    def _weigh(self, change: Change, noise: Noise, then: Point, now: Point) -> Change:
        before, after = noise.value(then), noise.value(now)
        gain, error, degrees_of_freedom = self._evidence(change.case, noise, then, now)
        size, margin = abs(gain), noise.margin_at(before)
        half_width, alone = (
            critical(chance, degrees_of_freedom) * error
            for chance in (FALSE_REPORT / self.tests, ALONE)
        )
        change = replace(change, shift=Shift(before, after, gain, half_width, noise.control))

        if (then.taken_on or now.taken_on) and len(distinct([then, now])) == 1:
            return replace(change, verdict=Verdict.SAME)
        low = noise.position(min(before, after))
        smallest = noise.smallest + (0 if self.interleaved else noise.run_bias_at(low))
        if size >= max(smallest, half_width):
            slower, faster = (now, then) if gain > 0 else (then, now)
            change = replace(change, verdict=Verdict.WORSE if slower is now else Verdict.BETTER)
            change = change if self.interleaved else confounded(change, [then], [now])
            return doubted(change, slower, faster.doubts)
        suspect = size >= max(noise.smallest, alone)
        slight = size <= margin or abs(after - before) <= _SLIGHT
        if (not suspect and size + alone <= margin) or (slight and then.code == now.code != ""):
            return replace(change, verdict=Verdict.SAME)

        # By how much the error must shrink, to prove a change of this size or to rule one out.
        ways = [half_width / size] if size >= noise.smallest else []
        ways += [alone / (margin - size)] if not suspect and size < margin else []
        needed = math.ceil(len(now.samples) * min(ways) ** 2)
        remedy = (
            f"About {needed} processes a side would settle it. Raise --rounds."
            if self.interleaved
            else "An interleaved run would settle it, or say how many samples it takes."
        )
        return replace(change, verdict=Verdict.UNSURE, remedy=remedy)

    def _evidence(self, case: Case, noise: Noise, then: Point, now: Point) -> _Evidence:
        one, other = (noise.read(point, interleaved=self.interleaved) for point in (then, now))
        size, error = other.position - one.position, math.hypot(one.error, other.error)
        if self.interleaved:
            return (size, error, sum(map(noise.degrees_of_freedom, (then, now))))
        threshold = thresholds(self.timeline.tracks.get(case, ()), noise)(now.revision.name)
        return (size, error * threshold.scatter, threshold.degrees_of_freedom)


def unsure_cases(changes: Sequence[Change], base: Record) -> list[Case]:
    def unsure(change: Change, shift: Shift) -> bool:
        if change.verdict is Verdict.SAME:
            # Most real steps of the host lie within its margin, and more processes can show them.
            return bool(shift.control) and shift.size >= CONTROLLED.smallest
        few = len(base.measurements[change.case].samples) < _FEWEST_SAMPLES
        return change.verdict is Verdict.UNSURE or few

    return [change.case for change in changes if change.shift and unsure(change, change.shift)]


def settle(
    measure: _Measure, cases: Sequence[Case], judge: Judge, rounds: int, unsettled: Unsettled
) -> list[Change]:
    """Measure base and head side by side, and again for the cases that are still unsettled.

    Any other case that `measure` gives bears on these, and gets no verdict of its own.
    """
    # Each look at the samples is one more chance of a false alarm.
    judge = replace(judge, tests=judge.tests * rounds, interleaved=True)
    records, asked = measure(cases), set(cases)

    def judged() -> list[Change]:
        return [change for change in judge.changes(*records) if change.case in asked]

    for _ in range(rounds - 1):
        changes = judged()
        if not (again := unsettled(changes, records[0])):
            return changes
        records = [
            earlier.merged(more.appended_to(earlier))
            for earlier, more in zip(records, measure(again), strict=True)
        ]
    return judged()


def require_sound(base: Record) -> None:
    failed = [each for each in base.measurements.values() if each.outcome is Outcome.FAILED]
    if base.broken and all(each.provisional for each in failed):
        raise KernregError(
            f"There is nothing to compare with, for no kernel of {base.revision} ran. Mend that or "
            f"name another base. {' '.join(dict.fromkeys(each.reason for each in failed))}"
        )
