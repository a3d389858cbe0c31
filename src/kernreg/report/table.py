"""A table that the terminal, the site and a spreadsheet can each show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kernreg.model.measurement import Measurement
from kernreg.report.units import quantity


@dataclass(frozen=True)
class Cell:
    text: str
    numbers: Mapping[str, float] = field(default_factory=dict)
    """What a spreadsheet gets in place of the text, each by its unit."""
    aside: str = ""
    """For where there is room."""

    @classmethod
    def of(cls, measurement: Measurement, unit: str = "seconds") -> "Cell":
        if not measurement.samples:
            return cls(measurement.outcome, aside=measurement.reason)
        return cls.amount(measurement.value, unit)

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
    link: str = ""
    """The address of a page with more on it."""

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

    def cells(self, headings: Sequence[str] = ()) -> list[list[Cell]]:
        """Of each row, one under each of these headings, or of all."""
        headings = headings or self.headings
        return [[row.get(heading, Cell("")) for heading in headings] for row in self.rows]
