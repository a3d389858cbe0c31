"""What a series' results come to, in words and numbers that any renderer can show."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from kernreg.records import Case, Measurement, Metric, Outcome
from kernreg.report.units import duration, quantity
from kernreg.results.record import Record, Series
from kernreg.verdict.budgets import breaches
from kernreg.verdict.steps import Step, is_wall_time, steps
from kernreg.worker.messages import WorkloadSpec


@dataclass(frozen=True)
class Grid:
    """The headline time of each shape (a row) on each release (a column)."""

    title: str
    releases: list[str]
    rows: list[tuple[str, list[str]]]


def by_series(records: Iterable[Record]) -> dict[Series, list[Record]]:
    grouped = defaultdict(list)
    for record in records:
        grouped[record.series].append(record)
    return grouped


def grids(records: Sequence[Record]) -> list[Grid]:
    """Device time where a workload has it, and wall time where it does not."""
    ran = dict.fromkeys(
        case
        for record in records
        for case, each in record.measurements.items()
        if each.outcome is not Outcome.SKIPPED
    )
    device = [case for case in ran if case.metric == Metric.GPU_TIME]
    on_device = {case.workload for case in device}
    wall = [case for case in ran if is_wall_time(case) and case.workload not in on_device]
    releases = [str(record.release.version) for record in records]
    return [
        Grid(
            title,
            releases,
            [
                (_label(case), [_cell(record.measurements.get(case)) for record in records])
                for case in cases
            ],
        )
        for title, cases in (("Device time", device), ("Wall time", wall))
        if cases
    ]


def changes(history: Sequence[Record], among: Sequence[Record]) -> list[str]:
    """A sentence for each workload and metric that moved at one of the releases `among`."""
    wanted = {record.release.version for record in among}
    grouped: dict[tuple[str, str, bool], list[Step]] = defaultdict(list)
    for step in steps(history):
        if step.after.version in wanted:
            versions = f"{step.before.version} → {step.after.version}"
            grouped[versions, step.case.benchmark, step.ratio > 1].append(step)

    sentences = []
    for (versions, _, slower), group in grouped.items():
        factors = sorted(step.ratio if slower else 1 / step.ratio for step in group)
        extent = " to ".join(
            dict.fromkeys(f"{factor:.2f}×" for factor in (factors[0], factors[-1]))
        )
        case = group[0].case
        subject = _label(case) if len(group) == 1 else f"{_name(case)}, {len(group)} shapes"
        others = ", ".join(dict.fromkeys(other for step in group for other in step.coincides))
        doubts = " and ".join(sorted({each for step in group for each in step.disturbances}))
        sentences.append(
            f"{versions}: {subject}: {'wall' if is_wall_time(case) else 'device'} time "
            f"{extent} {'slower' if slower else 'faster'}"
            + (f", but these changed too: {others}" if others else "")
            + (f"; disturbed by {doubts}" if doubts else "")
        )
    return sentences


def problems(records: Sequence[Record]) -> list[str]:
    """A sentence for each reason that left part of a workload without a sound value."""
    where: dict[tuple[str, str], tuple[dict[str, None], dict[str, None]]] = {}
    for record in records:
        seen = set()
        for case, each in record.measurements.items():
            # A shape's first metric says whether it ran. A later one may just not apply to it.
            moot = each.outcome is Outcome.SKIPPED and (case.workload, case.params) in seen
            seen.add((case.workload, case.params))
            causes = [("disturbed", f"{by}. See `kernreg doctor`") for by in each.disturbances]
            if each.outcome is not Outcome.OK and not moot:
                causes.append((each.outcome, each.reason))
            for cause in causes:
                names, versions = where.setdefault(cause, ({}, {}))
                names[_name(case)] = versions[str(record.release.version)] = None
    return [
        f"{outcome}: {', '.join(names)} on {', '.join(versions)}: {reason}"
        for (outcome, reason), (names, versions) in where.items()
    ]


def over_budget(records: Sequence[Record], workloads: Mapping[str, WorkloadSpec]) -> list[str]:
    return [
        f"over budget: {_label(each.case)} on {each.release.version}: {each.case.metric} is "
        f"{quantity(each.value, each.unit)}, and must be under {quantity(each.limit, each.unit)}"
        for record in records
        for each in breaches(record, workloads)
    ]


def _name(case: Case) -> str:
    return case.workload.rpartition(".")[2]


def _label(case: Case) -> str:
    return str(Case(_name(case), case.params))


def _cell(measurement: Measurement | None) -> str:
    if measurement is None:
        return ""
    if measurement.outcome is not Outcome.OK:
        return measurement.outcome
    samples, value = measurement.samples, measurement.value
    if len(samples) == 1 or value <= 0:
        return duration(value)
    return f"{duration(value)} ±{(max(samples) - min(samples)) / 2 / value:.1%}"
