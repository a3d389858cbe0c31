"""Tables and histories as CSV. Numbers are in full, and times in seconds."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import TextIO

from kernreg.model.measurement import Case
from kernreg.model.timeline import Point, Timeline
from kernreg.privacy import scrub
from kernreg.report.table import Table
from kernreg.report.units import shown
from kernreg.site.project import Project
from kernreg.text import printable

FORMAT = 1
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[+-]?\d+)?", re.ASCII)
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[=+\-@＝＋－＠])""")  # noqa: RUF001


def write_table(file: TextIO, table: Table) -> None:
    """Write a column for each unit of each heading, and one for what holds for all rows."""
    columns: dict[str, list[object]] = {}
    for heading, cells in zip(table.headings, zip(*table.cells(), strict=True), strict=True):
        units = dict.fromkeys(unit for cell in cells for unit in cell.numbers)
        for unit in units:
            name = f"{heading} ({unit})" if unit else heading
            columns[name] = [cell.numbers.get(unit, "") for cell in cells]
        # A cell with no number, such as "failed", must not turn a column of numbers into text.
        texts: list[object] = ["" if cell.numbers else cell.text for cell in cells]
        if any(texts) or not units:
            columns[f"{heading} (outcome)" if "" in units else heading] = texts
    for name, value in table.about.items():
        columns.setdefault(name, [value] * len(table.rows))
    _write(file, list(columns), zip(*columns.values(), strict=True))


def write_history(file: TextIO, project: Project, cases: Sequence[tuple[Timeline, Case]]) -> None:
    """A row for each point."""

    def rows() -> Iterator[list[object]]:
        for timeline, case in cases:
            shape, unit = timeline.params_of(case), timeline.definitions[case.benchmark].unit
            place = [timeline.machine, timeline.environment, case.benchmark]
            place += [shown(shape.get(name, "")) for name in names]
            for point in timeline.tracks[case]:
                name = point.revision.name
                about = project.known.get(name, "")
                result = [point.outcome, *_figures(point), unit, point.reason]
                yield [*place, name, about, *result, project.name, point.checked]

    names = {name: None for timeline, case in cases for name in timeline.params_of(case)}
    headings = ["machine", "environment", "benchmark", *names, "version", "about", "outcome"]
    _write(
        file, [*headings, "value", "low", "high", "unit", "reason", "library", "checked"], rows()
    )


def _figures(point: Point) -> Sequence[object]:
    return (point.value, *point.interval) if point.samples else ("", "", "")


def _write(file: TextIO, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    file.write("\ufeff")  # by this mark, Excel knows that it is UTF-8
    writer = csv.writer(file)
    writer.writerow(map(_inert, [*headings, "format"]))
    writer.writerows([*map(_inert, row), FORMAT] for row in rows)


@lru_cache(maxsize=1 << 14, typed=True)
def _inert(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text, also where it splits at semicolons."""
    if not isinstance(value, str) or _NUMBER.fullmatch(value):
        return value
    return _FORMULA.sub(r"\1'", printable(scrub(value)))
