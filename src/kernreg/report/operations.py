"""One operation in every library that has it, on the same shapes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from kernreg.model.measurement import Metric, Params
from kernreg.model.metrics import DEVICE
from kernreg.model.peaks import Peak
from kernreg.report.details import Results, check_of, labels_of
from kernreg.report.table import Cell, Row, Table
from kernreg.report.units import percentage
from kernreg.text import counted

FASTEST = "fastest"


def across_libraries(rivals: Sequence[Results]) -> Table:
    """They have the same operation and parameters, and were measured on one machine."""
    spec, series = rivals[0].spec, rivals[0].record.series
    shapes = dict.fromkeys(s for each in rivals for s in each.shapes if each.spec.has(s))
    labels, fixed = labels_of(spec, shapes)
    libraries = Counter(each.record.revision.library for each in rivals)
    names = [_name(each, alone=libraries[each.record.revision.library] == 1) for each in rivals]
    rows = [
        label | _fastest_marked({n: _cell(e, shape) for n, e in zip(names, rivals, strict=True)})
        for shape, label in labels.items()
    ]
    wins = Counter(name for row in rows for name, cell in row.items() if cell.tone == FASTEST)
    raced = sum(any(cell.tone == FASTEST for cell in row.values()) for row in rows)
    leads = (
        f"{n} is fastest on {won} of {counted(raced, 'shape')}" for n, won in wins.most_common()
    )
    about = {"operation": spec.operation, "machine": series.machine_name}
    answer = next(leads, f"only {' and '.join(names)}")
    return Table(spec.operation, rows, fixed, keys=spec.param_names, about=about, answer=answer)


def _name(results: Results, *, alone: bool) -> str:
    return str(results.record.revision) + f" ({results.spec.title})" * (not alone)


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
    said = f"{percentage(share)} of peak {'bandwidth' if kind is Peak.BYTES else 'arithmetic'}"
    return replace(cell, numbers={**cell.numbers, "share of peak": share}, aside=said)


def _fastest_marked(row: Row) -> Row:
    """With any that noise could not tell from it. A disturbed time is not in the race."""
    times = {
        n: each.numbers["seconds"] for n, each in row.items() if each.numbers and not each.tone
    }
    if len(times) < 2:
        return row
    best = min(times.values())
    close = (name for name, each in times.items() if each <= best * (1 + DEVICE.margin_at(best)))
    return row | {name: replace(row[name], tone=FASTEST) for name in close}
