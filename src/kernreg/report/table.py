"""A table that the terminal, the site and a spreadsheet can each show."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kernreg.model.measurement import Measurement, external_disturbances
from kernreg.report.units import quantity


@dataclass(frozen=True)
class Cell:
    text: str
    numbers: Mapping[str, float] = field(default_factory=dict)
    """What a spreadsheet gets in place of the text, each by its unit."""
    aside: str = ""
    """For where there is room."""
    tone: str = ""
    """`fastest`, or what is amiss."""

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
    """Each has its cells by their heading."""
    remark: str = ""
    answer: str = ""
    """What it comes to, in a few words."""
    links: Mapping[str, str] = field(default_factory=dict)
    """The addresses of pages with more on it, by their names."""
    keys: Collection[str] = ()
    """The headings of the columns that name a row."""
    about: Mapping[str, str] = field(default_factory=dict)
    """What holds for all rows, which a spreadsheet gets as columns."""

    @property
    def headings(self) -> list[str]:
        """Each row's are in order, although another row may lack some."""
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
        """Those of `keys` that it has a column for, in order."""
        return [heading for heading in self.headings if heading in self.keys]

    def with_one_key(self) -> "Table":
        """The columns that name a row, joined into one."""
        keys = self.key_headings
        key = ", ".join(keys)
        rows = [
            {key: Cell(", ".join(row[each].text for each in keys if each in row))}
            | {heading: cell for heading, cell in row.items() if heading not in keys}
            for row in self.rows
        ]
        return replace(self, rows=rows, keys=[key])

    def cells(self, headings: Sequence[str] = ()) -> list[list[Cell]]:
        """Of each row, one under each of these headings, or of all."""
        headings = headings or self.headings
        return [[row.get(heading, Cell("")) for heading in headings] for row in self.rows]
