"""Reports and tables in the terminal. No name or command is broken, so each can be copied."""

import itertools
import re
from collections.abc import Iterator, Sequence

import rich.box
import rich.table

from kernreg.model.record import Record
from kernreg.privacy import scrub
from kernreg.report.changes import case_row
from kernreg.report.report import Report, told
from kernreg.report.sentences import Sentences
from kernreg.report.steps import SLOWER_KERNELS
from kernreg.report.summary import times_by_revision
from kernreg.report.table import Table
from kernreg.system import terminal
from kernreg.system.terminal import console
from kernreg.text import counted, printable
from kernreg.verdict.findings import Finding

# More cases than this are listed only on request, and findings beyond these get one line each.
_SCREENFUL, _IN_FULL = 40, 6
_COLUMN_WIDTH, _GAP = 17, 3
_PATH_OPTION = re.compile(r"""(--(?:repo|model|config|param)[ =](?:'[^']*'|\S)+)""")


def say(text: str, style: str | None = None) -> None:
    """Print scrubbed text. The options of a command keep their paths, so that it can be run."""
    parts = enumerate(_PATH_OPTION.split(text))
    terminal.say("".join(part if at % 2 else scrub(part) for at, part in parts), style)


def print_report(report: Report, *, every_case: bool = False) -> None:
    print_answers(report)
    print_findings(report, every_case=every_case)


def print_answers(report: Report) -> None:
    """What each series comes to, and what it covers."""
    if report.headline:
        say(printable(report.headline), "bold red" if report.status else "bold")
    for heading, *lines in report.steps.values():
        say(f"\n{printable(heading)}", "bold")
        say("\n".join(map(printable, lines)))
    for timeline, findings in report.sections().items():
        if timeline in report.steps:
            continue
        say(f"\n{printable(str(timeline))}", "bold")
        for line in report.answer(timeline, findings):
            say(printable(line), "red" if line.startswith("Avoid") else None)
        say(report.tally(timeline, findings))
        if scope := report.scope(timeline, findings):
            say(scope)


def print_findings(report: Report, *, every_case: bool = False) -> None:
    sections = report.sections()
    for timeline, findings in sections.items():
        if timeline in report.steps and not every_case:
            continue
        entries = list(map(Sentences, told(findings)))
        slower = report.slower_kernels(timeline, findings)
        if len(sections) > 1 and (entries or slower or report.compares):
            say(f"\n{printable(str(timeline))}", "bold underline")
        _print_entries(entries, len(entries) if every_case else _IN_FULL)
        _print_slower_kernels(slower, len(slower) if every_case else _IN_FULL)
        if report.compares and findings:
            say("\n".join(["", *_cases(findings, every_case)]))
    caveats = report.caveats
    for kind, lines, style in (
        ("note", caveats.notes, None),
        ("unknown", caveats.pending, "bold"),
        ("error", caveats.errors, "bold red"),
    ):
        if lines:  # An error keeps the path of the file that is to be mended.
            (terminal.say if kind == "error" else say)(
                "".join(f"\n{kind}: {printable(line)}" for line in lines), style
            )


def print_results(asked: Sequence[Record], problems: Sequence[str]) -> None:
    """The newest of the records that fit the screen."""
    for table in times_by_revision(asked):
        first, *labels = table.headings
        room = console().width - max(len(row[first].text) for row in table.rows) - 2
        _print_title(table)
        _print_columns(table, [first, *labels[-max(1, room // _COLUMN_WIDTH) :]])
    if problems:
        say("\n".join(["", *problems]))


def print_tables(series: str, tables: Sequence[Table], remarks: Sequence[str]) -> None:
    say(f"On {series}", "bold")
    if remarks:
        say("\n".join(["", *remarks]))
    for table in tables:
        _print_title(table)
        room = console().width
        crowded = sum(_width(table, key) + _GAP for key in table.key_headings) > room / 2
        narrowed = table.with_one_key() if crowded else table
        for headings in _fitted(narrowed, room):
            _print_columns(narrowed, headings)


def _print_entries(entries: Sequence[Sentences], in_full: int) -> None:
    for at, entry in enumerate(entries):
        line = "  ".join(
            filter(None, (entry.verdict, entry.subject, entry.revisions, entry.extent, entry.state))
        )
        if at == in_full:
            say(f"\n{counted(len(entries) - at, 'more finding')}, which --all gives in full:")
        if at < in_full:
            say(f"\n{line}", "bold red" if entry.finding.fails else "bold")
            say("\n".join(f"    {detail}" for detail in entry.details))
        else:
            say(line, "red" if entry.finding.fails else None)


def _print_slower_kernels(lines: Sequence[str], most: int) -> None:
    if lines:
        say(f"\n{SLOWER_KERNELS}", "bold")
        say("\n".join(f"    {line}" for line in lines[:most]))
    if rest := lines[most:]:
        say(f"    --all lists {len(rest):,} more.")


def _print_title(table: Table) -> None:
    say("\n" + "; ".join(filter(None, (table.title, table.remark))), "bold")


def _width(table: Table, heading: str) -> int:
    """A heading may take several lines."""
    return max(map(len, [*heading.split(), *(cell.text for (cell,) in table.cells([heading]))]))


def _fitted(table: Table, room: int) -> Iterator[list[str]]:
    """Its headings, in as many parts as it takes. Each part repeats those of the shape."""
    keys = table.key_headings
    part: list[str] = []
    for heading in (each for each in table.headings if each not in keys):
        if part and sum(_width(table, h) + _GAP for h in (*keys, *part, heading)) > room + _GAP:
            yield keys + part
            part = []
        part.append(heading)
    yield keys + part


def _print_columns(table: Table, headings: Sequence[str]) -> None:
    """A column with no heading holds the names of the rows."""
    drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        width = _width(table, heading)
        drawn.add_column(
            heading, justify="right" if heading else "left", min_width=width, max_width=width
        )
    for row in table.cells(headings):
        drawn.add_row(*(scrub(cell.text) for cell in row))
    console().print(drawn, crop=False)


def _cases(findings: Sequence[Finding], every_case: bool) -> Iterator[str]:
    """Under the name of each benchmark, a line for each shape."""
    changes = [(each.timeline, change) for each in findings for change in each.changes]
    if not every_case and len(changes) > _SCREENFUL:
        yield f"--all lists the {len(changes):,} cases."
        return
    changes.sort(key=lambda pair: pair[1].case.benchmark)
    for benchmark, own in itertools.groupby(changes, lambda pair: pair[1].case.benchmark):
        rows = []
        for timeline, change in own:
            verdict, name, before, after, ratio, interval = case_row(timeline, change)
            values = f"{before} → {after}" if before else after
            shape = name.removeprefix(printable(benchmark))
            rows.append((verdict, shape, values, f"{ratio} ({interval})" if interval else ratio))
        yield printable(benchmark)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        yield from ("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
