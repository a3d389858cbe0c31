"""The one answer on a library on one GPU. Every report and page only renders it."""

import shlex
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property, partial
from typing import NamedTuple, Self

from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Case, Outcome
from kernreg.model.revision import Revision
from kernreg.model.timeline import Timeline
from kernreg.report import coverage, stacks
from kernreg.report.advice import Advice, advise
from kernreg.report.changes import title_of
from kernreg.report.entry import Entry
from kernreg.report.steps import slower_lines
from kernreg.text import counted, shortened, some
from kernreg.verdict.acknowledgements import Acknowledgement
from kernreg.verdict.changes import Change, Shift, Standing, Verdict
from kernreg.verdict.cost import Severity
from kernreg.verdict.findings import Finding, findings_in, group, worst_first
from kernreg.verdict.traces import KernelVerdict, slower_among, slower_in_history

_NO_VERDICT = "There is no verdict, because of an error."


class State(StrEnum):
    WORSE = "worse"
    IN_DOUBT = "doubt"
    UNKNOWN = "unknown"
    FINE = "fine"

    @property
    def words(self) -> str:
        return {State.IN_DOUBT: "in doubt", State.UNKNOWN: "not known"}.get(self, self.value)


class Scope(NamedTuple):
    """What an answer rests on."""

    coverage: str = ""
    gaps: Sequence[str] = ()
    setting: Sequence[str] = ()


@dataclass(frozen=True)
class Answer(ABC):
    timelines: Sequence[Timeline]
    """The library's series on this GPU, the widest first."""
    findings: Sequence[Finding]
    """The costliest comes first."""
    caveats: Caveats = field(default_factory=Caveats)
    wanted: Callable[[Case], bool] = field(default=lambda _: True)

    @property
    def library(self) -> str:
        return self.timelines[0].project

    @property
    def machine(self) -> str:
        return self.timelines[0].machine

    def narrowed(self, wanted: Callable[[Case], bool]) -> Self:
        """Keep only these cases. Nothing is judged again, so no verdict can change."""
        findings = worst_first(filter(None, (found.narrowed(wanted) for found in self.findings)))
        return replace(self, findings=findings, wanted=lambda c: self.wanted(c) and wanted(c))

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

    @property
    def listed(self) -> list[Entry]:
        """The entries that a report lists under the headline."""
        return self.entries

    @property
    def cases(self) -> list[tuple[Timeline, Change]]:
        """The verdicts that a report lists one by one."""
        return []

    @cached_property
    def recommendation(self) -> Advice:
        return Advice()

    def having(self, *standings: Standing) -> list[Entry]:
        return [entry for entry in self.entries if entry.standing in standings]

    @cached_property
    def state(self) -> State:
        amiss = self.having(Standing.OPEN, Standing.DOUBTFUL, Standing.UNMEASURED)
        current = {entry.standing for entry in amiss if not entry.is_stale}
        if Standing.OPEN in current:
            return State.WORSE
        if Standing.DOUBTFUL in current:
            return State.IN_DOUBT
        if amiss or self.caveats.errors or self.caveats.pending:
            return State.UNKNOWN
        return State.FINE if self._is_covered else State.UNKNOWN

    @property
    def scope(self) -> Scope:
        return Scope(" ".join(filter(None, [self.tally, self.coverage])), self.gaps, self.setting)

    @property
    def slower_kernels(self) -> list[str]:
        """A line for each kernel that surely got slower within a step, even if that did not."""
        return [line for series in self.slower.items() for line in slower_lines(*series)]

    @property
    @abstractmethod
    def newest(self) -> Revision | None:
        """The newest version that it rests on."""

    @property
    @abstractmethod
    def _is_covered(self) -> bool:
        """Whether enough of the newest version is measured to call it fine."""

    @property
    @abstractmethod
    def heading(self) -> str: ...

    @property
    @abstractmethod
    def headline(self) -> str: ...

    @property
    @abstractmethod
    def remarks(self) -> list[str]:
        """The sentences that follow the headline."""

    @property
    @abstractmethod
    def tally(self) -> str: ...

    @property
    @abstractmethod
    def coverage(self) -> str: ...

    @property
    @abstractmethod
    def gaps(self) -> list[str]: ...

    @property
    @abstractmethod
    def setting(self) -> list[str]:
        """Sentences on the stack, the dates and the driver of the results."""

    @property
    @abstractmethod
    def slower(self) -> Mapping[Timeline, Sequence[KernelVerdict]]: ...

    @property
    def exception(self) -> str:
        """The clause that qualifies the statement that nothing is worse."""
        if self.having(Standing.UNMEASURED):
            return ", but some cases could not be measured"
        unsure = (c.shift for e in self.having(Standing.UNSURE) for c in e.finding.changes)
        suspects = [shift for shift in unsure if shift and shift.suspect and not shift.confirmed]
        if slower := sum(shift.size > 0 or bool(shift.doubt) for shift in suspects):
            return f", but {counted(slower, 'suspected slowdown')} would need --measure"
        known = sum(entry.lead.open for entry in self.having(Standing.ACKNOWLEDGED))
        return f", apart from {counted(known, 'acknowledged finding')}" if known else ""


