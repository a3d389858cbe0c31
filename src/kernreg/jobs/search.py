"""The search for the first bad commit or release."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from kernreg.errors import Fault, InstallError, KernregError
from kernreg.jobs.checkpoint import Checkpoint
from kernreg.jobs.pairs import SideBySide, Undecided, unsure_cases
from kernreg.model.kernels import code_of
from kernreg.model.measurement import Case
from kernreg.model.revision import Revision
from kernreg.report import bisection as words
from kernreg.system.terminal import Say
from kernreg.verdict.bisection import (
    BisectStep,
    Conclusion,
    Mark,
    Symptom,
    bounds,
    by_code,
    next_place,
    sure_bounds,
)
from kernreg.verdict.changes import Change, Verdict
from kernreg.verdict.findings import Finding, group, worst_first


@dataclass
class Search:
    pairs: SideBySide
    content: Callable[[Revision], str]
    """This gives the same digest for two versions that are built from the same files."""
    revisions: Sequence[Revision]
    """The revisions from the good end to the bad end."""
    checkpoint: Checkpoint
    say: Say
    _contents: dict[int, str] = field(default_factory=dict)

    def ends(self) -> list[Finding]:
        """Compare the two ends, and start the checkpoint if the bad one is worse."""
        good, bad = self.revisions[0], self.revisions[-1]
        if self._same_files(0, len(self.revisions) - 1):
            raise KernregError(
                f"{good} and {bad} differ in no file that their build takes. Name other ends, or "
                "take all files with --build full."
            )
        findings = self._findings(good, bad, self.pairs.cases, _until_one_is_bad)
        if new := [finding for finding in findings if _is_regression(finding.lead)]:
            symptom = Symptom.of(new[0])
            cases = (c.case for f in new for c in f.changes if c.case.metric == f.lead.case.metric)
            others = [case for case in cases if case != symptom.case]
            self.checkpoint.start(symptom, others, len(self.revisions) - 1)
        elif old := next((f.lead for f in findings if f.lead.preexisting), None):
            raise KernregError(
                f"{old.case} is {old.verdict} in {good} too. Name an earlier good end."
            )
        elif not findings:
            raise KernregError(f"{good} skips every case that {bad} runs. Name a later good end.")
        return findings

    def narrow(self, symptom: Symptom) -> Conclusion:
        steps, others = self.checkpoint.steps, self.checkpoint.others
        while (at := next_place(steps)) is not None:
            if twin := next((steps[other] for other in steps if self._same_files(at, other)), None):
                self.checkpoint.add(at, twin, measured=False)
            else:
                self.checkpoint.add(at, self._try(self.revisions[at], symptom), measured=True)
                self.say(words.progress(self.checkpoint.measured, steps, self.revisions[at], at))

        low, high = bounds(steps)
        cases = [symptom.case, *others]
        findings = self._findings(self.revisions[low], self.revisions[high], cases, unsure_cases)
        changes = [change for finding in findings for change in finding.changes]
        regressions = {change.case: change for change in changes if _is_regression(change)}
        confirmed = regressions.get(symptom.case)
        by_timing = all(step.timed for step in steps.values())
        if not (by_timing or (confirmed and symptom.by_shift(confirmed).mark is Mark.BAD)):
            # The last timing disagrees, so the commits classified by machine code are timed.
            self.say(words.MISLED)
            return self.narrow(self.checkpoint.distrust_code())
        if not confirmed or confirmed.verdict is not symptom.verdict:
            confirmed, (low, high) = None, sure_bounds(steps, symptom.size)
        candidates = [(self.revisions[at], steps.get(at)) for at in range(low + 1, high + 1)]
        unsure = {change.case for change in changes if change.verdict is Verdict.UNSURE}
        unexplained = [case for case in others if case not in regressions and case not in unsure]
        return Conclusion(candidates, findings, confirmed, unexplained)

    def _try(self, revision: Revision, symptom: Symptom) -> BisectStep:
        def undecided(changes: Sequence[Change]) -> list[Case]:
            return [c.case for c in changes if c.shift and symptom.by_shift(c).mark is Mark.SKIPPED]

        case = symptom.case
        if symptom.verdict is not Verdict.WORSE or self.pairs.install_error(revision, [case]):
            return symptom.by_outcome(self.pairs.measure_alone(revision, case))
        if symptom.codes:
            look = self.pairs.measure_alone(revision, case, quick=True)
            if not look.samples:
                return symptom.by_outcome(look)
            if step := by_code(self.checkpoint.steps, code_of(look.kernels)):
                return step
        changes = self.pairs.judge(self.revisions[0], revision, [case], undecided)
        return (
            symptom.by_shift(changes[0])
            if changes
            else BisectStep(Mark.SKIPPED, "neither side ran")
        )

    def _findings(
        self, good: Revision, bad: Revision, cases: Sequence[Case], undecided: Undecided
    ) -> list[Finding]:
        changes = self.pairs.judge(good, bad, cases, undecided)
        return worst_first(group(self.pairs.timeline, changes))

    def _same_files(self, one: int, other: int) -> bool:
        """Return False also if the files of either revision cannot be had."""
        for at in (one, other):
            if at not in self._contents:
                self._contents[at] = ""
                with suppress(InstallError):
                    self._contents[at] = self.content(self.revisions[at])
            if not self._contents[at]:
                return False
        return self._contents[one] == self._contents[other]


def _is_regression(change: Change) -> bool:
    return change.verdict.bad and not change.preexisting and change.fault is Fault.LIBRARY


def _until_one_is_bad(changes: Sequence[Change]) -> list[Case]:
    """One sure regression is all that a search needs."""
    return [] if any(map(_is_regression, changes)) else unsure_cases(changes)
