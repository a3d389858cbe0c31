"""Reports and tables as the blocks of a screen.

The priorities decide what a full screen keeps. Errors, unknowns and each answer's headline come
first. The advice, wrong outputs and the coverage follow, and then the other open findings in turns
with their details.
"""

import itertools
import math
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from kernreg.model.caveats import Caveats
from kernreg.model.record import Record
from kernreg.privacy import scrub
from kernreg.report.answer import Answer, State
from kernreg.report.changes import case_row
from kernreg.report.entry import Entry
from kernreg.report.formats import screen
from kernreg.report.formats.screen import Block
from kernreg.report.report import Report
from kernreg.report.sheet import Sheet
from kernreg.report.steps import SLOWER_KERNELS
from kernreg.report.summary import times_by_revision
from kernreg.report.table import Table
from kernreg.text import printable
from kernreg.verdict.changes import Standing
from kernreg.verdict.cost import Cost

_HEADLINE, _ADVICE, _COVERAGE, _FINDINGS, _GAPS, _KERNELS, _NOTES, _SETTING = 1, 2, 3, 4, 5, 6, 7, 9
_WRONG, _PAST_FINDINGS, _ONLY_IF_ALL_FITS = 2.5, 10, math.inf
# Each remark of an answer has a priority that is this much behind the one before it.
_NEXT_REMARK = 0.01
_COLUMN_GAP, _VERSION_WIDTH = 3, 17
# Up to this many answers, or workloads of `show`, share a screen with their details.
_FEW = 3
_COLOURS = {State.WORSE: "red", State.IN_DOUBT: "yellow", State.FINE: "green"}
_NOUNS = {
    Standing.OPEN: "open finding",
    Standing.DOUBTFUL: "doubtful finding",
    Standing.UNMEASURED: "unknown",
}


def print_report(
    report: Report, *, in_full: bool = False, results: Sequence[Block] = (), spare: int = 0
) -> None:
    """`results` follow the answers. `spare` lines are left for what the command prints after it."""
    blocks = []
    if report.headline:
        blocks.append(
            Block(printable(report.headline), 0, style="bold red" if report.status else "bold")
        )
    is_overview = not report.headline and len({answer.library for answer in report.answers}) > 1
    for answer in report.ranked:
        blocks += _answer_blocks(answer, "\n" if blocks and (in_full or not is_overview) else "")
    blocks += [*results, *_caveat_blocks(report.caveats)]
    if in_full:
        screen.print_screen(blocks, None)
    elif is_overview:  # Among many answers, room for more than the advice would go to a few.
        cutoff = _ADVICE + _NEXT_REMARK if len(report.answers) > _FEW else _ONLY_IF_ALL_FITS
        screen.print_screen(blocks, screen.ALL_LIBRARIES - spare, cutoff)
    else:
        screen.print_screen(blocks, screen.ONE_LIBRARY - spare)


def _caveat_blocks(caveats: Caveats) -> Iterator[Block]:
    """The first error and the first unknown outrank everything. The others follow the headlines."""
    if caveats != Caveats():
        yield Block("", _ADVICE)
    for at, note in enumerate(caveats.notes):
        yield Block(f"note: {printable(note)}", _NOTES + at, "note")
    for kind, lines in (("unknown", caveats.pending), ("error", caveats.errors)):
        for at, line in enumerate(lines):
            priority, is_error = _ADVICE - 1 / (at + 1) if at else 0, kind == "error"
            style = "bold red" if is_error else "bold"
            yield Block(
                f"{kind}: {printable(line)}", priority, kind, style=style, is_private=is_error
            )