@dataclass(frozen=True)
class History(Answer):
    """The answer on all stored versions."""

    versions: Sequence[Revision] = ()
    """If there are any, only the findings that concern these are listed."""

    @cached_property
    def revisions(self) -> list[Revision]:
        """The versions that any of its series has, the oldest first."""
        claimed = [timeline for timeline in self.timelines if not timeline.unclaimed]
        revisions = list(dict.fromkeys(r for timeline in claimed for r in timeline.revisions))
        if claimed[1:] and len(revisions) > len(claimed[0].revisions):
            places = claimed[0].places
            revisions.sort(key=lambda r: (r.version, places.get(r, -1), r.date))
        return revisions

    @property
    def newest(self) -> Revision | None:
        return self.revisions[-1] if self.revisions else None

    @property
    def listed(self) -> list[Entry]:
        return [e for e in self.entries if not self.versions or e.finding.concerns(self.versions)]

    @property
    def heading(self) -> str:
        version = f" {self.newest.label}" if self.newest else ""
        return f"{self.library}{version} on {self.machine}"

    @cached_property
    def headline(self) -> str:
        amiss = sorted(self.having(Standing.OPEN, Standing.DOUBTFUL), key=lambda e: e.is_stale)
        if amiss:
            first, *others = amiss
            more = sum(entry.standing is Standing.OPEN for entry in others)
            said = (
                f"{first.summary}, and {counted(more, 'more open finding')}"
                if more
                else first.summary
            )
            return f"Open when last measured: {said}." if first.is_stale else f"{said}."
        if self.caveats.errors:
            return _NO_VERDICT
        if unmeasured := self.having(Standing.UNMEASURED):
            return _because(unmeasured[0].summary, unmeasured[0].lead.now.reason)
        if self.caveats.pending:
            return "A workload had an open finding, and has not been measured since it was changed."
        return self._with_nothing_open()

    def _with_nothing_open(self) -> str:
        extent = self._extent
        if not (self.newest and extent.ends):
            tracks = (track for series in self._present for track in series.tracks.values())
            reasons = (track[-1].reason for track in tracks)
            return _because("Not run", next(reasons, "only retired shapes have results."))
        if not extent.has_pairs:
            return "No case has a value in two versions, so there is nothing to compare."
        newest, but = self.newest.label, self.exception
        if not extent.compared:
            return f"Nothing is compared on {newest}. No regression was open before it{but}."
        said = f"No regression is open in the {counted(len(extent.compared), 'shape')} compared"
        if behind := len(extent.behind):
            return f"{said} on {newest}{but}. Not measured on it: {counted(behind, 'shape')}."
        return f"{said} on {newest}{but}."

    @cached_property
    def recommendation(self) -> Advice:
        return advise(self.findings, self.revisions) or Advice(self._next_step())

    def _next_step(self) -> str:
        """Return the advice for when no finding is severe."""
        if not self.newest or self.caveats.errors:
            return ""
        if self.state is State.WORSE:
            return f"No finding is severe enough to avoid a {self.newest.kind} for."
        if self.timelines[0].plain:
            return ""
        if self.state is State.IN_DOUBT:
            return f"To settle it, run `kernreg confirm {self.library}` on that GPU."
        run = ["kernreg", "run", self.library, self.newest.short_name, *self.timelines[0].options]
        return f"To find out, run `{shlex.join(run)}` on that GPU." if self._extent.behind else ""

    @property
    def advice(self) -> str:
        return self.recommendation.text

    @property
    def take(self) -> Revision | None:
        return self.recommendation.take

    @property
    def avoid(self) -> Sequence[Revision]:
        return self.recommendation.avoid

    @property
    def pinned(self) -> str:
        """A warning that the advice cannot be followed beneath an engine."""
        if not (self.take and (engines := " or ".join(self.timelines[0].pinned_by))):
            return ""
        return (
            f"Under {engines}, the engine pins {self.library}: choose among the engine's releases "
            "with `kernreg upgrade`."
        )

    @property
    def remarks(self) -> list[str]:
        return list(filter(None, [self.advice, self.pinned]))

    @property
    def tally(self) -> str:
        return _tally("Findings", (entry.standing.words for entry in self.listed))

    def lasting(self, revision: Revision) -> list[tuple[Change, Shift | None, Severity]]:
        """Return each regression that holds in this version, with its size there."""
        return self._lasting.get(revision, [])

    @cached_property
    def _lasting(self) -> dict[Revision, list[tuple[Change, Shift | None, Severity]]]:
        lasting = defaultdict(list)
        for finding in sorted(self.findings, key=lambda f: (bool(f.lead.note), f.cost)):
            for change in (change for change in finding.changes if change.is_held_against):
                for revision, shift in change.lasts:
                    severity = Severity.of(finding.timeline, change, shift)
                    lasting[revision].append((change, shift, severity))
        return lasting

    @cached_property
    def _present(self) -> list[Timeline]:
        """Its series, with just the wanted cases that a workload still has."""
        return [
            timeline.only(self.wanted).only(partial(coverage.counts, timeline))
            for timeline in self.timelines
            if not timeline.unclaimed
        ]

    @cached_property
    def _extent(self) -> coverage.Extent:
        return coverage.Extent.of(self._present, self.revisions)

    @property
    def _is_covered(self) -> bool:
        return bool(self._extent.compared and not self._extent.behind)

    @property
    def coverage(self) -> str:
        if not (self.newest and (ends := self._extent.ends)):
            return ""
        current = [shape for shape, end in ends.items() if end == self.newest]
        listed = {*ends, *coverage.listed_shapes(self.timelines[0], self.wanted)}
        titles = some(dict.fromkeys(title_of(self.timelines[0], shape) for shape in current))
        shapes = f"{len(current):,} of {counted(len(listed), 'shape')}"
        said = f"Measured on {self.newest.label}: {shapes}" + (f", of {titles}." if titles else ".")
        tracks = (track for series in self._present for track in series.tracks.values())
        ran = {p.revision for track in tracks for p in track if p.outcome is not Outcome.SKIPPED}
        oldest = next(revision for revision in self.revisions if revision in ran)
        return f"{said} History: {counted(len(ran), oldest.kind)}, from {oldest.label} on."

    @property
    def gaps(self) -> list[str]:
        if not self.newest:
            return []
        first, claimed = self.timelines[0], [t for t in self.timelines if not t.unclaimed]
        cases = [case for timeline in claimed for case in filter(self.wanted, timeline.tracks)]
        values = (value for series in self._present for value in coverage.newest_values(series))
        behind = self._extent.behind_in_words
        never = "" if first.plain else coverage.unmeasured(first, cases, self.wanted)
        gaps = [
            behind and f"Not measured on {self.newest.label}: {behind}.",
            never and f"Never measured: {never}.",
            coverage.unchecked(first, values),
            *(coverage.retired(t, filter(self.wanted, t.tracks)) for t in claimed if not t.plain),
        ]
        return list(dict.fromkeys(filter(None, gaps)))

    @property
    def setting(self) -> list[str]:
        present = (series for series in self._present if series.tracks)
        return [" ".join(stacks.setting(t.series, stacks.at_both_ends(t))) for t in present]

    @cached_property
    def slower(self) -> Mapping[Timeline, Sequence[KernelVerdict]]:
        return {
            timeline: [
                kernel
                for kernel in slower_in_history(timeline.only(self.wanted))
                if not self.versions or kernel.change.after in self.versions
            ]
            for timeline in self.timelines
        }


