"""The table that sets one operation side by side in every library that has it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from kernreg.model.measurement import Metric, Params
from kernreg.model.metrics import DEVICE
from kernreg.model.peaks import Peak
from kernreg.report.details import Results, check_of
from kernreg.report.table import Cell, Row, Table
from kernreg.report.units import percentage
from kernreg.text import counted

_FASTEST = "fastest"


def across_libraries(rivals: Sequence[Results]) -> Table:
    """The rivals have the same operation and parameters, and were measured on one machine."""
    libraries = Counter(results.record.revision.library for results in rivals)
    columns = {}
    for results in rivals:
        revision = results.record.revision
        title = f" ({results.spec.title})" if libraries[revision.library] > 1 else ""
        columns[f"{revision}{title}"] = results
    shapes = (shape for results in rivals for shape in results.shapes if results.spec.has(shape))
    rows = {
        shape: _mark_fastest({name: _cell(results, shape) for name, results in columns.items()})
        for shape in shapes
    }
    table = rivals[0].table(rivals[0].spec.operation, rows)
    about = {key: value for key, value in table.about.items() if key not in ("library", "version")}
    answer = _winners(table.rows) or f"only {' and '.join(columns)}"
    return replace(table, about={**about, "operation": table.title}, answer=answer)


def _winners(rows: Sequence[Row]) -> str:
    """Say who is fastest on how many shapes. A tie is a win for nobody."""
    winners = [[name for name, cell in row.items() if cell.tone == _FASTEST] for row in rows]
    wins = Counter(names[0] for names in winners if len(names) == 1)
    clauses = [f"{name} is fastest on {count}" for name, count in wins.most_common()]
    ties = Counter(" and ".join(names) for names in winners if len(names) > 1)
    if ties:
        clauses.append(f"{min(ties) if len(ties) == 1 else 'several'} tie on {ties.total()}")
    raced = counted(wins.total() + ties.total(), "shape")
    return f"Of {raced}, {'; '.join(clauses)}" if clauses else ""


def _cell(results: Results, shape: Params) -> Cell:
    measured = results.shapes.get(shape, {})
    if not (time := measured.get(Metric.GPU_TIME) or measured.get(results.times["wall"])):
        return Cell("")
    if results.spec.on_gpu and Metric.GPU_TIME not in measured and time.samples:
        return Cell("", aside="no device time")
    cell = Cell.of(time)
    if not cell.tone and (check := check_of(measured)):
        return replace(cell, aside=f"output {check}")
    if cell.tone or not (peak := results.of_peak(shape)):
        return cell
    share, kind = peak
    aside = f"{percentage(share)} of peak {'bandwidth' if kind is Peak.BYTES else 'arithmetic'}"
    return replace(cell, numbers={**cell.numbers, "share of peak": share}, aside=aside)


def _mark_fastest(row: Row) -> Row:
    """Mark the fastest time, and any within its noise. A disturbed time cannot win."""
    sound = {name: cell for name, cell in row.items() if cell.numbers and not cell.tone}
    times = {name: cell.numbers["seconds"] for name, cell in sound.items()}
    if len(times) < 2:
        return row
    best = min(times.values())
    close = (name for name, time in times.items() if time <= best * (1 + DEVICE.margin_at(best)))
    return row | {name: replace(row[name], tone=_FASTEST) for name in close}
