"""Reports and tables in the terminal. No name or command is broken, so each can be copied."""

from collections.abc import Iterator, Sequence

import rich.box
import rich.table

from kernreg.model.record import Record
from kernreg.report.changes import CASE_HEADINGS, case_row
from kernreg.report.report import Report, told
from kernreg.report.sentences import Sentences
from kernreg.report.summary import times_by_revision
from kernreg.report.table import Table
from kernreg.system.terminal import console
from kernreg.text import printable
from kernreg.verdict.changes import Verdict
from kernreg.verdict.findings import Finding

# Of more cases than this, only those that changed are listed.
_SCREENFUL = 40
_COLUMN_WIDTH = 17


def print_report(report: Report, *, every_case: bool = False) -> None:
    out = console()
    for timeline, findings in report.sections().items():
        out.print(f"\n{printable(str(timeline))}", style="bold")
        if report.compares:
            for line in _cases(findings, every_case):
                out.print(line)
        entries = list(map(Sentences, told(findings)))
        rows = [(e.verdict, e.subject, e.revisions, e.extent, e.state) for e in entries]
        for entry, line in zip(entries, _aligned(rows), strict=True):
            out.print(f"\n{line}", style="bold red" if entry.finding.fails else "bold")
            for detail in entry.details:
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


def print_results(asked: Sequence[Record], problems: Sequence[str]) -> None:
    """The newest of the records that fit the screen."""
    out = console()
    for table in times_by_revision(asked):
        first, *labels = table.headings
        room = out.width - max(len(row[first].text) for row in table.rows) - 2
        _print(table, [first, *labels[-max(1, room // _COLUMN_WIDTH) :]])
    if problems:
        out.print("\n".join(["", *problems]))


def print_tables(series: str, tables: Sequence[Table], remarks: Sequence[str]) -> None:
    console().print(f"On {series}", style="bold")
    for table in tables:
        _print(table, table.headings)
    console().print("\n".join(["", *remarks]))


def _print(table: Table, headings: Sequence[str]) -> None:
    """A heading may take several lines. A column with none holds the names of the rows."""
    drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    rows = [[cell.text for cell in row] for row in table.cells(headings)]
    for heading, *texts in zip(headings, *rows, strict=True):
        width = max(map(len, [*heading.split(), *texts]))
        drawn.add_column(
            heading, justify="right" if heading else "left", min_width=width, max_width=width
        )
    for row in rows:
        drawn.add_row(*row)
    console().print("\n" + "; ".join(filter(None, (table.title, table.remark))), style="bold")
    console().print(drawn, crop=False)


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