@dataclass(frozen=True)
class Comparison(Answer):
    """The answer on two versions. It has a verdict on every case, and not only on the changed."""

    @classmethod
    def of(
        cls, changes: Mapping[Timeline, Iterable[Change]], caveats: Caveats | None = None
    ) -> Self:
        findings = worst_first(found for series in changes.items() for found in group(*series))
        return cls(list(changes), findings, caveats or Caveats())

    @cached_property
    def changes(self) -> dict[Timeline, list[Change]]:
        changes: dict[Timeline, list[Change]] = defaultdict(list)
        for finding in self.findings:
            changes[finding.timeline] += finding.changes
        return changes

    @property
    def cases(self) -> list[tuple[Timeline, Change]]:
        return [(found.timeline, change) for found in self.findings for change in found.changes]

    @property
    def base(self) -> Revision | None:
        return next((found.lead.before for found in self.findings if found.lead.before), None)

    @property
    def newest(self) -> Revision | None:
        return self.findings[0].lead.after if self.findings else None

    @property
    def _is_covered(self) -> bool:
        return any(not finding.lead.retired for finding in self.findings)

    @property
    def heading(self) -> str:
        versions = " → ".join(dict.fromkeys(end.label for end in (self.base, self.newest) if end))
        return " ".join(filter(None, [self.library, versions, "on", self.machine]))

    @cached_property
    def headline(self) -> str:
        if self.caveats.errors and not self.having(Standing.OPEN):
            return _NO_VERDICT
        if not (self.newest and self._is_covered):
            return "No case has a verdict, because no present case ran on both sides."
        base, head = self.base.label if self.base else "the base", self.newest.label
        bad = self.having(Standing.OPEN)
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
    def remarks(self) -> list[str]:
        doubts = self.having(Standing.DOUBTFUL) if self.state is State.WORSE else []
        others = {"Not ruled out": doubts, "Better": self.having(Standing.BETTER)}
        return [f"{kind}: {in_brief(entries)}." for kind, entries in others.items() if entries]

    @property
    def tally(self) -> str:
        """It counts cases, where a history counts findings."""
        aside = Standing.ACKNOWLEDGED, Standing.RETIRED
        return _tally(
            "Cases", (c.standing if c.standing in aside else c.verdict for _, c in self.cases)
        )

    @property
    def coverage(self) -> str:
        cases = (change.case for changes in self.changes.values() for change in changes)
        covered = coverage.covered(self.timelines[0], cases)
        return covered and f"Measured: {covered}, and nothing else."

    @property
    def gaps(self) -> list[str]:
        values = ((c.case, c.now) for changes in self.changes.values() for c in changes)
        return list(filter(None, [coverage.unchecked(self.timelines[0], values)]))

    @property
    def setting(self) -> list[str]:
        ends = {t: stacks.on_both_sides(changes) for t, changes in self.changes.items()}
        return [" ".join(stacks.setting(t.series, results)) for t, results in ends.items()]

    @cached_property
    def slower(self) -> Mapping[Timeline, Sequence[KernelVerdict]]:
        return {timeline: slower_among(changes) for timeline, changes in self.changes.items()}


