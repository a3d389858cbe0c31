"""A report as a comment on a pull request."""

import re
from collections.abc import Iterable, Iterator

from kernreg.report.changes import CASE_HEADINGS, case_row
from kernreg.report.report import Report, told
from kernreg.report.sentences import Sentences
from kernreg.text import printable
from kernreg.verdict.changes import Verdict

# GitHub takes 65,536 characters. The rest is room for what a workflow puts around it.
LIMIT = 60_000
_LONGEST_LINE = 1000


def markdown(report: Report, *, every_case: bool = False) -> str:
    """Each part has a share of the room, and loses its least grave rows if they do not fit."""
    findings = told(report.findings)
    failing = sum(finding.fails for finding in findings)
    verdict = f"{failing} open finding{'s' * (failing > 1)}" if failing else "nothing is worse"
    page = _Page(f"### kernreg: {'no verdict' if report.status == 2 else verdict}\n\n")
    page.add((f"- **Error:** {_text(each)}\n" for each in report.caveats.doubts), LIMIT // 12)
    page.add((f"- **Unknown:** {_text(each)}\n" for each in report.caveats.pending), LIMIT // 8)
    sections = report.sections().items()
    tallies = (f"{t}: {report.tally(t, own)} {report.scope(t, own)}" for t, own in sections)
    page.add((f"- {_text(each.rstrip())}\n" for each in tallies), LIMIT // 6)
    page.add((f"- Note: {_text(each)}\n" for each in report.caveats.notes), LIMIT // 4)

    entries = [(finding.timeline, Sentences(finding)) for finding in findings]
    rows = (
        _row(n, e.verdict, t, e.subject, e.revisions, e.extent, e.state)
        for n, (t, e) in enumerate(entries, 1)
    )
    head = _head("", "verdict", "series", "what", "where", "change", "state")
    page.add(rows, LIMIT // 2, head)
    page.add((_reasons(n, entry) for n, (_, entry) in enumerate(entries, 1)), LIMIT * 5 // 6)
    if report.compares:
        cases = (
            _row(finding.timeline.machine, *case_row(finding.timeline, change))
            for finding in report.findings
            for change in finding.changes
            if every_case or change.verdict is not Verdict.SAME
        )
        opening = f"\n<details><summary>Cases</summary>\n{_head('machine', *CASE_HEADINGS)}"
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


def _while_they_fit(parts: Iterable[str], room: int) -> Iterator[str]:
    for part in parts:
        room -= len(part.encode())
        if room < 0:
            return
        yield part


def _reasons(number: int, entry: Sentences) -> str:
    body = "\n".join(line[:_LONGEST_LINE] for line in entry.details)
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", body))])
    return (
        f"\n**{number}.** {entry.verdict}: {_text(entry.subject)}\n{fence}text\n{body}\n{fence}\n"
    )


def _head(*headings: str) -> str:
    return f"\n{_row(*headings)}|{'---|' * len(headings)}\n"


def _row(*cells: object) -> str:
    return f"| {' | '.join(_text(str(cell)) for cell in cells)} |\n"


def _text(text: str) -> str:
    """Nothing in it is markup, a link, or a mention of a person or an issue."""
    escaped = re.sub(
        r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text[:_LONGEST_LINE])
    )
    escaped = escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"(?i)[@#]|:(?=\S)|www(?=\.)|gh(?=-\d)", "\\g<0>\u200b", escaped)
