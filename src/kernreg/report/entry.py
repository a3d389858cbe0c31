"""One finding in words. The terminal, Markdown, JSON and the site all use these."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

from kernreg.errors import Fault
from kernreg.model.measurement import Case
from kernreg.model.revision import WORKTREE, Revision
from kernreg.model.timeline import Timeline
from kernreg.report import changes as words
from kernreg.report import steps
from kernreg.report.details import labelled
from kernreg.report.units import quantity, signed_duration, token_rate
from kernreg.text import counted, printable, shortened, some
from kernreg.verdict.changes import Change, Standing, Verdict
from kernreg.verdict.cost import Cost, Severity
from kernreg.verdict.findings import Finding

_WITHOUT_A_VALUE = {
    Verdict.WRONG: "gives wrong output",
    Verdict.FAILED: "fails",
    Verdict.LOST: "no longer runs",
    Verdict.BETTER: "runs again",
}
_LONGEST_REASON = 200


@dataclass(frozen=True)
class Entry:
    finding: Finding
    newest: Revision | None = None
    """The newest version of the answer that lists it."""
    series: str = ""
    """The name of its series, unless that is the answer's first."""

    @property
    def timeline(self) -> Timeline:
        return self.finding.timeline

    @property
    def lead(self) -> Change:
        return self.finding.lead

    @property
    def standing(self) -> Standing:
        return self.finding.standing

    @property
    def is_stale(self) -> bool:
        """Whether it was last measured on an old version. A wrong output never goes stale."""
        lead = self.lead
        if lead.fixed_in or lead.verdict is Verdict.WRONG or not (self.newest and lead.lasts):
            return False
        return lead.lasts[-1][0] != self.newest

    @property
    def rank(self) -> tuple[float, ...]:
        standing, *cost = self.finding.rank
        return standing, self.is_stale, *cost

    @property
    def severity(self) -> Severity:
        return Severity.of(self.timeline, self.lead, self.lead.remaining)

    @property
    def confirmed(self) -> bool | None:
        """None if it has no ratio, or comes from plain asv, which never measures side by side."""
        return self.lead.shift.confirmed if self.lead.shift and not self.timeline.plain else None

    @cached_property
    def workloads(self) -> list[str]:
        return list(dict.fromkeys(self.timeline.subject_of(c.case) for c in self.finding.changes))

    @property
    def title(self) -> str:
        others = self.workloads[1:]
        more = f" (and {counted(len(others), 'more workload')})" if others else ""
        return words.title_of(self.timeline, self.lead.case) + more

    @property
    def subject(self) -> str:
        """Its cases, by the names that -b takes."""
        if self.workloads[1:]:
            return printable(some(self.workloads))
        if self._shapes > 1:
            return printable(f"{self.workloads[0]}, {self._shapes} shapes")
        return printable(str(Case(self.workloads[0], self.lead.case.params)))

    @property
    def predicate(self) -> str:
        """What happened to it, such as "up to 4.59× slower"."""
        lead, changes = self.lead, self.finding.changes
        if lead.over_budget and not lead.is_slowdown:
            return f"over budget ({words.metric_name(self.timeline, lead.case)})"
        if lead.fault is not Fault.LIBRARY:
            return f"is not measured, by the {lead.fault}'s fault"
        if lead.incomparable:
            return "is not comparable"
        if not lead.shift:
            return _WITHOUT_A_VALUE.get(lead.verdict, "has no verdict")
        if lead.verdict is Verdict.UNSURE and not lead.may_be_worse:
            unsure = f"may have moved in {counted(len(changes), 'case')}"
            return "is not shown to be as fast" if lead.is_unknown_step else unsure
        return ("perhaps " if lead.verdict is Verdict.UNSURE else "") + self._movement

    @property
    def _movement(self) -> str:
        lead, finding = self.lead, self.finding
        assert lead.shift
        if rates := steps.rates(lead):
            moved = steps.percent(lead.shift.before / lead.shift.after - 1)
            return f"{rates} ({moved}) for {steps.shape_name(self.timeline, lead.case)}"
        has_other_shapes = sum(c.case.benchmark == lead.case.benchmark for c in finding.changes) > 1
        said = "up to " if has_other_shapes and lead.shift.ratio else ""
        if finding.cost is Cost.HOST:
            said += _on_host(lead)
        else:
            said += words.in_words(self.timeline, lead.case, lead.shift)
        if finding.cost is Cost.HOST:
            return f"{said}, which CUDA graphs hide" if lead.shift.rose else said
        if finding.on_host:
            where = "in wall time" if lead.case.is_wall_time else "on the device"
            return f"{said} {where}, and {_on_host(finding.on_host)}"
        return f"{said}, and over budget" if lead.over_budget else said

    @property
    def what(self) -> str:
        return f"{self.title} {self.predicate}"

    @property
    def revisions(self) -> str:
        before, after = self.lead.before, self.lead.after.label
        if not before:
            return f"from {after} on"
        return f"{'gradually ' if self.lead.gradual else ''}{before.label} → {after}"

    @property
    def when(self) -> str:
        return ", ".join([self.revisions, *self._since()])

    @property
    def summary(self) -> str:
        """For example, "rope 1.30× slower (0.6.0 → 0.6.1, still so in 0.7.8, unconfirmed)"."""
        return printable(f"{self.what} ({', '.join([self.when, *self._confirmation()])})")

    @property
    def state(self) -> str:
        """For example, "open, still so in 0.7.8, unconfirmed"."""
        plain = self.standing in (Standing.FIXED, Standing.BETTER, Standing.UNSURE)
        standing = [] if plain else [self.standing.words]
        return ", ".join([*standing, *self._since(), *self._confirmation()])

    @property
    def why(self) -> str:
        lead = self.lead
        exact = lead.after.is_commit and self.timeline.span(lead.before, lead.after) == 1
        subject = f"“{lead.after.subject}”" if exact and lead.after.subject else ""
        clauses = [*words.briefly(lead, self.finding.cause_of(lead)), subject]
        return shortened("; ".join(c.removesuffix(".") for c in clauses if c), _LONGEST_REASON)

    @property
    def figures(self) -> list[str]:
        lead, said = self.lead, []
        definition = self.timeline.definitions[lead.case.benchmark]
        metric = words.metric_name(self.timeline, lead.case)
        shown = partial(quantity, unit=definition.unit)
        if lead.shift and (lead.is_slowdown or not lead.over_budget):
            said.append(f"{metric} {shown(lead.shift.before)} → {shown(lead.shift.after)}")
        if lead.latest and lead.is_slowdown and lead.latest != lead.shift:
            said.append(f"now {shown(lead.latest.after)}")
        if lead.over_budget:
            value, limit = map(shown, lead.over_budget)
            said.append(f"{metric} {value}, with a budget of {limit}")
        if self._shapes > 1:
            said.append(f"{self._shapes} shapes")
        elif lead.case.params:
            said.append(labelled(definition.param_names, [lead.case.params])[1])
        return [*said, f"acknowledged: {lead.note}"] if lead.note else said

    def explain(self, change: Change) -> list[str]:
        return words.explain(self.timeline, change, self.finding.cause_of(change))

    @property
    def details(self) -> list[str]:
        """Its figures, its causes, and the command that measures it again."""
        timeline, lead, changes = self.timeline, self.lead, self.finding.changes
        lines, commit = self.explain(lead), lead.after
        if lead.shift or lead.over_budget:
            _, name, before, after, ratio, interval = words.case_row(timeline, lead)
            ratio = f"{ratio} ({interval})" if interval else ratio
            lines.insert(0, ", ".join(filter(None, [f"{name}: {before or '?'} → {after}", ratio])))
        if lead.shift and lead.verdict is not Verdict.UNSURE:
            others = (change for change in changes if change.case.params != lead.case.params)
            lines += (f"Also {line}" for line in steps.step_lines(timeline, others))
            if (host := self.finding.on_host) and host is not lead:
                lines += words.grown_counts(self.finding.cause_of(host))
            _, *metrics = dict.fromkeys(words.metric_name(timeline, c.case) for c in changes)
            lines += [f"Also {lead.verdict}: {some(metrics)}."] if metrics else []
        span = timeline.span(lead.before, commit)
        if lead.before and span > 1 and not lead.gradual:
            search = words.bisecting(timeline, lead.before, lead)
            lines.append(f"It came with one of {span} commits. `{search}` finds which.")
        elif commit.subject and commit.name != WORKTREE and not lead.gradual:
            lines.append(f"{commit.label} is “{commit.subject}” {commit.link}".rstrip())
        lines += [f"Acknowledged: {lead.note}"] if lead.note else []
        unsure = [change.case.workload for change in changes if change.verdict is Verdict.UNSURE]
        return [*map(printable, lines), f"$ {words.reproduce(timeline, lead, unsure)}"]

    @property
    def _shapes(self) -> int:
        return len({change.case.params for change in self.finding.changes})

    def _since(self) -> Iterator[str]:
        """Yield clauses on what became of it, up to the newest version that has measured it."""
        lead = self.lead
        if fixes := dict.fromkeys(c.fixed_in.label for c in self.finding.changes if c.fixed_in):
            yield f"fixed in {some(fixes)}"
        elif lead.lasts:
            last, left = lead.lasts[-1][0], self._left
            if self.newest and last != self.newest:
                yield f"last measured on {last.label}" + (f" at {left}" if left else "")
            elif last != lead.after:
                yield f"now {left} in {last.label}" if left else f"still so in {last.label}"
        if self.series:
            yield f"series {self.series}"

    @property
    def _left(self) -> str:
        """What is left of it in the newest version, if that is far from the change itself."""
        lead, latest = self.lead, self.lead.latest
        if not (latest and (left := words.what_is_left(self.timeline, lead))):
            return ""
        if rates := steps.throughputs(lead):
            return f"{token_rate(rates[0] * latest.before / latest.after)} tokens/s"
        return signed_duration(latest.gain) if self.finding.cost is Cost.HOST else left

    def _confirmation(self) -> list[str]:
        if self.confirmed is None or (self.confirmed and self.lead.verdict is Verdict.UNSURE):
            return []
        return ["confirmed" if self.confirmed else "unconfirmed"]


def _on_host(change: Change) -> str:
    """A ratio would mislead: 7 µs of Python can be a third of a short call."""
    assert change.shift
    return f"{signed_duration(change.shift.gain)} a call on the host"
