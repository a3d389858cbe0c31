"""Findings in words that any format can show."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from kernreg.records import Case, Fault, Kernel, Metric
from kernreg.report.coverage import covered, with_values
from kernreg.report.units import direction, duration, factor, quantity
from kernreg.results.caveats import Caveats
from kernreg.results.timeline import Timeline
from kernreg.text import printable, some
from kernreg.verdict.causes import Cause, KernelChange, cause_of, reason_of, short_name
from kernreg.verdict.changes import Change, Verdict
from kernreg.verdict.findings import Finding

_METRICS: dict[str, str] = {
    Metric.GPU_TIME: "device time",
    Metric.HOST_TIME: "host time",
    Metric.FIRST_CALL: "first call",
    Metric.PEAK_MEMORY: "peak memory",
    Metric.ERROR: "error",
}
_MOST_NAMES = 3
CASE_HEADINGS = ("verdict", "case", "before", "after", "ratio", "interval")


@dataclass(frozen=True)
class Report:
    timelines: Sequence[Timeline]
    findings: Sequence[Finding]
    """Worst first."""
    compares: bool = False
    """It has a verdict on every case, and not only on those that changed."""
    caveats: Caveats = field(default_factory=Caveats)

    @property
    def status(self) -> int:
        return self.caveats.status({each.lead.fault for each in self.findings if each.fails})

    def sections(self) -> dict[Timeline, list[Finding]]:
        """The findings of each series. That with the worst comes first."""
        sections = defaultdict(list)
        for finding in self.findings:
            sections[finding.timeline].append(finding)
        return {
            **sections,
            **{t: [] for t in self.timelines if t not in sections and not t.unclaimed},
        }

    def scope(self, timeline: Timeline, findings: Sequence[Finding]) -> str:
        judged = [change.case for finding in findings for change in finding.changes]
        cases = covered(timeline, judged if self.compares else with_values(timeline))
        return f"Measured: {cases}, and nothing else." if cases else ""

    def tally(self, timeline: Timeline, findings: Sequence[Finding]) -> str:
        """Of cases in a comparison, and of findings in a history."""
        if self.compares:
            counts = Counter(_standing(change) for f in findings for change in f.changes)
        else:
            counts = Counter(_standing(finding.lead) for finding in told(findings))
        if self.compares and not counts:
            return "No case has a verdict, for none ran on both sides."
        if not counts:
            judged = sum(sum(bool(p.samples) for p in t) > 1 for t in timeline.tracks.values())
            return (
                f"No findings. Cases with two values or more: {judged} of {len(timeline.tracks)}."
            )
        listed = ", ".join(f"{count} {standing}" for standing, count in counts.items())
        return f"{'Cases' if self.compares else 'Findings'}: {listed}."


@dataclass(frozen=True)
class Entry:
    """One finding."""

    verdict: Verdict
    subject: str
    extent: str
    revisions: str
    state: str
    why: list[str]
    command: str

    @classmethod
    def of(cls, finding: Finding) -> "Entry":
        timeline, lead = finding.timeline, finding.lead
        subject = _subject(finding)
        why = explain(timeline, lead, cause_of(lead))
        if lead.shift or lead.over_budget:
            _, name, before, after, ratio, interval = case_row(timeline, lead)
            ratio = f"{ratio} ({interval})" if interval else ratio
            why.insert(0, ", ".join(filter(None, [f"{name}: {before or '?'} → {after}", ratio])))
        if lead.after.is_commit and lead.after.subject:
            why.append(f"{lead.after} is “{lead.after.subject}” {lead.after.link}".rstrip())
        unsure = [c.case.workload for c in finding.changes if c.verdict is Verdict.UNSURE]
        return cls(
            lead.verdict,
            subject,
            _extent(finding),
            f"{lead.before} → {lead.after}" if lead.before else f"from {lead.after} on",
            _state(finding),
            [printable(line) for line in why + [f"Acknowledged: {lead.note}"] * bool(lead.note)],
            reproduce(timeline, lead, unsure),
        )

    def __str__(self) -> str:
        said = ": ".join(filter(None, (self.revisions, self.subject, self.extent or self.verdict)))
        return ", ".join(filter(None, (said, self.state)))


def told(findings: Iterable[Finding]) -> list[Finding]:
    """A fix is told with what it fixes."""
    return [f for f in findings if f.lead.verdict is not Verdict.SAME and not f.lead.restores]


def case_row(timeline: Timeline, change: Change) -> tuple[str, str, str, str, str, str]:
    """Its cells under CASE_HEADINGS."""
    unit, shift = timeline.definitions[change.case.benchmark].unit, change.shift
    before = quantity(shift.before, unit) if shift else ""
    after = shift.after if shift else change.over_budget[0] if change.over_budget else None
    return (
        change.verdict + " (retired)" * change.retired,
        printable(str(change.case)),
        printable(before),
        "" if after is None else printable(quantity(after, unit)),
        factor(shift.ratio) if shift and shift.ratio is not None else "",
        " to ".join(map(factor, shift.interval)) if shift and shift.interval else "",
    )


def explain(timeline: Timeline, change: Change, cause: Cause) -> list[str]:
    if change.verdict is Verdict.SAME:
        return []
    unit = timeline.definitions[change.case.benchmark].unit
    lines = [reason_of(change)]
    if change.over_budget:
        lines.append(f"Its budget is {quantity(change.over_budget[1], unit)}.")
    stored = change.after.details().get(change.case)
    if change.verdict is Verdict.FAILED and stored and stored.fault is not change.fault:
        lines.append(
            f"The same workload ran in {change.before}, so it is the library that changed."
        )
    if change.retired:
        lines.append("It is retired, for no workload has this case at this version now.")
    if change.standing:
        lines.append(f"It was so in {change.before} too.")
    if change.shift and change.verdict is not Verdict.UNSURE:
        lines += _where(cause)
    if cause.conditions:
        pairs = cause.conditions.items()
        others = (f"{name} {old or 'unset'} → {new or 'unset'}" for name, (old, new) in pairs)
        lines.append(f"These changed too, and may be the cause: {', '.join(others)}.")
    if cause.disturbances:
        lines.append(f"Disturbed by {' and '.join(cause.disturbances)}.")
    return [line for line in (*lines, change.remedy) if line]


def reproduce(timeline: Timeline, change: Change, names: Iterable[str] = ()) -> str:
    """The command that measures these benchmarks or workloads; by default the change's own."""
    before, after = str(change.before or ""), str(change.after)
    words = measuring(timeline, before, after, names or [change.case.benchmark])
    return printable(shlex.join(words))


