"""What has become of a regression by the newest version that was measured."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from kernreg.model.measurement import Case
from kernreg.model.revision import Revision
from kernreg.model.timeline import Timeline
from kernreg.report import changes as words
from kernreg.report import steps
from kernreg.report.entry import Entry
from kernreg.verdict.changes import Change, Verdict
from kernreg.verdict.findings import Finding
from kernreg.verdict.history import CaseHistory
from kernreg.verdict.judge import Judge


@dataclass(frozen=True)
class Newest:
    finding: Finding
    history: Timeline
    """All stored results of the finding's series."""

    @cached_property
    def changes(self) -> dict[Case, Change]:
        """For each case of the finding, the verdict on the newest version against the base."""
        changes = _against_newest(self.finding, self.history)
        later = (change for change in changes if change.after != self.finding.lead.after)
        return {change.case: change for change in later if self.finding.lead.verdict.bad}

    @property
    def revision(self) -> Revision:
        return next((change.after for change in self.changes.values()), self.finding.lead.after)

    @cached_property
    def broken_later(self) -> Change | None:
        """The leading case in a later version, if its last result is wrong, failed or lost."""
        case, order = self.finding.lead.case, self.history.revisions
        if case not in self.history.tracks:  # It was measured just now, and is not stored.
            return None
        last = self.history.tracks[case][-1]
        if last.samples or self.revision not in order[: order.index(last.revision)]:
            return None
        return Judge(self.history, case)(self.finding.lead.then, last)

    def later_sentence(self, latest: Revision | None) -> str:
        """Say why the answer does not rest on the latest release."""
        said = [f"Later, {_outcome(self.history, self.broken_later)}."] if self.broken_later else []
        last = self.broken_later.after if self.broken_later else self.revision
        if latest and latest.name != last.name:
            said.append(f"The latest release, {latest.label}, is not measured on that GPU.")
        return " ".join(said)

    def sentences(self) -> tuple[str, str]:
        """Return a short answer, and the figure that it rests on."""
        newest = self.revision
        which = f"{newest.label}, the newest {newest.kind} measured on {gpu_of(self.history)}"
        if self.broken_later:
            which = (
                f"{newest.label}, the newest {newest.kind} that runs it on {gpu_of(self.history)}"
            )
        if not self.changes:
            return f"Present in {which}.", ""
        fixes = {case: self._fix(case) for case in self.changes}
        left = [change for case, change in self.changes.items() if not fixes[case]]
        if not left:
            last = max(filter(None, fixes.values()), key=self.history.revisions.index)
            shown = min(self.changes.values(), key=lambda c: not (c.verdict.bad or c.may_be_worse))
            since = "but perhaps worse again" if shown.may_be_worse else "and not present"
            since = "but worse again" if shown.verdict.bad else since
            figure = _outcome(self.history, shown)
            return f"Fixed by {last.label}, {since} in {which}.", f"There, {figure}."
        lead = self.finding.lead.case
        shown = min(left, key=lambda c: (not c.verdict.bad, c.case != lead, c.case.is_wall_time))
        answer = "Still present" if shown.verdict.bad else "Not shown to be fixed"
        if fix := fixes.get(lead):
            answer = f"The largest part is fixed by {fix.label}. The rest is {answer.lower()}"
        return f"{answer} in {which}.", f"There, {_outcome(self.history, shown)}."

    def _fix(self, case: Case) -> Revision | None:
        """Return the version that has fixed the case, as `kernreg regressions` has it."""
        lead, place = self.finding.lead, self.history.revisions.index
        assert lead.before
        found = [
            change
            for change in CaseHistory(self.history, case).changes
            if change.verdict.bad and place(lead.before) < place(change.after) <= place(lead.after)
        ]
        if not found:  # The two versions differ, but no step between them stands out.
            is_good = self.changes[case].verdict in (Verdict.SAME, Verdict.BETTER)
            return self.revision if is_good else None
        fixes = [change.fixed_in for change in found if change.fixed_in]
        return max(fixes, key=place) if len(fixes) == len(found) else None


def on_other_gpus(finding: Finding, timelines: Iterable[Timeline]) -> Iterator[str]:
    """Yield a sentence on the leading case for each other machine that has measured it since."""
    machines, lead = {finding.timeline.machine}, replace(finding, changes=finding.changes[:1])
    for timeline in timelines:
        if timeline.machine not in machines:
            for change in _against_newest(lead, timeline):
                machines.add(timeline.machine)
                yield f"On {gpu_of(timeline)}, {_outcome(timeline, change)}."


def gpu_of(timeline: Timeline) -> str:
    return (timeline.series and timeline.series.machine.get("gpu")) or timeline.machine


def _against_newest(finding: Finding, timeline: Timeline) -> list[Change]:
    """Judge the newest version, from the head on, that can show whether the change is there."""
    lead, order = finding.lead, timeline.revisions
    if not lead.before or lead.after not in order:
        return []
    then = timeline.points_at(lead.before)
    for revision in reversed(order[order.index(lead.after) :]):
        now = timeline.points_at(revision)
        cases = (change.case for change in finding.changes if change.case in then.keys() & now)
        judged = filter(None, (Judge(timeline, case)(then[case], now[case]) for case in cases))
        alike = lead.now.outcome, lead.fault
        if changes := [c for c in judged if c.shift or (c.now.outcome, c.fault) == alike]:
            return changes
    return []


def _outcome(timeline: Timeline, change: Change) -> str:
    """Return, for example, "from 1.0 to 1.4, host time goes 57 µs → 167 µs (2.9× slower)"."""
    if not (change.before and (shift := change.shift)):
        what = Entry(Finding(timeline, [change])).predicate
        return f"in {change.after.label} the case {what}"
    _, _, before, after, *_ = words.case_row(timeline, change)
    move = words.in_words(timeline, change.case, shift).partition(" (")[0]
    hedged = {Verdict.SAME: "the same within noise", Verdict.UNSURE: f"perhaps {move}"}
    state = "confirmed" if shift.confirmed else "unconfirmed"
    values = steps.rates(change) or f"{before} → {after}"
    metric = words.metric_name(timeline, change.case)
    versions = f"from {change.before.label} to {change.after.label}"
    return f"{versions}, {metric} goes {values} ({hedged.get(shift.verdict, move)}, {state})"
