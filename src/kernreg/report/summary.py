"""The figures and the problems of stored results, as `run` and `show` print them."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

from kernreg.model.measurement import (
    EXIT_STATUS,
    STEP_TIME,
    Case,
    Checked,
    Frame,
    Measurement,
    Measurements,
    Metric,
    Outcome,
    StepFacts,
)
from kernreg.model.record import Record
from kernreg.model.series import Series, Stack, StacksBySeries
from kernreg.report.details import Results
from kernreg.report.script_cases import abridged
from kernreg.report.stacks import listed
from kernreg.report.table import Cell, Row, Table
from kernreg.report.units import duration, quantity, token_rate
from kernreg.text import some

_UNCHECKED = "no reference or baseline vouches for the output"


def times_by_revision(records: Sequence[Record]) -> list[Table]:
    """Give each shape a row: its tokens/s, or else its device time, wall time or own values."""
    results = (item for record in records for item in record.measurements.items())
    ran = dict.fromkeys(case for case, result in results if result.outcome is not Outcome.SKIPPED)
    steps = [case for case in ran if case.metric == STEP_TIME]
    engines = {case.workload for case in steps}
    device = [c for c in ran if c.metric == Metric.GPU_TIME and c.workload not in engines]
    on_device = {case.workload for case in (*steps, *device)}
    wall = [case for case in ran if case.is_wall_time and case.workload not in on_device]
    timed = {case.workload for case in (*steps, *device, *wall)}
    others = [c for c in ran if c.workload not in timed and c.metric not in (*Metric, EXIT_STATUS)]

    labels = _labels([*steps, *device, *wall])

    def row(case: Case) -> Row:
        cells = {r.revision.label: Cell(_value(case, r.measurements.get(case))) for r in records}
        return {"": Cell(labels.get(case) or str(case)), **cells}

    kinds = {"Tokens/s": steps, "Device time": device, "Wall time": wall, "Values": others}
    return [
        Table(f"{title} on {records[0].series}", list(map(row, cases)), keys=[""])
        for title, cases in kinds.items()
        if cases
    ]


def problems(records: Sequence[Record], told: Container[str] = ()) -> list[str]:
    """Return a line for each reason why a case has no sound value, unless it is already `told`."""
    where: dict[tuple[str, str], tuple[dict[str, None], dict[str, None]]] = {}
    for record in records:
        seen = set()
        for case, result in record.measurements.items():
            # A shape's first metric says whether it ran. A later one may just not apply to it.
            moot = result.outcome is Outcome.SKIPPED and (case.workload, case.params) in seen
            seen.add((case.workload, case.params))
            disturbances = result.reported_disturbances
            causes = [("disturbed", f"{by}. See `kernreg doctor`") for by in disturbances]
            if result.outcome is not Outcome.OK and not moot:
                causes.append((result.outcome, result.reason))
            if result.samples and result.checked is Checked.NO and case.metric != EXIT_STATUS:
                causes.append(("unchecked", _UNCHECKED))
            for cause in causes:
                names, versions = where.setdefault(cause, ({}, {}))
                names[_name(case)] = versions[record.revision.label] = None
    return [
        f"{outcome}: {', '.join(names)} on {', '.join(versions)}: {reason}"
        for (outcome, reason), (names, versions) in where.items()
        if reason not in told
    ]


def other_stack(stack: Stack, series: Series, stacks: StacksBySeries) -> str:
    stored = " or ".join(map(listed, stacks.get(replace(series, stack=""), ())))
    return (
        f"The stack differs: this host has {listed(stack)}, and the stored results had "
        f"{stored or 'another'}. Both are kept, the new ones as {series.env_name}."
    )


def build_logs(record: Record) -> list[str]:
    logs = dict.fromkeys(result.conditions.build_log for result in record.measurements.values())
    return [f"The build of {record.revision} printed:\n{log}\n" for log in logs if log]


def tracebacks(measurements: Measurements) -> list[str]:
    """Return each distinct traceback in full, under the workloads that failed with it."""
    failures: dict[tuple[tuple[Frame, ...], str], dict[str, None]] = defaultdict(dict)
    for case, measurement in measurements.items():
        if measurement.traceback:
            failures[measurement.traceback, measurement.reason][_name(case)] = None
    return [
        f"The traceback of {some(names)}, innermost call last:\n{listed_frames(frames)}\n{reason}"
        for (frames, reason), names in failures.items()
    ]


def listed_frames(frames: Sequence[Frame]) -> str:
    lines = []
    for frame in frames:
        lines.append(f"  {frame}")
        if frame.code:
            lines.append(f"    {frame.code}")
        if frame.raised:
            lines.append(f"{frame.raised}, which led to:")
    return "\n".join(lines)


def over_budget(results: Results) -> Iterator[str]:
    units = {metric.name: metric.unit for metric in results.spec.metrics}
    for case, result, limit in results.budgeted():
        if result.samples and results.spec.has(case.params) and limit.is_broken_by(result.value):
            value, bound = (quantity(n, units[case.metric]) for n in (result.value, limit.value))
            yield (
                f"over budget: {_label(case)} on {results.record.revision.label}: {case.metric} "
                f"is {value}, and must be {'above' if limit.is_floor else 'under'} {bound}"
            )


def _name(case: Case) -> str:
    """Return the workload's class. A method or a function goes by its whole name."""
    is_class = not (case.standalone or Case(case.workload).is_wall_time)
    return case.workload.rpartition(".")[2] if is_class else case.workload


def _label(case: Case) -> str:
    return str(Case(_name(case), case.params))


def _labels(cases: Sequence[Case]) -> dict[Case, str]:
    """Name the cases. A script has one parameter, and its names leave out what they share."""
    labels, by_workload = {case: _label(case) for case in cases}, defaultdict(list)
    for case in (case for case in cases if len(case.params) == 1):
        by_workload[case.workload].append(case)
    for own in by_workload.values():
        names, _ = abridged([case.params[0] for case in own])
        for case, name in zip(own, names, strict=True):
            labels[case] = _label(replace(case, params=(name,)))
    return labels


def _value(case: Case, measurement: Measurement | None) -> str:
    if measurement is None:
        return ""
    if measurement.outcome is not Outcome.OK:
        return measurement.outcome
    samples, value = measurement.samples, measurement.value
    shown = duration(value) if case.is_call_time else quantity(value, "")
    if case.metric == STEP_TIME and (step := StepFacts.of(measurement.facts)):
        shown = token_rate(step.tokens / value)
    if len(samples) == 1 or value <= 0:
        return shown
    return f"{shown} ±{(max(samples) - min(samples)) / 2 / value:.1%}"