def measuring(timeline: Timeline, before: str, after: str, names: Iterable[str]) -> list[str]:
    """A command's words. With no `before`, it measures `after` alone."""
    patterns = dict.fromkeys(rf"^{re.escape(name)}\b" for name in names)
    if timeline.plain:
        words = ["asv", "continuous", before, after] if before else ["asv", "run", f"{after}^!"]
    elif before:
        words = ["kernreg", "compare", timeline.project, before, after, "--measure"]
    else:
        words = ["kernreg", "run", timeline.project, after, "--force"]
    return [*words, *(word for pattern in patterns for word in ("-b", pattern)), *timeline.options]


def _standing(change: Change) -> str:
    if change.retired and not change.fixed_in:
        return "retired"
    if change.verdict.bad and (change.fixed_in or change.note):
        return "fixed" if change.fixed_in else "acknowledged"
    return change.verdict


def _state(finding: Finding) -> str:
    lead = finding.lead
    if fixes := dict.fromkeys(str(each.fixed_in) for each in finding.changes if each.fixed_in):
        return f"fixed in {some(fixes)}"
    if not lead.open:
        return "retired" if lead.retired else ""
    state = "acknowledged" if lead.note else "open"
    return state if lead.fault is Fault.LIBRARY else f"{state}, the {lead.fault}'s fault"


def _subject(finding: Finding) -> str:
    cases = [change.case for change in finding.changes]
    names = dict.fromkeys(map(finding.timeline.subject_of, cases))
    shapes = {(case.workload, case.params) for case in cases}
    if len(names) > 1:
        return printable(some(names))
    (name,) = names
    one = str(Case(name, cases[0].params))
    return printable(one if len(shapes) == 1 else f"{name}, {len(shapes)} shapes")


def _extent(finding: Finding) -> str:
    """Of the leading metric, and the names of the others."""
    timeline, lead = finding.timeline, finding.lead
    metrics = list(dict.fromkeys(metric_name(timeline, change.case) for change in finding.changes))
    if lead.over_budget:
        return f"{some(metrics)} over budget"
    if not lead.shift:
        return "runs again" if lead.verdict is Verdict.BETTER else ""
    if lead.verdict is Verdict.UNSURE:
        count = len(finding.changes)
        return some(metrics) + f", {count} cases" * (count > 1)

    rose = lead.shift.size > 0
    way = direction(timeline.definitions[lead.case.benchmark].unit, rose=rose)
    shifts = (c.shift for c in finding.changes if c.case.benchmark == lead.case.benchmark)
    factors = sorted(s.ratio if rose else 1 / s.ratio for s in shifts if s and s.ratio)
    span = " to ".join(dict.fromkeys(map(factor, factors[:1] + factors[-1:])))
    others = f"; also {some(metrics[1:])}" if metrics[1:] else ""
    return " ".join(filter(None, (metrics[0], span, way))) + others


def metric_name(timeline: Timeline, case: Case) -> str:
    if case.is_wall_time:
        return "time" if timeline.plain else "wall time"
    return printable(_METRICS.get(case.metric, case.metric.removeprefix("track_")))


def _where(cause: Cause) -> Iterator[str]:
    if cause.place:
        times = (f"{at} {duration(a)} → {duration(b)}" for at, (a, b) in cause.times.items())
        yield f"The change is on the {cause.place} ({', '.join(times)})."
    yield from map(_kernel, cause.kernels[:_MOST_NAMES])
    if rest := cause.kernels[_MOST_NAMES:]:
        yield f"Other kernels that changed: {len(rest)}."


def _kernel(change: KernelChange) -> str:
    def cost(kernel: Kernel) -> str:
        return duration(kernel.seconds) + f" in {kernel.launches} launches" * (kernel.launches > 1)

    before, after = change.before, change.after
    if before and after:
        moved = "slowed" if change.gain > 0 else "sped up"
        rebuilt = ", with other template arguments or parameters" * (before.name != after.name)
        return f"Kernel {short_name(after.name)} {moved}: {cost(before)} → {cost(after)}{rebuilt}."
    kernel = before or after
    assert kernel
    return (
        f"Kernel {short_name(kernel.name)} {'vanished' if before else 'appeared'}: {cost(kernel)}."
    )