@dataclass(frozen=True, kw_only=True)
class Summary(Comparison):
    """A comparison of a program or of an engine's steps, whose own lines tell its findings."""

    title: str
    verdict: str = ""
    lines: Sequence[str]
    in_full: bool = False
    """The findings and cases are listed as well."""

    @property
    def heading(self) -> str:
        return self.title

    @cached_property
    def headline(self) -> str:
        return self.verdict

    @property
    def remarks(self) -> list[str]:
        return list(self.lines)

    @property
    def listed(self) -> list[Entry]:
        return self.entries if self.in_full else []

    @property
    def cases(self) -> list[tuple[Timeline, Change]]:
        return super().cases if self.in_full else []

    @property
    def slower_kernels(self) -> list[str]:
        return super().slower_kernels if self.in_full else []

    @property
    def scope(self) -> Scope:
        return Scope()


def histories(
    timelines: Iterable[Timeline],
    acknowledgements: Sequence[Acknowledgement],
    caveats: Caveats | None = None,
) -> list[History]:
    """Judge these series, and return an answer for each library and GPU, the widest first."""
    answers = (
        History(own, findings_in(own, acknowledgements), caveats or Caveats())
        for own in by_gpu(sorted(timelines, key=_width, reverse=True))
    )
    return [answer for answer in answers if answer.revisions or answer.findings]


def by_gpu(timelines: Iterable[Timeline]) -> Iterator[list[Timeline]]:
    groups = defaultdict(list)
    for timeline in timelines:
        groups[timeline.project, timeline.machine].append(timeline)
    return iter(groups.values())


def in_brief(entries: Sequence[Entry]) -> str:
    """Name the first finding of a comparison, whose versions go without saying."""
    first, *others = entries
    said = f"{first.what} (unconfirmed)" if first.confirmed is False else first.what
    return f"{said}, and {counted(len(others), 'more finding')}" if others else said


def _tally(title: str, words: Iterable[str]) -> str:
    counts = ", ".join(f"{count:,} {word}" for word, count in Counter(words).items())
    return counts and f"{title}: {counts}."


def _because(said: str, reason: str) -> str:
    return f"{said}: {shortened(reason, 160)}" if reason else f"{said}."


def _width(timeline: Timeline) -> tuple[bool, int, int]:
    """Order series by the workloads that they compare, and then by their length."""
    timeline = timeline.unfiltered or timeline
    compared = {timeline.subject_of(case) for case, track in timeline.tracks.items() if track[1:]}
    return not (timeline.unclaimed or timeline.of_tags), len(compared), len(timeline.revisions)