def run_blocks(asked: Sequence[Record], problems: Sequence[str]) -> Iterator[Block]:
    """Yield the figures of a run, for as many of its newest versions as fit side by side."""
    for table in times_by_revision(asked):
        first, *labels = table.headings
        newest = labels[-max(1, (screen.width() - _width(table, first) - 2) // _VERSION_WIDTH) :]
        rows = [{name: row[name] for name in (first, *newest)} for row in table.rows]
        yield from _table_blocks(replace(table, rows=rows), _FINDINGS)
    yield from _problem_blocks(problems)


def print_sheets(sheets: Sequence[Sheet], caveats: Caveats, *, in_full: bool) -> None:
    """If the tables of many workloads do not fit, each workload gets one row."""

    def blocks(tables_of: Callable[[Sheet], Iterable[Table]]) -> Iterator[Block]:
        for number, sheet in enumerate(sheets):
            heading = ("\n" if number else "") + f"On {sheet.heading}"
            yield (head := Block(heading, _HEADLINE + number / 2, style="bold"))
            yield from _problem_blocks(sheet.remarks)
            for at, table in enumerate(tables_of(sheet)):
                yield from _table_blocks(table, _FINDINGS + number / 2 + at, head)
        yield from _caveat_blocks(caveats)

    shown = list(blocks(Sheet.tables))
    names = {
        results.spec.name for sheet in sheets for results, _ in sheet.workloads if results.shapes
    }
    if not in_full and len(names) > _FEW and not screen.fits(shown, screen.ONE_LIBRARY):
        shown = list(blocks(lambda sheet: [sheet.overview()]))
    screen.print_screen(shown, None if in_full else screen.ONE_LIBRARY)


def _problem_blocks(problems: Sequence[str]) -> Iterator[Block]:
    return (Block(problem, _ADVICE + at / 2, "problem") for at, problem in enumerate(problems))


def _table_blocks(table: Table, priority: float, needs: Block | None = None) -> Iterator[Block]:
    """A table that is too wide comes in parts, and the later parts give way first."""
    title = "\n" + printable("; ".join(filter(None, (table.title, table.remark)))) + "\n"
    crowded = sum(_width(table, key) + _COLUMN_GAP for key in table.key_headings)
    table = table.with_one_key() if crowded > screen.width() / 2 else table
    for part, headings in enumerate(_parts(table) if table.rows else ()):
        row = needs
        for at, text in enumerate(_rows(table, headings)):
            text = text if at or part else title + text
            yield (row := Block(text, priority + 3 * part + at / 8, "row", needs=row))


def _answer_blocks(answer: Answer, margin: str) -> Iterator[Block]:
    style = f"bold {_COLOURS.get(answer.state, '')}".strip()
    noun = "inconclusive answer" if answer.state is State.UNKNOWN else "answer"
    text = f"{margin}{printable(answer.heading)}: {answer.state.words}"
    text += f"\n  {printable(answer.headline)}" if answer.headline else ""
    yield (head := Block(text, _HEADLINE, noun, style=style))

    def line(text: str, priority: float, noun: str = "") -> Block:
        return Block(f"  {printable(text)}", priority, noun, needs=head)

    for at, remark in enumerate(answer.remarks):  # An indented remark is a detail of another.
        yield line(
            remark, (_FINDINGS if remark[0] == " " else _ADVICE) + min(at, 90) * _NEXT_REMARK
        )
    tally, coverage, gaps, setting = answer.scope
    if tally or coverage:
        yield line(f"{tally} {coverage}".strip(), _COVERAGE)
    yield from (line(gap, _GAPS + at, "gap") for at, gap in enumerate(gaps))
    yield from (line(said, _SETTING + at) for at, said in enumerate(setting))
    yield from _entry_blocks(answer.listed, head)
    last = head
    for at, kernel in enumerate(answer.slower_kernels):
        text = f"    {kernel}" if at else f"\n{SLOWER_KERNELS}\n    {kernel}"
        yield (last := Block(text, _KERNELS + at, "slower kernel", needs=last))
    yield from (Block(row, _ONLY_IF_ALL_FITS, "case") for row in _cases(answer))


def _entry_blocks(entries: Sequence[Entry], last: Block) -> Iterator[Block]:
    """A confirmed finding is red, and an unconfirmed one yellow."""
    for at, entry in enumerate(entries):
        when = ", ".join(filter(None, [entry.revisions, entry.state]))
        text = printable(f"{entry.lead.verdict}  {entry.subject}: {entry.predicate} ({when})")
        text = text if at else f"\n{text}"
        is_sure = entry.standing is Standing.OPEN and entry.confirmed is not False
        is_amiss = entry.standing in _NOUNS
        style = "bold red" if is_sure else "yellow" if is_amiss else "bold"
        priority = (_FINDINGS if is_amiss else _PAST_FINDINGS) + at
        noun = _NOUNS.get(entry.standing, "other finding")
        if entry.standing is Standing.OPEN and entry.finding.cost is Cost.WRONG:
            last = Block(text, _WRONG + min(at, 90) * _NEXT_REMARK / 2, "wrong output", last, style)
        else:
            last = Block(text, priority, noun, last, style)
        yield last
        details = "\n".join(f"    {detail}" for detail in entry.details)
        yield Block(details, priority + 2 * at + 0.5, needs=last)


def _cases(answer: Answer) -> Iterator[str]:
    """Yield a line for each case, under the name of its benchmark."""
    cases = sorted(answer.cases, key=lambda pair: pair[1].case.benchmark)
    for benchmark, own in itertools.groupby(cases, lambda pair: pair[1].case.benchmark):
        rows = []
        for timeline, change in own:
            verdict, name, before, after, ratio, interval = case_row(timeline, change)
            values = f"{before} → {after}" if before else after
            shape = name.removeprefix(printable(benchmark))
            rows.append((verdict, shape, values, f"{ratio} ({interval})" if interval else ratio))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        first, *others = ("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        yield from (f"{printable(benchmark)}\n{first}", *others)


def _width(table: Table, heading: str) -> int:
    """A heading may take several lines."""
    return max(map(len, [*heading.split(), *(cell.text for (cell,) in table.cells([heading]))]))


def _parts(table: Table) -> Iterator[list[str]]:
    """Split the headings into parts that fit the screen. Each part repeats those of the shape."""
    keys, room = table.key_headings, screen.width() + _COLUMN_GAP
    part: list[str] = []
    for heading in (heading for heading in table.headings if heading not in keys):
        if part and sum(_width(table, h) + _COLUMN_GAP for h in (*keys, *part, heading)) > room:
            yield keys + part
            part = []
        part.append(heading)
    yield keys + part


def _rows(table: Table, headings: Sequence[str]) -> list[str]:
    """The first row comes with the headings. A column with no heading holds the rows' names."""
    widths = [max(1, _width(table, heading)) for heading in headings]

    def line(cells: Sequence[str]) -> str:
        columns = zip(headings, cells, widths, strict=True)
        padded = (cell.rjust(wide) if name else cell.ljust(wide) for name, cell, wide in columns)
        return (" " * _COLUMN_GAP).join(map(printable, padded)).rstrip()

    stacked = (textwrap.wrap(h, wide)[::-1] for h, wide in zip(headings, widths, strict=True))
    head = [line(words) for words in itertools.zip_longest(*stacked, fillvalue="")][::-1]
    rule = "─" * (sum(widths) + _COLUMN_GAP * (len(widths) - 1))
    first, *others = (line([scrub(cell.text) for cell in row]) for row in table.cells(headings))
    return ["\n".join([*head, rule, first]), *others]
