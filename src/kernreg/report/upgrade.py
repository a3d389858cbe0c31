"""The few lines in which an upgrade tells an engine's steps."""

from collections.abc import Sequence

from kernreg.model.timeline import Timeline
from kernreg.report import blame
from kernreg.report.stacks import on_both_sides, setting
from kernreg.report.steps import slower_lines, step_lines
from kernreg.text import counted
from kernreg.verdict.changes import Change
from kernreg.verdict.findings import group, worst_first
from kernreg.verdict.traces import slower_among


def step_summary(timeline: Timeline, changes: Sequence[Change]) -> list[str]:
    """Return a heading, a line for each shape, what is to blame, and how they were measured."""
    lead = worst_first(group(timeline, changes))[0].lead
    ends = [end for end in (lead.then, lead.now) if end]
    versions = " → ".join(dict.fromkeys(end.revision.short_name for end in ends))
    lines = [f"{timeline.project} {versions} on {timeline.machine}", *step_lines(timeline, changes)]
    lines += list(blame.in_words(lead.blame))[:1] if lead.blame else []
    if slower := slower_lines(timeline, slower_among(changes)):
        more = f" --all lists {counted(len(slower), 'slower kernel')}." if slower[1:] else ""
        lines.append(f"Within a step: {slower[0]}{more}")
    lines += [lead.remedy] if lead.shift and lead.in_doubt else []
    return [*lines, " ".join(setting(timeline.series, on_both_sides(changes)))]
