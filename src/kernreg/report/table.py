"""A table that the terminal, the site and a spreadsheet can each show."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kernreg.model.measurement import Measurement, external_disturbances
from kernreg.report.units import quantity


@dataclass(frozen=True)
class Cell:
    text: str
    numbers: Mapping[str, float] = field(default_factory=dict)
    """The numbers that a spreadsheet gets in place of the text, by their units."""
    aside: str = ""
    """More text, which is shown where there is room."""
    tone: str = ""
    """`fastest`, `disturbed`, or the outcome of a result with no value."""

    @classmethod
    def of(cls, measurement: Measurement, unit: str = "seconds") -> "Cell":
        if not measurement.samples:
            return cls(measurement.outcome, aside=measurement.reason, tone=measurement.outcome)
        cell = cls.amount(measurement.value, unit)
        if causes := " and ".join(sorted(external_disturbances(measurement.disturbances))):
            return cls(f"{cell.text}?", cell.numbers, f"disturbed by {causes}", "disturbed")
        return cell

    @classmethod
    def amount(cls, value: float, unit: str) -> "Cell":
        return cls(quantity(value, unit), {unit: value})


Row = dict[str, Cell]


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[Row]
    """Each row has its cells by their headings."""
    remark: str = ""
    answer: str = ""
    """The table's conclusion, in a few words."""
    links: Mapping[str, str] = field(default_factory=dict)
    """The addresses of related pages, by their names."""
    keys: Collection[str] = ()
    """The headings of the columns that name a row."""
    about: Mapping[str, str] = field(default_factory=dict)
    """The values that all rows share, which a spreadsheet gets as columns."""

    @property
    def headings(self) -> list[str]:
        """The headings of all rows, merged so that each row's stay in order."""
        headings: list[str] = []
        for row in self.rows:
            at = 0
            for heading in row:
                if heading not in headings:
                    headings.insert(at, heading)
                at = headings.index(heading) + 1
        return headings

    @property
    def key_headings(self) -> list[str]:
        """The `keys` that have a column, in order."""
        return [heading for heading in self.headings if heading in self.keys]

    def with_one_key(self) -> "Table":
        """Join the columns that name a row into one."""
        keys = self.key_headings
        key = ", ".join(keys)
        rows = [
            {key: Cell(", ".join(row[name].text for name in keys if name in row))}
            | {heading: cell for heading, cell in row.items() if heading not in keys}
            for row in self.rows
        ]
        return replace(self, rows=rows, keys=[key])

    def cells(self, headings: Sequence[str] = ()) -> list[list[Cell]]:
        """Return each row's cells under these headings, by default all. A missing cell is empty."""
        headings = headings or self.headings
        return [[row.get(heading, Cell("")) for heading in headings] for row in self.rows]
