"""The one answer on a library on one GPU. Every report and page only renders it.

history.py gives the answer on all stored versions, and comparison.py that on two.
"""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from kernreg.model.caveats import Caveats
from kernreg.model.revision import Revision
from kernreg.model.timeline import Timeline
from kernreg.report.advice import Advice
from kernreg.report.entry import Entry
from kernreg.report.steps import slower_lines
from kernreg.text import counted
from kernreg.verdict.changes import Change, Standing, Verdict
from kernreg.verdict.findings import Finding
from kernreg.verdict.traces import KernelVerdict

NO_VERDICT = "There is no verdict, because of an error."


class State(StrEnum):
    WORSE = "worse"
    IN_DOUBT = "doubt"
    UNKNOWN = "unknown"
    FINE = "fine"

    @property
    def words(self) -> str:
        return {State.IN_DOUBT: "in doubt", State.UNKNOWN: "not known"}.get(self, self.value)


class Scope(NamedTuple):
    """Sentences on what an answer rests on."""

    tally: str = ""
    coverage: str = ""
    gaps: Sequence[str] = ()
    setting: Sequence[str] = ()
    """The stack, the dates and the driver of each series."""


@dataclass(frozen=True)
class Answer(ABC):
    timelines: Sequence[Timeline]
    """The library's series on this GPU, the widest first."""
    findings: Sequence[Finding]
    """The findings of all those series, the costliest first."""
    caveats: Caveats = field(default_factory=Caveats)

    @property
    @abstractmethod
    def newest(self) -> Revision | None:
        """The newest version that the answer rests on."""

    @property
    @abstractmethod
    def heading(self) -> str:
        """The library, the version and the GPU."""

    @property
    @abstractmethod
    def headline(self) -> str: ...

    @property
    @abstractmethod
    def remarks(self) -> Sequence[str]:
        """The sentences that follow the headline."""

    @property
    @abstractmethod
    def scope(self) -> Scope: ...

    @property
    @abstractmethod
    def slower(self) -> Mapping[Timeline, Sequence[KernelVerdict]]:
        """The kernels that surely got slower within a step, even if the step did not."""

    @property
    @abstractmethod
    def has_compared(self) -> bool:
        """Whether any case of the newest version is compared with an earlier one."""

    @property
    def _lags(self) -> bool:
        """Whether some shapes were last measured on an older version."""
        return False

    @property
    def library(self) -> str:
        return self.timelines[0].project

    @property
    def machine(self) -> str:
        return self.timelines[0].machine

    @cached_property
    def state(self) -> State:
        """A finding that was last measured on an old version leaves the newest unknown."""
        current = {entry.standing for entry in self.alarms if not entry.is_stale}
        if Standing.OPEN in current:
            return State.WORSE
        if Standing.DOUBTFUL in current:
            return State.IN_DOUBT
        if self.alarms or self.caveats.errors or self.caveats.pending or self._lags:
            return State.UNKNOWN
        return State.FINE if self.has_compared else State.UNKNOWN

    @cached_property
    def alarms(self) -> list[Entry]:
        """The findings that keep it from being fine. The first one makes a history's headline."""
        amiss = self.having(Standing.OPEN, Standing.DOUBTFUL)
        return sorted(amiss, key=lambda entry: entry.is_stale) + self.having(Standing.UNMEASURED)

    @cached_property
    def recommendation(self) -> Advice:
        return Advice()

    @cached_property
    def entries(self) -> list[Entry]:
        """The findings in words. A fix is told with the regression that it fixes."""
        others, newest = self.timelines[1:], self.newest
        entries = (
            Entry(found, newest, found.timeline.environment if found.timeline in others else "")
            for found in self.findings
            if found.lead.verdict is not Verdict.SAME and not found.lead.restores
        )
        return sorted(entries, key=lambda entry: entry.rank)

    def having(self, *standings: Standing) -> list[Entry]:
        return [entry for entry in self.entries if entry.standing in standings]

    @property
    def listed(self) -> list[Entry]:
        """The entries that a report lists under the headline."""
        return self.entries

    @property
    def cases(self) -> list[tuple[Timeline, Change]]:
        """The verdicts that a report lists one by one."""
        return []

    @property
    def slower_kernels(self) -> list[str]:
        return [line for series in self.slower.items() for line in slower_lines(*series)]

    @property
    def exception(self) -> str:
        """The clause that qualifies the statement that nothing is worse."""
        if self.having(Standing.UNMEASURED):
            return ", but some cases could not be measured"
        unsure = (c.shift for e in self.having(Standing.UNSURE) for c in e.finding.changes)
        suspects = [shift for shift in unsure if shift and shift.suspect and not shift.confirmed]
        if slower := sum(shift.size > 0 or bool(shift.confounder) for shift in suspects):
            return f", but {counted(slower, 'suspected slowdown')} would need --measure"
        known = sum(entry.lead.open for entry in self.having(Standing.ACKNOWLEDGED))
        return f", apart from {counted(known, 'acknowledged finding')}" if known else ""


def by_gpu(timelines: Iterable[Timeline]) -> list[list[Timeline]]:
    """Group the series that share an answer."""
    groups = defaultdict(list)
    for timeline in timelines:
        groups[timeline.project, timeline.machine].append(timeline)
    return list(groups.values())


def tallied(title: str, words: Iterable[str]) -> str:
    counts = ", ".join(f"{count:,} {word}" for word, count in Counter(words).items())
    return counts and f"{title}: {counts}."
