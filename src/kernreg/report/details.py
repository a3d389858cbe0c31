"""The tables of one workload's results in one version, by itself and beside its baseline."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from kernreg.model.control import waits_for_device
from kernreg.model.measurement import (
    EXIT_STATUS,
    STEP_TIME,
    Case,
    Checked,
    Measurement,
    Metric,
    Outcome,
    Params,
    StepFacts,
)
from kernreg.model.peaks import Peak, Peaks
from kernreg.model.programs import ProgramFacts
from kernreg.model.record import Record
from kernreg.model.scripts import CASE
from kernreg.model.series import Stack
from kernreg.model.specs import WorkloadSpec
from kernreg.report import units
from kernreg.report.script_cases import abridged
from kernreg.report.stacks import stack_of
from kernreg.report.table import Cell, Row, Table
from kernreg.verdict.budgets import Limit, limit_of

_Metrics = Mapping[str, Measurement]
_FLOPS = "flops"
_PERCENTILES = ("20th percentile", "median", "80th percentile")


@dataclass(frozen=True)
class Results:
    """One workload on one release."""

    spec: WorkloadSpec
    record: Record
    peaks: Peaks = field(default_factory=dict)

    @cached_property
    def shapes(self) -> dict[Params, dict[str, Measurement]]:
        """The results of each shape by their metric, without those that were skipped."""
        shapes: dict[Params, dict[str, Measurement]] = {}
        for case, result in self.record.measurements.items():
            idle = result.outcome is Outcome.SKIPPED or (
                case.metric == EXIT_STATUS and result.samples
            )
            if self.spec.is_current(case, result) and not idle:
                shapes.setdefault(case.params, {})[case.metric] = result
        return shapes

    @property
    def measured(self) -> list[Measurement]:
        return [result for metrics in self.shapes.values() for result in metrics.values()]

    @property
    def stack(self) -> Stack:
        record = self.record
        own = dict(item for item in record.measurements.items() if self.spec.is_current(*item))
        return stack_of(record.revision, record.series, {**own, **record.measurements})

    @property
    def times(self) -> dict[str, str]:
        """The metrics of a call's time, by what a heading calls them."""
        return {"device": Metric.GPU_TIME, "wall": self.spec.wall_metric}

    def facts(self, shape: Params) -> Row:
        """Return the shape's facts, unless it has only those that the rates are computed from."""
        facts = {name: n for name, n in _facts(self.shapes[shape]).items() if name != _FLOPS}
        if StepFacts.of(facts) or ProgramFacts.of(facts) or not facts.keys() - {self.spec.traffic}:
            return {}
        return {
            name.replace("_", " "): Cell.amount(value, "bytes" if name.endswith("bytes") else "")
            for name, value in facts.items()
        }

    def budgeted(self) -> Iterator[tuple[Case, Measurement, Limit]]:
        """Yield each result that has a budget, with its limit."""
        for shape, metrics in self.shapes.items():
            for metric, result in metrics.items():
                case = self.spec.case(metric, shape)
                if limit := limit_of(case, self.spec, self.record.series):
                    yield case, result, limit

    def table(self, title: str, rows: Mapping[Params, Row]) -> Table:
        """Return a table with a row for each shape, led by the parameters that vary."""
        revision, machine = self.record.revision, self.record.series.machine_name
        names = self.spec.param_names
        labels, fixed = labelled(names, rows)
        labelled_rows = [
            {name: Cell(value) for name, value in label.items()} | row
            for label, row in zip(labels, rows.values(), strict=True)
        ]
        about = dict(zip(names, map(units.shown, next(iter(rows), ())), strict=False))
        about |= {"shared": fixed} if names == (CASE,) and len(rows) > 1 and fixed else {}
        about |= {"library": revision.library, "version": revision.name, "machine": machine}
        return Table(title, labelled_rows, fixed, keys=names, about=about)

    def of_peak(self, shape: Params) -> tuple[float, Peak] | None:
        """Return the larger of the shape's shares of peak bandwidth and of peak arithmetic."""
        measured = self.shapes[shape]
        device, facts = measured.get(Metric.GPU_TIME), _facts(measured)
        if not (device and device.samples and device.value):
            return None
        work = {Peak.BYTES.value: self.spec.traffic, self.spec.arithmetic: _FLOPS}
        shares = (
            (facts[work[kind]] / device.value / peak, kind)
            for kind, peak in self.peaks.items()
            if facts.get(work.get(kind, ""))
        )
        return max(shares, default=None)

    def __str__(self) -> str:
        return f"{self.spec.title} of {self.record.revision}"


