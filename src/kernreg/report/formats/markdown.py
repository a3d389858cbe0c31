"""A report as a comment on a pull request."""

import itertools
from collections.abc import Iterable, Iterator

from kernreg.report.answer import Answer, State
from kernreg.report.changes import CASE_HEADINGS, case_row
from kernreg.report.entry import Entry
from kernreg.report.formats.markup import LONGEST_LINE, escaped, fenced, table_head, table_row
from kernreg.report.report import Report
from kernreg.report.steps import SLOWER_KERNELS
from kernreg.text import clipped, counted
from kernreg.verdict.changes import Standing, Verdict

# GitHub takes 65,536 characters. The rest is room for what a workflow puts around it.
LIMIT = 60_000


def markdown(report: Report, *, in_full: bool = False) -> str:
    """Each part has a share of the room, and loses its least costly rows if they do not fit."""
    answers, caveats = report.ranked, report.caveats
    failing = counted(sum(finding.fails for finding in report.findings), "open finding")
    is_fine = all(answer.state is State.FINE for answer in answers)
    passing = "nothing is worse" if is_fine else "nothing that was measured is worse"
    if any(answer.having(Standing.ACKNOWLEDGED) for answer in answers):
        passing += ", apart from what is acknowledged"
    page = _Page(f"### kernreg: {(passing, failing, 'no verdict')[report.status]}\n\n")
    page.add([f"{escaped(report.headline)}\n\n"] if report.headline else [], LIMIT // 24)
    page.add((f"- **Error:** {escaped(error)}\n" for error in caveats.errors), LIMIT // 12)
    page.add((f"- **Unknown:** {escaped(said)}\n" for said in caveats.pending), LIMIT // 8)
    page.add((item for answer in answers for item in _items(answer)), LIMIT // 3)
    page.add((f"- Note: {escaped(note)}\n" for note in caveats.notes), LIMIT * 3 // 8)

    entries = sorted((e for answer in answers for e in answer.listed), key=lambda e: e.rank)
    rows = (
        table_row(n, e.lead.verdict, e.timeline, e.subject, e.revisions, e.predicate, e.state)
        for n, e in enumerate(entries, 1)
    )
    page.add(
        rows, LIMIT // 2, table_head("", "verdict", "series", "what", "where", "change", "state")
    )
    page.add((_reasons(n, entry) for n, entry in enumerate(entries, 1)), LIMIT * 5 // 6)
    slower = (f"{answer.heading}: {line}" for answer in answers for line in answer.slower_kernels)
    page.add((f"- {escaped(line)}\n" for line in slower), LIMIT * 7 // 8, f"\n{SLOWER_KERNELS}\n\n")
    cases = (
        table_row(timeline.machine, *case_row(timeline, change))
        for answer in answers
        for timeline, change in answer.cases
        if in_full or change.verdict is not Verdict.SAME
    )
    opening = f"\n<details><summary>Cases</summary>\n{table_head('machine', *CASE_HEADINGS)}"
    page.add(cases, LIMIT, opening, "\n</details>\n")
    return page.text


class _Page:
    def __init__(self, text: str) -> None:
        self.text = text

    def add(self, parts: Iterable[str], limit: int, opening: str = "", closing: str = "") -> None:
        """Add as many parts as keep the page under `limit` bytes, and say how many do not."""
        parts = list(parts)
        room = limit - len((self.text + opening + closing).encode()) - 100
        sizes = itertools.accumulate(len(part.encode()) for part in parts)
        kept = parts[: sum(size <= room for size in sizes)]
        if kept:
            self.text += opening + "".join(kept) + closing
        if rest := len(parts) - len(kept):
            self.text += f"\n{rest} more are left out here. `--format json` has them all.\n"


def _items(answer: Answer) -> Iterator[str]:
    yield f"- **{escaped(answer.heading)}: {answer.state.words}.** {escaped(answer.headline)}\n"
    tally, coverage, gaps, setting = answer.scope
    for line in filter(None, [*answer.remarks, tally, coverage, *gaps, *setting]):
        yield f"{'    ' if line.startswith(' ') else '  '}- {escaped(line.strip())}\n"


def _reasons(number: int, entry: Entry) -> str:
    body = "\n".join(clipped(line, LONGEST_LINE) for line in entry.details)
    return f"\n**{number}.** {entry.lead.verdict}: {escaped(entry.subject)}\n{fenced(body)}"
