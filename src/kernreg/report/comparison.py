"""The answer on two versions. It has a verdict on every case, and not only on the changed ones."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from kernreg.model.caveats import Caveats
from kernreg.model.revision import Revision
from kernreg.model.timeline import Timeline
from kernreg.report import stacks
from kernreg.report.answer import NO_VERDICT, Answer, Scope, State, tallied
from kernreg.report.coverage import covered, unchecked
from kernreg.report.entry import Entry
from kernreg.text import counted
from kernreg.verdict.changes import Change, Standing
from kernreg.verdict.findings import group, worst_first
from kernreg.verdict.traces import KernelVerdict, slower_among


@dataclass(frozen=True)
class Comparison(Answer):
    @classmethod
    def of(cls, changes: Mapping[Timeline, Iterable[Change]], caveats: Caveats) -> "Comparison":
        findings = worst_first(found for series in changes.items() for found in group(*series))
        return cls(list(changes), findings, caveats)

    @property
    def base(self) -> Revision | None:
        return next((found.lead.before for found in self.findings if found.lead.before), None)

    @property
    def newest(self) -> Revision | None:
        return self.findings[0].lead.after if self.findings else None

    @property
    def heading(self) -> str:
        versions = " → ".join(dict.fromkeys(end.label for end in (self.base, self.newest) if end))
        return " ".join(filter(None, [self.library, versions, "on", self.machine]))

    @property
    def headline(self) -> str:
        bad = self.having(Standing.OPEN)
        if self.caveats.errors and not bad:
            return NO_VERDICT
        if not (self.newest and (self.has_compared or self.having(Standing.DOUBTFUL))):
            return "No case has a verdict, because no current case ran on both versions."
        base, head = self.base.label if self.base else "the base", self.newest.label
        if new := [entry for entry in bad if not entry.lead.preexisting]:
            return f"{head} is worse than {base}: {in_brief(new)}."
        if bad:
            return f"{head} is as bad as {base}: {in_brief(bad)}."
        if doubts := self.having(Standing.DOUBTFUL):
            return f"{head} may be worse than {base}: {in_brief(doubts)}."
        if len(self.having(Standing.BETTER, Standing.RETIRED)) == len(self.entries):
            return f"Nothing is worse in {head} than in {base}."
        return f"Nothing is shown to be worse in {head} than in {base}{self.exception}."

    @property
    def remarks(self) -> Sequence[str]:
        doubts = self.having(Standing.DOUBTFUL) if self.state is State.WORSE else []
        others = {"Not ruled out": doubts, "Better": self.having(Standing.BETTER)}
        return [f"{kind}: {in_brief(entries)}." for kind, entries in others.items() if entries]

    @property
    def cases(self) -> list[tuple[Timeline, Change]]:
        return [(found.timeline, change) for found in self.findings for change in found.changes]

    @property
    def scope(self) -> Scope:
        first, changes = self.timelines[0], [change for _, change in self.cases]
        aside = Standing.ACKNOWLEDGED, Standing.RETIRED
        shapes = covered(first, (change.case for change in changes))
        return Scope(
            tallied("Cases", (c.standing if c.standing in aside else c.verdict for c in changes)),
            shapes and f"Measured: {shapes}, and nothing else.",
            list(filter(None, [unchecked(first, ((c.case, c.now) for c in changes))])),
            stacks.settings({t: stacks.on_both_sides(own) for t, own in self._by_series.items()}),
        )

    @cached_property
    def slower(self) -> Mapping[Timeline, Sequence[KernelVerdict]]:
        return {timeline: slower_among(changes) for timeline, changes in self._by_series.items()}

    @property
    def _by_series(self) -> dict[Timeline, list[Change]]:
        changes: dict[Timeline, list[Change]] = defaultdict(list)
        for finding in self.findings:
            changes[finding.timeline] += finding.changes
        return changes

    @property
    def has_compared(self) -> bool:
        return any(change.is_compared for finding in self.findings for change in finding.changes)


@dataclass(frozen=True, kw_only=True)
class Summary(Comparison):
    """A comparison of a program or of an engine's steps, whose own lines tell its findings."""

    heading: str = ""
    headline: str = ""
    remarks: Sequence[str] = ()
    in_full: bool = False
    """The findings, the cases and the slower kernels are listed as well."""

    @property
    def scope(self) -> Scope:
        return Scope()

    @property
    def listed(self) -> list[Entry]:
        return self.entries if self.in_full else []

    @property
    def cases(self) -> list[tuple[Timeline, Change]]:
        return super().cases if self.in_full else []

    @property
    def slower_kernels(self) -> list[str]:
        return super().slower_kernels if self.in_full else []


def in_brief(entries: Sequence[Entry]) -> str:
    """Name the first finding of a comparison, whose versions go without saying."""
    first, *others = entries
    said = f"{first.what} (unconfirmed)" if first.confirmed is False else first.what
    return f"{said}, and {counted(len(others), 'more finding')}" if others else said
