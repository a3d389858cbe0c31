"""A report in the terminal. No line is broken or cut, so that names and commands can be copied."""

from collections.abc import Iterator, Sequence

from kernreg.report.findings import CASE_HEADINGS, Entry, Report, case_row, told
from kernreg.report.terminal import console
from kernreg.text import printable
from kernreg.verdict.changes import Verdict
from kernreg.verdict.findings import Finding

# Of more cases than this, only those that changed are listed.
_SCREENFUL = 40


def print_table(report: Report, *, every_case: bool = False) -> None:
    out = console()
    for timeline, findings in report.sections().items():
        out.print(f"\n{printable(str(timeline))}", style="bold")
        if report.compares:
            for line in _cases(findings, every_case):
                out.print(line)
        shown = told(findings)
        entries = list(map(Entry.of, shown))
        rows = [(e.verdict, e.subject, e.revisions, e.extent, e.state) for e in entries]
        for finding, entry, line in zip(shown, entries, _aligned(rows), strict=True):
            out.print(f"\n{line}", style="bold red" if finding.fails else "bold")
            for detail in (*entry.why, f"$ {entry.command}"):
                out.print(f"    {detail}")
        out.print("\n" * bool(findings) + report.tally(timeline, findings))
        if scope := report.scope(timeline, findings):
            out.print(scope)
    caveats = report.caveats
    for kind, lines, style in (
        ("note", caveats.notes, None),
        ("unknown", caveats.pending, "bold"),
        ("error", caveats.doubts, "bold red"),
    ):
        if lines:
            out.print("".join(f"\n{kind}: {printable(line)}" for line in lines), style=style)


def _cases(findings: Sequence[Finding], every_case: bool) -> Iterator[str]:
    rows = [case_row(each.timeline, change) for each in findings for change in each.changes]
    shown = rows
    if not every_case and len(rows) > _SCREENFUL:
        shown = [row for row in rows if not row[0].startswith((Verdict.SAME, Verdict.UNSURE))]
    if shown:
        yield from _aligned([CASE_HEADINGS, *shown])
    if hidden := len(rows) - len(shown):
        yield f"--all lists the {hidden} cases that are the same or unsure."


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
