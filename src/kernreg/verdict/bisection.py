"""The rules of a bisection: what it looks for, what each step shows, and where to look next."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from kernreg.errors import Fault
from kernreg.model.kernels import code_of
from kernreg.model.measurement import Case, Measurement, Outcome, external_disturbances
from kernreg.model.revision import Revision
from kernreg.model.timeline import Point
from kernreg.verdict.changes import OF_OUTCOME, Change, Verdict
from kernreg.verdict.findings import Finding


class Mark(StrEnum):
    GOOD = "good"
    BAD = "bad"
    SKIPPED = "skipped"


class BisectStep(NamedTuple):
    mark: Mark
    why: str = ""
    """The reason why the revision is skipped."""
    size: float = 0.0
    """The size of its shift from the good end."""
    half_width: float = 0.0
    code: str = ""
    """A digest of the machine code that it launches, if that is known."""
    timed: bool = True
    """False if it took the mark of another step with the same machine code."""


@dataclass(frozen=True)
class Symptom:
    """What sets the bad end apart, in the one case that shows it best."""

    case: Case
    verdict: Verdict
    size: float = 0.0
    """The size of a slowdown, as a difference of logarithms."""
    failure: str = ""
    """The kind of a failure, so that a commit which breaks in another way is not taken for it."""
    codes: tuple[str, ...] = ()
    """The machine code of the good and the bad end, as long as that is trusted to mark steps."""

    @classmethod
    def of(cls, finding: Finding) -> "Symptom":
        lead = finding.lead
        if not lead.shift:
            return cls(lead.case, lead.verdict, failure=_failure(lead.now.details()[lead.case]))
        changes = {change.case: change for change in finding.changes}
        shifts = {case: change.shift for case, change in changes.items() if change.shift}
        kin = [case for case in shifts if case.is_call_time] if lead.case.is_call_time else []
        kin = kin or [case for case in shifts if case.benchmark == lead.case.benchmark]
        clearest = min(kin, key=lambda case: shifts[case].half_width / shifts[case].size)
        change = changes[clearest]
        sides = (_code(clearest, side) for side in (change.then, change.now) if side)
        codes = tuple(dict.fromkeys(filter(None, sides)))
        return cls(clearest, lead.verdict, shifts[clearest].size, codes=codes if codes[1:] else ())

    def by_outcome(self, measured: Measurement) -> BisectStep:
        if measured.outcome is Outcome.OK:
            return BisectStep(Mark.GOOD)
        if (OF_OUTCOME[measured.outcome], _failure(measured)) == (self.verdict, self.failure):
            return BisectStep(Mark.BAD)
        return BisectStep(Mark.SKIPPED, f"{measured.outcome}: {measured.reason}")

    def by_shift(self, change: Change) -> BisectStep:
        """Mark a step like the end that it is nearer to, if its interval rules out the other.

        A lesser slowdown on the way is thus passed over.
        """
        assert change.then
        then, now = (side.details()[self.case] for side in (change.then, change.now))
        if now.outcome is not Outcome.OK:
            return self.by_outcome(now)
        if change.incomparable:
            return BisectStep(Mark.SKIPPED, change.remedy)
        if not change.shift:
            return BisectStep(Mark.SKIPPED, f"the good end did not run beside it: {then.reason}")
        old, new = (external_disturbances(side.disturbances) for side in (then, now))
        if causes := old ^ new:
            return BisectStep(Mark.SKIPPED, f"disturbed by {' and '.join(sorted(causes))}")
        size, half_width = change.shift.size, change.shift.half_width
        if size >= self.size / 2 and size - half_width > 0:
            return BisectStep(Mark.BAD, "", size, half_width, code_of(now.kernels))
        if size < self.size / 2 and size + half_width < self.size:
            return BisectStep(Mark.GOOD, "", size, half_width, code_of(now.kernels))
        return BisectStep(Mark.SKIPPED, "too noisy to tell; a higher --rounds may help")


def by_code(steps: Mapping[int, BisectStep], code: str) -> BisectStep | None:
    """Return the mark of the timed steps with this machine code, if any exist and they agree."""
    alike = [step for step in steps.values() if code and step.code == code and step.timed]
    return alike[0]._replace(timed=False) if len({step.mark for step in alike}) == 1 else None


def _code(case: Case, point: Point) -> str:
    return code_of(point.details()[case].kernels)


def _failure(measured: Measurement) -> str:
    """Classify a failure: by who is at fault, as a build's, or by its exception's name."""
    if measured.fault is not Fault.LIBRARY:
        return measured.fault
    if measured.conditions.build_log:
        return "build"
    word = re.match(r"\w*", measured.reason if measured.outcome is Outcome.FAILED else "")
    return word[0] if word else ""


def bounds(steps: Mapping[int, BisectStep]) -> tuple[int, int]:
    """Return the last good index and the first bad one. Both ends are among the steps."""
    first_bad = min(at for at, step in steps.items() if step.mark is Mark.BAD)
    return max(at for at, s in steps.items() if s.mark is Mark.GOOD and at < first_bad), first_bad


def next_place(steps: Mapping[int, BisectStep]) -> int | None:
    """Return the middle. If that is skipped, go ever further out: broken commits come in runs."""
    low, high = bounds(steps)
    middle = (low + high) // 2
    powers = range((high - low).bit_length())
    leaps = [middle + (-2) ** power for power in powers]  # +1, -2, +4, -8…
    nearest = sorted(range(low, high), key=lambda at: abs(at - middle))
    untried = (at for at in (middle, *leaps, *nearest) if low < at < high and at not in steps)
    return next(untried, None)


def sure_bounds(steps: Mapping[int, BisectStep], size: float) -> tuple[int, int]:
    """Return the nearest steps that are just like an end, for when `bounds` do not differ."""
    low, high = bounds(steps)
    goods = (at for at, s in steps.items() if s.mark is Mark.GOOD and s.size <= s.half_width)
    bads = (at for at, s in steps.items() if s.mark is Mark.BAD and s.size + s.half_width >= size)
    return (
        max((at for at in goods if at < low), default=min(steps)),
        min((at for at in bads if at > high), default=max(steps)),
    )


@dataclass(frozen=True)
class Conclusion:
    candidates: Sequence[tuple[Revision, BisectStep | None]]
    """The revisions that may be the first bad one. There is one if the search could tell."""
    findings: Sequence[Finding]
    """The findings between the last good and the first bad revision, measured once more."""
    confirmed: Change | None
    """The symptom among those findings."""
    unexplained: Sequence[Case]
    """The other cases that went bad between the ends, but not at this revision."""
