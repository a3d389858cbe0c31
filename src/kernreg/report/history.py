"""The answer on all stored versions of a library on one GPU."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Case
from kernreg.model.revision import Revision
from kernreg.model.timeline import Timeline
from kernreg.report.advice import Advice, advise
from kernreg.report.answer import NO_VERDICT, Answer, Scope, State, by_gpu, tallied
from kernreg.report.entry import Entry
from kernreg.report.extent import Extent
from kernreg.text import counted, shortened
from kernreg.verdict.acknowledgements import Acknowledgement
from kernreg.verdict.changes import Change, Shift, Standing
from kernreg.verdict.cost import Severity
from kernreg.verdict.findings import findings_in, worst_first
from kernreg.verdict.traces import KernelVerdict, slower_in_history

_Lasting = list[tuple[Change, Shift | None, Severity]]


@dataclass(frozen=True)
class History(Answer):
    wanted: Callable[[Case], bool] = field(default=lambda _: True)
    versions: Sequence[Revision] = ()
    """If there are any, only the findings that concern these versions are listed."""

    def narrowed(self, wanted: Callable[[Case], bool]) -> "History":
        """Keep only these cases. Nothing is judged again, so no verdict can change."""
        findings = worst_first(filter(None, (found.narrowed(wanted) for found in self.findings)))
        return replace(self, findings=findings, wanted=lambda c: self.wanted(c) and wanted(c))

    @cached_property
    def extent(self) -> Extent:
        return Extent([own for own in self.timelines if not own.unclaimed], self.wanted)

    @property
    def revisions(self) -> list[Revision]:
        return self.extent.revisions

    @property
    def newest(self) -> Revision | None:
        return self.revisions[-1] if self.revisions else None

    @property
    def heading(self) -> str:
        version = f" {self.newest.label}" if self.newest else ""
        return f"{self.library}{version} on {self.machine}"

    @cached_property
    def headline(self) -> str:
        if self.having(Standing.OPEN, Standing.DOUBTFUL):
            first, *others = self.alarms
            said = f"Open when last measured: {first.summary}" if first.is_stale else first.summary
            more = sum(entry.standing is Standing.OPEN for entry in others)
            return f"{said}, and {counted(more, 'more open finding')}." if more else f"{said}."
        if self.caveats.errors:
            return NO_VERDICT
        if unmeasured := self.having(Standing.UNMEASURED):
            return _because(unmeasured[0].summary, unmeasured[0].lead.now.reason)
        if self.caveats.pending:
            return "A workload had an open finding, and has not been measured since it was changed."
        return self._with_nothing_open()

    def _with_nothing_open(self) -> str:
        extent = self.extent
        if not (self.newest and extent.ends):
            reasons = (track[-1].reason for _, _, track in extent.tracks)
            return _because("Not run", next(reasons, "only retired shapes have results."))
        if not extent.valued_twice:
            return "No case has a value in two versions, so there is nothing to compare."
        newest, but = self.newest.label, self.exception
        if not extent.compared:
            return f"Nothing is compared on {newest}. No regression was open before it{but}."
        shapes, behind = counted(len(extent.compared), "shape"), len(extent.behind)
        said = f"No regression is open in the {shapes} compared on {newest}{but}."
        return f"{said} Not measured on it: {counted(behind, 'shape')}." if behind else said

    @cached_property
    def recommendation(self) -> Advice:
        advice = advise(self.findings, self.revisions, self.extent.failing_at_first)
        return advice or Advice(self._next_step())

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
        return f"To find out, run `{shlex.join(run)}` on that GPU." if self.extent.behind else ""

    @property
    def advice(self) -> str:
        return self.recommendation.text

    @property
    def pinned(self) -> str:
        """A warning that the advice cannot be followed beneath an engine."""
        if not (self.recommendation.take and (engines := self.timelines[0].pinned_by)):
            return ""
        return (
            f"Under {' or '.join(engines)}, the engine pins {self.library}: choose among the "
            "engine's releases with `kernreg upgrade`."
        )

    @property
    def remarks(self) -> list[str]:
        return list(filter(None, [self.advice, self.pinned]))

    @property
    def listed(self) -> list[Entry]:
        return [e for e in self.entries if not self.versions or e.finding.concerns(self.versions)]

    @property
    def tally(self) -> str:
        return tallied("Findings", (entry.standing.words for entry in self.listed))

    @property
    def scope(self) -> Scope:
        return Scope(self.tally, self.extent.coverage, self.extent.gaps, self.extent.setting)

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

    def lasting(self, revision: Revision) -> _Lasting:
        """Return each regression that holds in this version, with its size there."""
        return self._lasting.get(revision, [])

    @cached_property
    def _lasting(self) -> dict[Revision, _Lasting]:
        lasting = defaultdict(list)
        for finding in sorted(self.findings, key=lambda f: (bool(f.lead.note), f.cost)):
            for change in (change for change in finding.changes if change.is_held_against):
                for revision, shift in change.lasts:
                    severity = Severity.of(finding.timeline, change, shift)
                    lasting[revision].append((change, shift, severity))
        return lasting

    @property
    def has_compared(self) -> bool:
        return bool(self.extent.compared)

    @property
    def _lags(self) -> bool:
        return bool(self.extent.behind)


def histories(
    timelines: Iterable[Timeline], acknowledgements: Sequence[Acknowledgement], caveats: Caveats
) -> list[History]:
    """Judge these series, and return an answer for each library and GPU, the widest first."""
    answers = (
        History(own, findings_in(own, acknowledgements), caveats)
        for own in by_gpu(sorted(timelines, key=_width, reverse=True))
    )
    return [answer for answer in answers if answer.revisions or answer.findings]


def _because(said: str, reason: str) -> str:
    return f"{said}: {shortened(reason, 160)}" if reason else f"{said}."


def _width(timeline: Timeline) -> tuple[bool, int, int]:
    """Order series by the workloads that they compare, and then by their length."""
    timeline = timeline.unfiltered or timeline
    compared = {timeline.subject_of(case) for case, track in timeline.tracks.items() if track[1:]}
    return not (timeline.unclaimed or timeline.of_tags), len(compared), len(timeline.revisions)