def tables(results: Results, baseline: Results | None) -> list[Table]:
    """Return the workload's own table, and one on its baseline or on its outputs."""
    beside = against(results, baseline) if baseline else outputs([results])
    return [table for table in (_own_table(results), beside) if table.rows]


def _own_table(results: Results) -> Table:
    rows = {shape: _own_cells(results, shape) for shape in results.shapes}
    name = "" if results.spec.title == results.spec.name else f" ({results.spec.name})"
    return results.table(f"{results}{name}", rows)


def outputs(kin: Sequence[Results]) -> Table:
    """Return the times and the facts of workloads that have the same shapes and facts."""
    first = kin[0]
    shapes = first.shapes if any(map(first.facts, first.shapes)) else ()
    rows = {
        shape: {
            f"{_class_name(results)} {name}": Cell.of(measured)
            for results in kin
            for name, metric in results.times.items()
            if (measured := results.shapes.get(shape, {}).get(metric))
        }
        | first.facts(shape)
        for shape in shapes
    }
    titles = " and ".join(results.spec.title for results in kin)
    return first.table(f"{titles} of {first.record.revision}: time and output", rows)


def against(results: Results, baseline: Results) -> Table:
    """Set a workload beside its baseline. Their outputs agree if both passed their references."""
    sides = (results, baseline)
    rivals = results.record.revision.library != baseline.record.revision.library
    names = [side.record.revision.library if rivals else _class_name(side) for side in sides]
    if names[0] == names[1]:
        names = [side.spec.name for side in sides]

    rows: dict[Params, Row] = {shape: {} for shape in results.shapes if shape in baseline.shapes}
    for shape, row in rows.items():
        ours, theirs = (side.shapes[shape] for side in sides)
        for time, metric in results.times.items():
            one, other = ours.get(metric), theirs.get(baseline.times[time])
            if one and other:
                row[f"{names[0]} {time}"], row[f"{names[1]} {time}"] = _time(one), _time(other)
                if one.samples and other.samples and one.value:
                    gain = other.value / one.value
                    row[f"{time} speed-up"] = Cell(f"{gain:.2f}×", {"": gain})
            if metric == Metric.GPU_TIME:
                row |= _bandwidth(results, shape)
        facts = results.facts(shape)
        facts.pop(results.spec.traffic.replace("_", " "), None)
        row |= {"outputs": Cell(_agreement(ours, theirs))} | facts
    title = f"{results} against {baseline if rivals else baseline.spec.title}"
    return results.table(title, rows)


def labelled(names: Sequence[str], shapes: Iterable[Params]) -> tuple[list[dict[str, str]], str]:
    """Return each shape's parameters that vary, and in words those that all shapes share."""
    rows = [dict(zip(names, map(units.shown, shape), strict=True)) for shape in shapes]
    if tuple(names) == (CASE,):
        short, shared = abridged([row[CASE] for row in rows])
        if shared:
            return [{CASE: name} for name in short], ", ".join(shared)
    fixed = {n: v for n, v in (rows[0] if rows else {}).items() if all(r[n] == v for r in rows)}
    varying = [{n: v for n, v in row.items() if n not in fixed} for row in rows]
    return varying, ", ".join(map(" ".join, fixed.items()))


