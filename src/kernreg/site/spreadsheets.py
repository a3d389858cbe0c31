"""Tables and histories as CSV. Numbers are unrounded, and times are in seconds."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TextIO

from kernreg.model.measurement import Case
from kernreg.model.timeline import Timeline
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


def write_history(file: TextIO, project: Project, cases: Mapping[Timeline, list[Case]]) -> None:
    """Write a row for each version of each case."""
    listed = [(timeline, case) for timeline, own in cases.items() for case in own]
    names = {name: None for timeline, case in listed for name in timeline.params_of(case)}
    headings = ["machine", "environment", "benchmark", *names, "version", "about", "outcome"]
    headings += ["value", "low", "high", "unit", "reason", "library", "checked"]

    def rows(timeline: Timeline, case: Case) -> Iterator[list[object]]:
        shape, unit = timeline.params_of(case), timeline.definitions[case.benchmark].unit
        place = [timeline.machine, timeline.environment, case.benchmark]
        place += [shown(shape.get(name, "")) for name in names]
        for point in timeline.tracks[case]:
            version = point.revision.name, project.versions.get(point.revision.name, "")
            figures = (point.value, *point.interval) if point.samples else ("", "", "")
            result = point.outcome, *figures, unit, point.reason
            yield [*place, *version, *result, project.name, point.checked]

    _write(file, headings, (row for timeline, case in listed for row in rows(timeline, case)))


def _write(file: TextIO, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    file.write("\ufeff")  # This mark tells Excel that the file is UTF-8.
    writer = csv.writer(file)
    writer.writerow(map(_inert, [*headings, "format"]))
    writer.writerows([*map(_inert, row), FORMAT] for row in rows)


@lru_cache(maxsize=1 << 14, typed=True)
def _inert(value: object) -> object:
    """Put an apostrophe before what a spreadsheet would run, even if it splits at semicolons."""
    if not isinstance(value, str) or _NUMBER.fullmatch(value):
        return value
    return _FORMULA.sub(r"\1'", printable(scrub(value)))
