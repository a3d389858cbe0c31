"""A command's findings, with what they cover and the exit status that they give."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from kernreg.errors import Fault
from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Case
from kernreg.model.revision import Revision
from kernreg.model.timeline import Timeline
from kernreg.report import answers, outputs
from kernreg.report.changes import standing
from kernreg.report.coverage import (
    awaiting,
    covered,
    newest_values,
    notes_on,
    unchecked,
    unclaimed,
    with_values,
)
from kernreg.report.stacks import at_both_ends, on_both_sides, setting
from kernreg.report.steps import slower_lines
from kernreg.verdict.acknowledgements import Acknowledgement
from kernreg.verdict.changes import Verdict
from kernreg.verdict.findings import Finding, findings_in, worst_first
from kernreg.verdict.traces import KernelVerdict, slower_among, slower_in_history

# Timelines, each with its library's acknowledgements.
Histories = dict[Timeline, Sequence[Acknowledgement]]


@dataclass(frozen=True)
class Report:
    timelines: Sequence[Timeline]
    findings: Sequence[Finding]
    """Worst first."""
    compares: bool = False
    """It has a verdict on every case, and not only on those that changed."""
    caveats: Caveats = field(default_factory=Caveats)
    headline: str = ""
    """One verdict on all of its series."""
    history: Sequence[Finding] = ()
    """All of the findings of its series, if it tells only some."""
    slower: Mapping[Timeline, Sequence[KernelVerdict]] = field(default_factory=dict)
    """The kernels that got slower within the steps of each history."""
    steps: Mapping[Timeline, Sequence[str]] = field(default_factory=dict)
    """For each series of an upgrade's steps, a heading and the lines that replace its findings."""

    @property
    def status(self) -> int:
        faults = {each.lead.fault for each in self.findings if each.fails}
        unsure = (c for f in self.findings for c in f.changes if c.verdict is Verdict.UNSURE)
        bases = {change.then.fault for change in unsure if change.then}
        status = self.caveats.status(faults | (bases & {Fault.MACHINE}))
        return status or (2 if any(finding.in_doubt for finding in self.findings) else 0)

    def sections(self) -> dict[Timeline, list[Finding]]:
        """The findings of each series. That with the worst comes first."""
        sections = defaultdict(list)
        for finding in self.findings:
            sections[finding.timeline].append(finding)
        quiet = (each for each in self.timelines if each not in sections and not each.unclaimed)
        return sections | {timeline: [] for timeline in quiet}

    def answer(self, timeline: Timeline, findings: Sequence[Finding]) -> list[str]:
        """With a doubt about the data, it says nothing good."""
        if self.caveats.errors and not any(each.fails for each in findings):
            return ["There is no verdict, for the errors below."]
        if self.compares:
            return list(answers.of_comparison(findings))
        whole = [each for each in self.history if each.timeline is timeline]
        return list(answers.of_history(timeline, whole or findings))

    def slower_kernels(self, timeline: Timeline, findings: Sequence[Finding]) -> list[str]:
        """Return a line for each kernel that surely got slower within a step, moved or not."""
        compared = (change for finding in findings for change in finding.changes)
        found = slower_among(compared) if self.compares else self.slower.get(timeline, ())
        return slower_lines(timeline, found)

    def scope(self, timeline: Timeline, findings: Sequence[Finding]) -> str:
        judged = {change.case: change.now for finding in findings for change in finding.changes}
        cases = covered(timeline, judged if self.compares else with_values(timeline))
        if not cases:
            return ""
        if self.compares:
            details = on_both_sides(change for finding in findings for change in finding.changes)
        else:
            details = at_both_ends(timeline)
        outputs = unchecked(timeline, judged.items() if self.compares else newest_values(timeline))
        said = [
            f"Measured: {cases}, and nothing else.",
            outputs,
            *setting(timeline.series, details),
        ]
        return " ".join(filter(None, said))

    def tally(self, timeline: Timeline, findings: Sequence[Finding]) -> str:
        """Of cases in a comparison, and of findings in a history."""
        if self.compares:
            counts = Counter(standing(change) for f in findings for change in f.changes)
        else:
            counts = Counter(standing(finding.lead) for finding in told(findings))
        if self.compares and not counts:
            return "No case has a verdict, for none ran on both sides."
        if not counts:
            judged = sum(sum(bool(p.samples) for p in t) > 1 for t in timeline.tracks.values())
            if not judged:
                return "No case has a value in two versions, so there is nothing to compare."
            return f"No findings. Cases compared: {judged} of {len(timeline.tracks)}."
        listed = ", ".join(f"{count} {word}" for word, count in counts.items())
        return f"{'Cases' if self.compares else 'Findings'}: {listed}."


def history_report(
    histories: Histories,
    caveats: Caveats,
    wanted: Callable[[Case], bool],
    revisions: Sequence[Revision] = (),
) -> Report:
    """Report on these histories, or just on what concerns these revisions of them."""
    findings = worst_first(f for t, entries in histories.items() for f in findings_in([t], entries))
    for timeline, entries in histories.items():
        caveats.add(unclaimed([timeline], entries))
        caveats.notes += (*notes_on([timeline], wanted), *awaiting(timeline, entries))
        caveats.notes += outputs.over_history(timeline, revisions or None)
    shown = [finding for finding in findings if not revisions or finding.concerns(revisions)]
    slower = {
        t: [k for k in slower_in_history(t) if not revisions or k.change.after in revisions]
        for t in histories
    }
    return Report(list(histories), shown, caveats=caveats, history=findings, slower=slower)


def told(findings: Iterable[Finding]) -> list[Finding]:
    """A fix is told with what it fixes."""
    return [f for f in findings if f.lead.verdict is not Verdict.SAME and not f.lead.restores]
