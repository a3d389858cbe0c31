"""A report as a comment on a pull request."""

from collections.abc import Iterable, Iterator

from kernreg.report.changes import CASE_HEADINGS, case_row
from kernreg.report.formats.markup import LONGEST_LINE, escaped, fenced, table_head, table_row
from kernreg.report.report import Report, told
from kernreg.report.sentences import Sentences
from kernreg.report.steps import SLOWER_KERNELS
from kernreg.text import clipped
from kernreg.verdict.changes import Verdict

# GitHub takes 65,536 characters. The rest is room for what a workflow puts around it.
LIMIT = 60_000


def markdown(report: Report, *, every_case: bool = False) -> str:
    """Each part has a share of the room, and loses its least grave rows if they do not fit."""
    findings = told(report.findings)
    failing = sum(finding.fails for finding in findings)
    verdict = f"{failing} open finding{'s' * (failing > 1)}" if failing else "nothing is worse"
    page = _Page(f"### kernreg: {'no verdict' if report.status == 2 else verdict}\n\n")
    page.add([f"{escaped(report.headline)}\n\n"] * bool(report.headline), LIMIT // 24)
    steps = (line for lines in report.steps.values() for line in lines)
    if any(timeline.program for timeline in report.timelines):
        page.add((_item(clipped(line, LONGEST_LINE)) for line in steps), LIMIT)
        return page.text
    page.add(map(_item, steps), LIMIT // 16)
    page.add((f"- **Error:** {escaped(each)}\n" for each in report.caveats.errors), LIMIT // 12)
    page.add((f"- **Unknown:** {escaped(each)}\n" for each in report.caveats.pending), LIMIT // 8)
    sections = report.sections().items()
    tallies = (
        " ".join([f"{t}:", *report.answer(t, own), report.tally(t, own), report.scope(t, own)])
        for t, own in sections
    )
    page.add((f"- {escaped(each.rstrip())}\n" for each in tallies), LIMIT // 6)
    page.add((f"- Note: {escaped(each)}\n" for each in report.caveats.notes), LIMIT // 4)

    entries = [(finding.timeline, Sentences(finding)) for finding in findings]
    rows = (
        table_row(n, e.verdict, t, e.subject, e.revisions, e.extent, e.state)
        for n, (t, e) in enumerate(entries, 1)
    )
    head = table_head("", "verdict", "series", "what", "where", "change", "state")
    page.add(rows, LIMIT // 2, head)
    page.add((_reasons(n, entry) for n, (_, entry) in enumerate(entries, 1)), LIMIT * 5 // 6)
    slower = (f"{t}: {line}" for t, own in sections for line in report.slower_kernels(t, own))
    page.add((f"- {escaped(line)}\n" for line in slower), LIMIT * 7 // 8, f"\n{SLOWER_KERNELS}\n\n")
    if report.compares:
        cases = (
            table_row(finding.timeline.machine, *case_row(finding.timeline, change))
            for finding in report.findings
            for change in finding.changes
            if every_case or change.verdict is not Verdict.SAME
        )
        opening = f"\n<details><summary>Cases</summary>\n{table_head('machine', *CASE_HEADINGS)}"
        page.add(cases, LIMIT, opening, "\n</details>\n")
    return page.text


class _Page:
    def __init__(self, text: str) -> None:
        self.text = text

    def add(self, parts: Iterable[str], limit: int, opening: str = "", closing: str = "") -> None:
        """As many parts as keep the page under `limit` bytes, with room to say so."""
        parts = list(parts)
        room = limit - len((self.text + opening + closing).encode()) - 100
        kept = list(_while_they_fit(parts, room))
        if kept:
            self.text += opening + "".join(kept) + closing
        if rest := len(parts) - len(kept):
            self.text += f"\n{rest} more are left out here. `--format json` has them all.\n"


def _item(line: str) -> str:
    return f"{'  ' if line.startswith(' ') else ''}- {escaped(line.strip())}\n"


def _while_they_fit(parts: Iterable[str], room: int) -> Iterator[str]:
    for part in parts:
        room -= len(part.encode())
        if room < 0:
            return
        yield part


def _reasons(number: int, entry: Sentences) -> str:
    body = "\n".join(clipped(line, LONGEST_LINE) for line in entry.details)
    return f"\n**{number}.** {entry.verdict}: {escaped(entry.subject)}\n{fenced(body)}"
