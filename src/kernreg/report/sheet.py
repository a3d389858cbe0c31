"""What `kernreg show` gives of one version in one series: its tables, and what is amiss."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kernreg.errors import Fault
from kernreg.model.measurement import Outcome
from kernreg.model.record import Record
from kernreg.report import details, summary
from kernreg.report.details import Results
from kernreg.report.stacks import setting
from kernreg.report.table import Cell, Row, Table

_OVERVIEW = ("tokens/s", "device", "host", "wall")


@dataclass(frozen=True)
class Sheet:
    record: Record
    workloads: Sequence[tuple[Results, Results | None]]
    """The results of each workload, with those of its baseline."""

    @property
    def heading(self) -> str:
        revision, series = self.record.revision, self.record.series
        return " ".join([f"{series}.", *setting(series, {revision: self.record.measurements})])

    @property
    def remarks(self) -> list[str]:
        record = self.record
        over = (line for results, _ in self.workloads for line in summary.over_budget(results))
        problems = summary.problems([record])
        return [
            *over,
            *problems,
            *summary.build_logs(record),
            *summary.tracebacks(record.measurements),
        ]

    def tables(self) -> Iterator[Table]:
        """A workload's description stands beside the title of its first table."""
        for results, baseline in self.workloads:
            for at, table in enumerate(details.tables(results, baseline)):
                words = filter(None, (table.remark, "" if at else results.spec.summary))
                yield replace(table, remark="; ".join(words))

    def overview(self) -> Table:
        """Return a row for each workload, with the range of its figures over its shapes."""
        rows = [_ranges(results) for results, _ in self.workloads if results.shapes]
        remark = "-b NAME gives a workload's shapes, and --all those of every workload"
        return Table(str(self.record.revision), rows, remark, keys=[""])

    def faults(self) -> Iterator[Fault]:
        for results, _ in self.workloads:
            if any(summary.over_budget(results)):
                yield Fault.LIBRARY
            for shape, metrics in results.shapes.items():
                if results.spec.has(shape):
                    yield from (m.fault for m in metrics.values() if m.outcome is not Outcome.OK)


def _ranges(results: Results) -> Row:
    table, ranges = details.tables(results, None)[0], {}
    for heading in _OVERVIEW:
        cells = [row[heading] for row in table.rows if heading in row]
        timed = sorted(
            (cell for cell in cells if cell.numbers), key=lambda c: [*c.numbers.values()]
        )
        if ends := dict.fromkeys(cell.text for cell in timed[:1] + timed[-1:] or cells[:1]):
            ranges[heading] = Cell(" to ".join(ends))
    return {"": Cell(results.spec.name), "shapes": Cell(str(len(table.rows))), **ranges}
