"""Each finding as one sentence."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter

from kernreg.records import Case, Fault, Metric
from kernreg.report.details import labelled
from kernreg.report.findings import metric_name
from kernreg.report.units import direction, factor, quantity
from kernreg.results.timeline import Revision, Timeline
from kernreg.site.project import Project
from kernreg.site.sparkline import Sparkline
from kernreg.text import counted, shortened
from kernreg.verdict.causes import Cause, Place, cause_of, reason_of, short_name
from kernreg.verdict.changes import Change, Shift, Verdict
from kernreg.verdict.findings import Finding

_BROKEN = {
    Verdict.WRONG: "gives wrong output",
    Verdict.FAILED: "fails",
    Verdict.LOST: "no longer runs",
}
_LONGEST_REASON = 200


@dataclass(frozen=True)
class Headline:
    project: Project
    finding: Finding

    @property
    def tone(self) -> str:
        lead = self.finding.lead
        if lead.retired and not lead.fixed_in:
            return "retired"
        if lead.verdict.bad and not self.finding.fails:
            return "fixed" if lead.fixed_in else "acknowledged"
        return lead.verdict

    @property
    def address(self) -> str:
        timeline, lead = self.finding.timeline, self.finding.lead
        return self.project.case_page(timeline, lead.case, version=lead.after.name)

    @property
    def sparkline(self) -> Sparkline:
        lead = self.finding.lead
        return Sparkline.of(self.finding.timeline.tracks[lead.case], lead.after)

    @property
    def what(self) -> str:
        """Such as "paged decode up to 4.59× slower"."""
        cases = (change.case for change in self.finding.changes)
        first, *others = dict.fromkeys(map(self.finding.timeline.subject_of, cases))
        more = f" (and {counted(len(others), 'more workload')})" if others else ""
        return f"{self.project.title(first)}{more} {extent(self.finding)}"

    @property
    def when(self) -> str:
        """Such as "in 0.6.0, fixed in 0.6.4". It claims no more than was measured."""
        lead, project = self.finding.lead, self.project
        if not lead.before:
            came = f"from {lead.after} on"
        elif project.neighbours(lead.before, lead.after):
            came = f"in {lead.after}"
        else:
            came = f"between {lead.before} and {lead.after}"
        fixes = {each.fixed_in: each.case for each in self.finding.changes if each.fixed_in}
        if not fixes:
            return came
        timeline = self.finding.timeline
        fix = max(fixes, key=timeline.revisions.index)
        tried = [point.revision for point in timeline.tracks[fixes[fix]]]
        exact = len(fixes) == 1 and project.neighbours(tried[tried.index(fix) - 1], fix)
        return f"{came}, fixed {'in' if exact else 'by'} {fix}"

    @cached_property
    def why(self) -> str:
        lead = self.finding.lead
        said = "; ".join(filter(None, _causes(self.project, lead, cause_of(lead))))
        return shortened(said, _LONGEST_REASON)

    @property
    def context(self) -> list[str]:
        timeline, lead = self.finding.timeline, self.finding.lead
        unit = timeline.definitions[lead.case.benchmark].unit
        metric = metric_name(timeline, lead.case)
        said = []
        if lead.shift:
            before, after = (quantity(each, unit) for each in (lead.shift.before, lead.shift.after))
            said.append(f"{metric} {before} → {after}")
        if lead.open and (now := still(self.project, timeline, lead)) and now != lead.shift:
            said.append(f"now {quantity(now.after, unit)}")
        if lead.over_budget:
            value, limit = (quantity(each, unit) for each in lead.over_budget)
            said.append(f"{metric} {value}, with a budget of {limit}")
        if (shapes := len({change.case.params for change in self.finding.changes})) > 1:
            said.append(f"{shapes} shapes")
        elif lead.case.params:
            names = timeline.definitions[lead.case.benchmark].param_names
            said.append(labelled(names, [lead.case.params])[1])
        return [
            *said,
            self.project.label(timeline),
            *[f"acknowledged: {lead.note}"] * bool(lead.note),
        ]


def extent(finding: Finding) -> str:
    """What the leading change is, and how large."""
    timeline, lead = finding.timeline, finding.lead
    if lead.over_budget:
        return "over budget"
    if lead.fault is not Fault.LIBRARY:
        return f"is not measured, by the {lead.fault}'s fault"
    if not lead.shift:
        return _BROKEN.get(lead.verdict, "changes")
    siblings = sum(change.case.benchmark == lead.case.benchmark for change in finding.changes)
    hedges = ["perhaps"] * (lead.verdict is Verdict.UNSURE)
    hedges += ["up to"] * bool(siblings > 1 and lead.shift.ratio)
    return " ".join([*hedges, in_words(timeline, lead.case, lead.shift)])


def in_words(timeline: Timeline, case: Case, shift: Shift) -> str:
    """Such as "7.0% slower". Any metric but a call's time is named."""
    words = [_amount(max(ratio, 1 / ratio))] if (ratio := shift.ratio) else []
    words.append(direction(timeline.definitions[case.benchmark].unit, rose=shift.size > 0))
    if not (timeline.plain or is_call_time(case)):
        words.append(f"({metric_name(timeline, case)})")
    return " ".join(words)


def is_call_time(case: Case) -> bool:
    return case.is_wall_time or case.metric == Metric.GPU_TIME


def still(project: Project, timeline: Timeline, change: Change) -> Shift | None:
    """From before a step to the newest level, through all the steps since."""
    if not change.shift:
        return None
    place = timeline.revisions.index
    sure = (c for c in project.changes(timeline, change.case) if c.verdict is not Verdict.UNSURE)
    steps = [(place(each.after), each.shift) for each in sure if each.shift]
    since = [shift for at, shift in sorted(steps, key=itemgetter(0)) if at >= place(change.after)]
    return replace(change.shift, after=since[-1].after, size=sum(each.size for each in since))


def _amount(ratio: float) -> str:
    return f"{ratio - 1:.1%}" if ratio < 1.1 else factor(ratio)


def _causes(project: Project, change: Change, cause: Cause) -> Iterator[str]:
    yield reason_of(change)
    if change.verdict is Verdict.UNSURE:
        yield change.remedy
    elif cause.kernels:
        yield _kernels(cause)
    elif cause.place is Place.HOST:
        yield "the change is on the host"
    if cause.conditions:
        yield f"{' and '.join(cause.conditions)} changed too"
    yield _subject(project, change.after)


def _kernels(cause: Cause) -> str:
    first = cause.kernels[0]
    if first.before and first.after:
        return f"kernel {short_name(first.after.name)} {'slowed' if first.gain > 0 else 'sped up'}"
    came = any(not each.before for each in cause.kernels)
    went = any(not each.after for each in cause.kernels)
    if came and went:
        return "another kernel is launched"
    return "an extra kernel is launched" if came else "a kernel is no longer launched"


def _subject(project: Project, revision: Revision) -> str:
    subject = project.known.get(revision.name) if revision.is_commit else ""
    return f"“{subject}”" if subject else ""
