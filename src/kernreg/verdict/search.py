"""The search for the first bad commit or release."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from kernreg.errors import InstallError, KernregError
from kernreg.history.ranges import Edition
from kernreg.records import Case
from kernreg.results.record import Record
from kernreg.verdict.bisection import Mark, Step, Symptom, bounds, next_place, sure_bounds
from kernreg.verdict.changes import Change, Verdict
from kernreg.verdict.compare import Unsettled, unsure_cases
from kernreg.verdict.findings import Finding, group, worst_first
from kernreg.verdict.journal import Journal
from kernreg.verdict.pairs import Pairs


@dataclass(frozen=True)
class Answer:
    candidates: Sequence[tuple[Edition, Step | None]]
    """Just one, if the search could tell."""
    findings: Sequence[Finding]
    """Between the last good and the first bad, measured once more."""
    confirmed: bool


class Search:
    """`line` runs from the good end to the bad."""

    def __init__(
        self,
        pairs: Pairs,
        line: Sequence[Edition],
        journal: Journal,
        tell: Callable[[Edition, Step], None],
    ) -> None:
        self._pairs, self._line, self._journal, self._tell = pairs, line, journal, tell
        self._contents: dict[int, str] = {}

    def ends(self) -> list[Finding]:
        """Measure them, and start the journal if the bad one is worse."""
        good, bad = self._line[0], self._line[-1]
        if self._content(0) and self._content(0) == self._content(len(self._line) - 1):
            raise KernregError(
                f"{good} and {bad} differ in no file that their build takes. Name other ends, or "
                "take all files with --build full."
            )
        findings = self._findings(good, bad, self._pairs.cases, _until_one_is_bad)
        if new := [each for each in findings if _is_news(each.lead)]:
            symptom = Symptom.of(new[0])
            others = [each.lead.case for each in new[1:]]
            self._journal.start(symptom, others, len(self._line) - 1)
        elif standing := next((each.lead for each in findings if each.lead.standing), None):
            raise KernregError(
                f"{standing.case} is {standing.verdict} in {good} too. Name an earlier good end."
            )
        return findings

    def narrow(self) -> Answer:
        symptom, steps = self._journal.symptom, self._journal.steps
        assert symptom
        while (at := next_place(steps)) is not None:
            content = self._content(at)
            twins = (step for other, step in steps.items() if self._content(other) == content)
            if step := next(twins, None) if content else None:
                self._journal.add(at, step, measured=False)
            else:
                step = self._try(self._line[at], symptom)
                self._journal.add(at, step, measured=True)
                self._tell(self._line[at], step)

        low, high = bounds(steps)
        findings = self._findings(self._line[low], self._line[high], [symptom.case], unsure_cases)
        confirmed = any(f.lead.verdict is symptom.verdict and _is_news(f.lead) for f in findings)
        if not confirmed:
            low, high = sure_bounds(steps, symptom.size)
        candidates = [(self._line[at], steps.get(at)) for at in range(low + 1, high + 1)]
        return Answer(candidates, findings, confirmed)

    def _try(self, edition: Edition, symptom: Symptom) -> Step:
        def undecided(changes: Sequence[Change], base: Record) -> list[Case]:
            return [c.case for c in changes if c.shift and symptom.by_shift(c).mark is Mark.SKIPPED]

        case = symptom.case
        if symptom.verdict is not Verdict.WORSE or not self._installs(edition):
            return symptom.by_outcome(self._pairs.session.measure(edition, [case])[case])
        changes = self._pairs.judge(self._line[0], edition, [case], unsettled=undecided)
        return symptom.by_shift(changes[0]) if changes else Step(Mark.SKIPPED, "neither side ran")

    def _findings(
        self, good: Edition, bad: Edition, cases: Sequence[Case], unsettled: Unsettled
    ) -> list[Finding]:
        if self._installs(bad):
            changes = self._pairs.judge(good, bad, cases, unsettled=unsettled)
        else:
            changes = self._pairs.judge_apart(good, bad, cases)
        return worst_first(group(self._pairs.timeline, changes, ()))

    def _installs(self, edition: Edition) -> bool:
        try:
            self._pairs.session.subject(edition)
        except InstallError:
            return False
        return True

    def _content(self, at: int) -> str:
        """Empty if its files cannot be had."""
        if at not in self._contents:
            self._contents[at] = ""
            with suppress(InstallError):
                self._contents[at] = self._pairs.session.content(self._line[at])
        return self._contents[at]


def _is_news(change: Change) -> bool:
    return change.verdict.bad and not change.standing


def _until_one_is_bad(changes: Sequence[Change], base: Record) -> list[Case]:
    """One sure regression is all that a search needs."""
    unsure = unsure_cases(changes, base)
    return [] if any(_is_news(c) and c.case not in unsure for c in changes) else unsure
