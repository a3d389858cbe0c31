"""A command's answers, with what stands in their way and the exit status that they give."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Case
from kernreg.model.revision import Revision
from kernreg.model.timeline import Timeline
from kernreg.report import outputs
from kernreg.report.answer import Answer, State, by_gpu
from kernreg.report.comparison import Comparison
from kernreg.report.coverage import awaiting, unclaimed
from kernreg.report.history import histories
from kernreg.verdict.acknowledgements import Acknowledgement
from kernreg.verdict.changes import Change, Standing
from kernreg.verdict.findings import Finding, worst_first


class Stored(NamedTuple):
    """What is stored of one library. An error in its `caveats` touches no other's answer."""

    timelines: Sequence[Timeline]
    acknowledgements: Sequence[Acknowledgement]
    caveats: Caveats


@dataclass(frozen=True)
class Report:
    answers: Sequence[Answer]
    caveats: Caveats
    headline: str = ""
    """One sentence on all of its answers."""

    @classmethod
    def comparing(
        cls, changes: Mapping[Timeline, Sequence[Change]], caveats: Caveats, headline: str = ""
    ) -> "Report":
        series = ({timeline: changes[timeline] for timeline in own} for own in by_gpu(changes))
        return cls([Comparison.of(own, caveats) for own in series], caveats, headline)

    @cached_property
    def findings(self) -> list[Finding]:
        return worst_first(finding for answer in self.answers for finding in answer.findings)

    @property
    def ranked(self) -> list[Answer]:
        """The answers, the gravest first, with those of one library together."""

        def rank(answer: Answer) -> tuple[object, ...]:
            return list(State).index(answer.state), [entry.rank for entry in answer.entries[:1]]

        answers = sorted(self.answers, key=rank)
        libraries = [answer.library for answer in answers]
        return sorted(answers, key=lambda answer: libraries.index(answer.library))

    @property
    def status(self) -> int:
        standings = {finding.standing for finding in self.findings}
        if Standing.OPEN in standings and not self.caveats.errors:
            return 1
        is_unknown = standings & {Standing.DOUBTFUL, Standing.UNMEASURED}
        if is_unknown or self.caveats.errors or self.caveats.pending:
            return 2
        is_judged = not self.answers or any(answer.has_compared for answer in self.answers)
        return 0 if is_judged or Standing.ACKNOWLEDGED in standings else 2


def history_report(
    libraries: Iterable[Stored],
    caveats: Caveats,
    wanted: Callable[[Case], bool],
    revisions: Sequence[Revision] = (),
) -> Report:
    """Report on these libraries, and add each one's caveats to `caveats`.

    With `revisions`, only what concerns those is listed.
    """
    answers: list[Answer] = []
    for stored, entries, own in libraries:
        caveats.add(own)
        for timelines in by_gpu(stored):
            caveats.add(left := unclaimed(timelines, entries))
            for answer in histories(timelines, entries, Caveats(own.errors, pending=left.pending)):
                answers.append(replace(answer.narrowed(wanted), versions=revisions))
        for timeline in stored:
            caveats.notes += awaiting(timeline, entries)
            caveats.notes += outputs.over_history(timeline, revisions or None)
    return Report(answers, caveats)
