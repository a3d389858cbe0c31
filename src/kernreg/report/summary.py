"""What a series' results come to, in words and numbers that any renderer can show."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from kernreg.records import Case, Measurement, Metric, Outcome
from kernreg.report.units import duration, quantity
from kernreg.results.record import Record, Series, Stack, Stacks
from kernreg.verdict.budgets import breaches
from kernreg.worker.messages import WorkloadSpec


@dataclass(frozen=True)
class Grid:
    """The headline time of each shape (a row) on each release (a column)."""

    title: str
    labels: list[str]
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
    wall = [case for case in ran if case.is_wall_time and case.workload not in on_device]
    labels = [record.edition.label for record in records]
    return [
        Grid(
            title,
            labels,
            [
                (_label(case), [_cell(record.measurements.get(case)) for record in records])
                for case in cases
            ],
        )
        for title, cases in (("Device time", device), ("Wall time", wall))
        if cases
    ]


def problems(records: Sequence[Record], told: Container[str] = ()) -> list[str]:
    """A sentence for each reason, but those `told`, that left a case without a sound value."""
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
                names[_name(case)] = versions[record.edition.label] = None
    return [
        f"{outcome}: {', '.join(names)} on {', '.join(versions)}: {reason}"
        for (outcome, reason), (names, versions) in where.items()
        if reason not in told
    ]


def other_stack(stack: Stack, series: Series, stacks: Stacks) -> str:
    def named(versions: Stack) -> str:
        return " and ".join(map(" ".join, versions.items()))

    stored = stacks.get(replace(series, stack=""), ())
    return (
        f"The stack differs: this host has {named(stack)}, and the stored results had "
        f"{' or '.join(map(named, stored)) or 'another'}. Both are kept, the new ones as "
        f"{series.env_name}."
    )


def build_logs(record: Record) -> list[str]:
    logs = dict.fromkeys(each.conditions.build_log for each in record.measurements.values())
    return [f"The build of {record.edition} printed:\n{log}\n" for log in logs if log]


def over_budget(record: Record, workloads: Mapping[str, WorkloadSpec]) -> list[str]:
    return [
        f"over budget: {_label(each.case)} on {each.edition.label}: {each.case.metric} is "
        f"{quantity(each.value, each.unit)}, and must be under {quantity(each.limit, each.unit)}"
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
