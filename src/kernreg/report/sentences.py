"""A finding in words: at length for a report, and as a headline for the site."""

from collections.abc import Callable, Mapping
from functools import partial

from kernreg.errors import Fault
from kernreg.model.measurement import Case
from kernreg.model.revision import WORKTREE, Revision
from kernreg.report import changes as words
from kernreg.report.details import labelled
from kernreg.report.steps import rates, step_lines
from kernreg.report.units import direction, factor, quantity
from kernreg.text import counted, printable, shortened, some
from kernreg.verdict.causes import cause_of
from kernreg.verdict.changes import Verdict
from kernreg.verdict.findings import Finding

_BROKEN = {
    Verdict.WRONG: "gives wrong output",
    Verdict.FAILED: "fails",
    Verdict.LOST: "no longer runs",
}
_LONGEST_REASON = 200


class Sentences:
    def __init__(self, finding: Finding) -> None:
        self.finding, self._timeline, self._lead = finding, finding.timeline, finding.lead
        self.verdict, self.standing = finding.lead.verdict, words.standing(finding.lead)
        cases = [change.case for change in finding.changes]
        self._names = list(dict.fromkeys(map(self._timeline.subject_of, cases)))
        self._siblings = [c for c in finding.changes if c.case.benchmark == cases[0].benchmark]
        self._fixes = {each.fixed_in: each.case for each in finding.changes if each.fixed_in}
        self._definition = self._timeline.definitions[cases[0].benchmark]

    @property
    def subject(self) -> str:
        if self._names[1:]:
            return printable(some(self._names))
        one = str(Case(self._names[0], self._lead.case.params))
        shapes = len({change.case.params for change in self.finding.changes})
        return printable(one if shapes == 1 else f"{self._names[0]}, {shapes} shapes")

    @property
    def revisions(self) -> str:
        before, after = self._lead.before, self._lead.after.label
        return f"{before.label} → {after}" if before else f"from {after} on"

    @property
    def extent(self) -> str:
        """Of the leading metric, and the names of the others."""
        changes, lead = self.finding.changes, self._lead
        metrics = list(dict.fromkeys(words.metric_name(self._timeline, c.case) for c in changes))
        if lead.over_budget and not lead.is_slowdown:
            return f"{some(metrics)} over budget"
        if lead.incomparable:
            return "not comparable"
        if not lead.shift:
            return "runs again" if lead.verdict is Verdict.BETTER else ""
        if lead.verdict is Verdict.UNSURE and not lead.may_be_worse:
            return some(metrics) + f", {len(changes)} cases" * (len(changes) > 1)
        rose, shifts = lead.shift.rose, (each.shift for each in self._siblings)
        factors = sorted(s.ratio if rose else 1 / s.ratio for s in shifts if s and s.ratio)
        span = " to ".join(dict.fromkeys(map(factor, factors[:1] + factors[-1:])))
        said = filter(None, (metrics[0], span, direction(self._definition.unit, rose=rose)))
        over = ", and over budget" if lead.over_budget else ""
        return " ".join(said) + over + (f"; also {some(metrics[1:])}" if metrics[1:] else "")

    @property
    def state(self) -> str:
        lead = self._lead
        if self._fixes:
            return f"fixed in {some(each.label for each in self._fixes)}"
        if not (lead.open or lead.note):
            is_open = lead.may_be_worse or lead.is_unknown_step
            return "retired" if lead.retired else "not ruled out" if is_open else ""
        state = "acknowledged" if lead.note else "open"
        if self.unconfirmed:
            return f"{state}, unconfirmed"
        return state if lead.fault is Fault.LIBRARY else f"{state}, the {lead.fault}'s fault"

    @property
    def unconfirmed(self) -> bool:
        """Plain asv's results can never be confirmed, so that is not said of them."""
        shift = self._lead.shift
        return bool(
            shift and self._lead.is_slowdown and not (shift.confirmed or self._timeline.plain)
        )

    @property
    def details(self) -> list[str]:
        """Its figures, its causes, and the command that measures it again."""
        timeline, lead, commit = self._timeline, self._lead, self._lead.after
        lines = words.explain(timeline, lead, self.finding.cause_of(lead))
        if lead.shift or lead.over_budget:
            _, name, before, after, ratio, interval = words.case_row(timeline, lead)
            ratio = f"{ratio} ({interval})" if interval else ratio
            lines.insert(0, ", ".join(filter(None, [f"{name}: {before or '?'} → {after}", ratio])))
        if lead.shift and lead.verdict is not Verdict.UNSURE:
            others = (c for c in self.finding.changes if c.case.params != lead.case.params)
            lines += (f"Also {line}" for line in step_lines(timeline, others))
        span = timeline.span(lead.before, commit)
        if lead.before and span > 1 and not lead.gradual:
            search = words.bisecting(timeline, lead.before, lead)
            lines.append(f"It came with one of {span} commits. `{search}` finds which.")
        elif commit.subject and commit.name != WORKTREE and not lead.gradual:
            lines.append(f"{commit.label} is “{commit.subject}” {commit.link}".rstrip())
        lines += [f"Acknowledged: {lead.note}"] * bool(lead.note)
        unsure = [c.case.workload for c in self.finding.changes if c.verdict is Verdict.UNSURE]
        return [*map(printable, lines), f"$ {words.reproduce(timeline, lead, unsure)}"]

    def what(self, title: Callable[[str], str]) -> str:
        """Such as "paged decode up to 4.59× slower"."""
        first, *others = self._names
        more = f" (and {counted(len(others), 'more workload')})" if others else ""
        return f"{title(first)}{more} {self.predicate}"

    @property
    def predicate(self) -> str:
        lead = self._lead
        if lead.over_budget and not lead.is_slowdown:
            return "over budget"
        if lead.fault is not Fault.LIBRARY:
            return f"is not measured, by the {lead.fault}'s fault"
        if lead.incomparable:
            return "did other work" if lead.now.is_program else "ran with another number of layers"
        if lead.is_unknown_step and not lead.may_be_worse:
            return "is not shown to be as fast"
        if not lead.shift:
            return _BROKEN.get(lead.verdict, "changes")
        hedges = ["perhaps"] * (lead.verdict is Verdict.UNSURE)
        hedges += ["up to"] * bool(self._siblings[1:] and lead.shift.ratio)
        said = " ".join([*hedges, words.in_words(self._timeline, lead.case, lead.shift)])
        return said + (
            " in all" if lead.gradual else ", and over budget" if lead.over_budget else ""
        )

    def when(self, neighbours: Callable[[Revision, Revision], bool]) -> str:
        """Such as "in 0.6.0, fixed in 0.6.4". It claims no more than was measured."""
        before, after, came = self._lead.before, self._lead.after, self.revisions
        if before:
            exact = neighbours(before, after)
            came = f"in {after.label}" if exact else f"between {before.label} and {after.label}"
        if not self._fixes:
            return came
        fix = max(self._fixes, key=self._timeline.revisions.index)
        tried = [point.revision for point in self._timeline.tracks[self._fixes[fix]]]
        exact = len(self._fixes) == 1 and neighbours(tried[tried.index(fix) - 1], fix)
        return f"{came}, fixed {'in' if exact else 'by'} {fix.label}"

    def why(self, subjects: Mapping[str, str]) -> str:
        lead = self._lead
        exact = lead.after.is_commit and self._timeline.span(lead.before, lead.after) == 1
        subject = subjects.get(lead.after.name) if exact else ""
        clauses = [*words.briefly(lead, cause_of(lead)), subject and f"“{subject}”"]
        return shortened("; ".join(filter(None, clauses)), _LONGEST_REASON)

    def figures(self, machine: str) -> list[str]:
        lead, said = self._lead, []
        metric = words.metric_name(self._timeline, lead.case)
        shown = partial(quantity, unit=self._definition.unit)
        if lead.shift and (lead.is_slowdown or not lead.over_budget):
            said.append(f"{metric} {shown(lead.shift.before)} → {shown(lead.shift.after)}")
        said += filter(None, [rates(lead)])
        if lead.latest and lead.is_slowdown and lead.latest != lead.shift:
            said.append(f"now {shown(lead.latest.after)}")
        if lead.over_budget:
            value, limit = map(shown, lead.over_budget)
            said.append(f"{metric} {value}, with a budget of {limit}")
        if (shapes := len({change.case.params for change in self.finding.changes})) > 1:
            said.append(f"{shapes} shapes")
        elif lead.case.params:
            said.append(labelled(self._definition.param_names, [lead.case.params])[1])
        said += ["unconfirmed"] if self.unconfirmed else []
        return [*said, machine, *[f"acknowledged: {lead.note}"] * bool(lead.note)]
