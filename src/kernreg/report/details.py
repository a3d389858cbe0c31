"""All that one release's results say of a workload, and how it fares against its baseline."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from kernreg.records import Case, Measurement, Metric, Outcome
from kernreg.report import units
from kernreg.results.record import Record
from kernreg.verdict.budgets import limit_of
from kernreg.worker.messages import WorkloadSpec

_Shape = tuple[str, ...]


@dataclass(frozen=True)
class Sheet:
    title: str
    rows: list[dict[str, str]]
    """Each has its cells by their heading."""

    @property
    def headings(self) -> list[str]:
        return list(dict.fromkeys(heading for row in self.rows for heading in row))


@dataclass(frozen=True)
class Results:
    """One workload on one release."""

    spec: WorkloadSpec
    record: Record

    @property
    def shapes(self) -> dict[_Shape, dict[str, Measurement]]:
        """The measurements by metric, of each shape that has any which was not skipped."""
        shapes: dict[_Shape, dict[str, Measurement]] = {}
        for case, each in self.record.measurements.items():
            if self.spec.made(case, each) and each.outcome is not Outcome.SKIPPED:
                shapes.setdefault(case.params, {})[case.metric] = each
        return shapes

    @property
    def wall(self) -> str:
        return self.spec.metrics[0].name

    def __str__(self) -> str:
        return f"{self.spec.name} of {self.record.release}"


def own_sheets(results: Results) -> list[Sheet]:
    """Its times, and its facts if it has more than the one that GB/s comes from."""
    spec, shapes = results.spec, results.shapes
    fixed, label = _labels(spec, shapes)
    times = [label(shape) | _times(results, shape, each) for shape, each in shapes.items()]
    sheets = [Sheet(f"{results}{fixed}", times)]
    facts = {shape: _facts(each) for shape, each in shapes.items()}
    if any(each.keys() - {spec.traffic} for each in facts.values()):
        rows = [label(shape) | dict(map(_fact, each.items())) for shape, each in facts.items()]
        sheets.append(Sheet(f"{results}: its output", rows))
    return sheets if shapes else []


def against(results: Results, baseline: Results) -> list[Sheet]:
    """Both were checked against one reference, so where both have times they agree."""
    theirs = baseline.shapes
    shapes = {shape: each for shape, each in results.shapes.items() if shape in theirs}
    label = _labels(results.spec, shapes)[1]
    rows = []
    for shape, ours in shapes.items():
        row = label(shape)
        for name, metrics in (
            ("device", (Metric.GPU_TIME, Metric.GPU_TIME)),
            ("wall", (results.wall, baseline.wall)),
        ):
            one, other = ours.get(metrics[0]), theirs[shape].get(metrics[1])
            if one and other:
                row[name] = " / ".join(_cell(each, units.duration) for each in (one, other))
                if one.samples and other.samples:
                    row[f"{name} speed-up"] = f"{other.value / one.value:.2f}×"
        rows.append(row | {"outputs": _agreement(ours, theirs[shape])})
    return [Sheet(f"{results} / {baseline}", rows)] if rows else []


def _labels(
    spec: WorkloadSpec, shapes: Iterable[_Shape]
) -> tuple[str, Callable[[_Shape], dict[str, str]]]:
    """The parameters that all shapes share, for a title, and the cells of those that vary."""

    def cells(shape: _Shape) -> dict[str, str]:
        return {n: value.strip("'") for n, value in zip(spec.param_names, shape, strict=True)}

    rows = list(map(cells, shapes))
    fixed = {n: v for n, v in (rows[0] if rows else {}).items() if all(r[n] == v for r in rows)}
    title = "".join(f", {name} {value}" for name, value in fixed.items())
    return title, lambda shape: {n: v for n, v in cells(shape).items() if n not in fixed}


def _times(results: Results, shape: _Shape, measured: Mapping[str, Measurement]) -> dict[str, str]:
    spec, row = results.spec, {}
    if device := measured.get(Metric.GPU_TIME):
        row["device"] = _cell(device, units.duration)
        if device.percentiles:
            row["a call: median (20% to 80%)"] = units.duration_between(*device.percentiles)
        if device.samples and (moved := _facts(measured).get(spec.traffic)):
            row["GB/s"] = units.three_digits(moved / device.value / 1e9)
    if wall := measured.get(results.wall):
        row["wall"] = _cell(wall, units.duration)
    if error := measured.get(Metric.ERROR):
        row["error"] = _cell(error, lambda value: f"{value:.2g}" if value else "exact")
    for metric in spec.metrics:
        limit = limit_of(Case(f"{spec.name}.{metric.name}", shape), spec, results.record.series)
        if limit is not None:
            row[f"budget of {metric.name}"] = units.quantity(limit, metric.unit)
    return row


def _facts(measured: Mapping[str, Measurement]) -> Mapping[str, float]:
    return next((each.facts for each in measured.values() if each.facts), {})


def _fact(fact: tuple[str, float]) -> tuple[str, str]:
    name, value = fact
    return name.replace("_", " "), units.quantity(value, name.rpartition("_")[2])


def _agreement(*sides: Mapping[str, Measurement]) -> str:
    outcomes = [{each.outcome for each in side.values()} for side in sides]
    if any(Outcome.WRONG in each for each in outcomes):
        return "wrong"
    if not all(Outcome.OK in each for each in outcomes):
        return ""
    errors = [side.get(Metric.ERROR) for side in sides]
    return "bit-equal" if all(e and e.samples and not max(e.samples) for e in errors) else "agree"


def _cell(measurement: Measurement, show: Callable[[float], str]) -> str:
    return show(measurement.value) if measurement.samples else measurement.outcome