def _own_cells(results: Results, shape: Params) -> Row:
    spec, measured, row = results.spec, results.shapes[shape], {}
    step, facts = measured.get(STEP_TIME), StepFacts.of(_facts(measured))
    if step and facts and step.samples:
        rate = facts.tokens / step.value
        row["tokens/s"] = Cell(units.token_rate(rate), {"": rate})
    if device := measured.get(Metric.GPU_TIME):
        row["device"] = Cell.of(device)
        if device.percentiles:
            row["a call: median (20% to 80%)"] = _calls(device)
        row |= _bandwidth(results, shape)
        if device.samples and device.value and (flops := device.facts.get(_FLOPS)):
            rate = flops / device.value / 1e12
            row["TFLOP/s"] = Cell(units.three_digits(rate), {"": rate})
    if host := measured.get(Metric.HOST_TIME):
        row["host"] = Cell.of(host)
    if wall := measured.get(results.times["wall"]):
        row["wall"] = Cell.of(wall)
    if error := measured.get(Metric.ERROR):
        row["error"] = Cell.of(error, "")
        if error.samples:
            row["error"] = Cell(f"{error.value:.2g}" if error.value else "exact", {"": error.value})
    for metric in spec.metrics:
        if metric.name not in (*Metric, spec.wall_metric) and (own := measured.get(metric.name)):
            heading = metric.name.removeprefix("track_").replace("_", " ").strip()
            heading += " value" if heading in spec.param_names else ""
            row[heading] = Cell.of(own, metric.unit)
    if facts and facts.layers < facts.model_layers:
        row["layers"] = Cell(f"{facts.layers} of {facts.model_layers}")
    if facts and facts.gpus > 1:
        row["left out"] = Cell("communication")
    if remark := check_of(measured):
        row["output"] = Cell(remark)
    if bound := _bound(measured):
        row["bound by"] = Cell(bound)
    if not spec.has(shape):
        row["state"] = Cell("retired")
    for metric in spec.metrics:
        limit = limit_of(spec.case(metric.name, shape), spec, results.record.series)
        if limit is not None:
            row[f"budget of {metric.name}"] = Cell.amount(limit.value, metric.unit)
    return row


def check_of(measured: _Metrics) -> str:
    """Say how the output was checked, unless that was against a reference, as is usual."""
    checks = {result.checked for result in measured.values() if result.samples}
    if Checked.NO in checks:
        return "unchecked"
    return "as baseline" if Checked.BASELINE in checks else ""


def _time(measurement: Measurement) -> Cell:
    cell = Cell.of(measurement)
    if cell.tone or not measurement.percentiles:
        return cell
    calls = _calls(measurement)
    return replace(cell, numbers={**cell.numbers, **calls.numbers}, aside=calls.text)


def _calls(device: Measurement) -> Cell:
    numbers = zip((f"{name}, seconds" for name in _PERCENTILES), device.percentiles, strict=True)
    return Cell(units.duration_between(*device.percentiles), dict(numbers))


def _bandwidth(results: Results, shape: Params) -> Row:
    measured, row = results.shapes[shape], {}
    device, moved = measured.get(Metric.GPU_TIME), _facts(measured).get(results.spec.traffic)
    if moved and device and device.samples and device.value:
        rate = moved / device.value / 1e9
        row["GB/s"] = Cell(units.three_digits(rate), {"": rate})
    if peak := results.of_peak(shape):
        share, kind = peak
        of = "" if kind is Peak.BYTES else " FLOP/s"
        row["of peak"] = Cell(f"{units.percentage(share)}{of}", {"share": share})
    return row


def _bound(measured: _Metrics) -> str:
    """A call is bound by the host if that launches it more slowly than the device runs it."""
    device, host = measured.get(Metric.GPU_TIME), measured.get(Metric.HOST_TIME)
    if not (device and host and device.samples and host.samples):
        return ""
    waiting = device.value if waits_for_device(host.counts) else 0
    return "host" if host.value - waiting > device.value else "device"


def _facts(measured: _Metrics) -> Mapping[str, float]:
    return next((result.facts for result in measured.values() if result.facts), {})


def _class_name(results: Results) -> str:
    return results.spec.name.rpartition(".")[2]


def _agreement(*sides: _Metrics) -> str:
    outcomes = [{result.outcome for result in side.values()} for side in sides]
    if any(Outcome.WRONG in side for side in outcomes):
        return "wrong"
    if not all(Outcome.OK in side for side in outcomes):
        return ""
    if any(map(check_of, sides)):
        return "unchecked"
    errors = [side.get(Metric.ERROR) for side in sides]
    return "bit-equal" if all(e and e.samples and not max(e.samples) for e in errors) else "agree"
