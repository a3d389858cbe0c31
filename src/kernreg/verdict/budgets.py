"""Results that are over the budget which their workload sets for this model of GPU."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from kernreg.history.ranges import Edition
from kernreg.records import Budget, Case, Outcome
from kernreg.results.record import Record, Series
from kernreg.results.timeline import Timeline
from kernreg.worker.messages import WorkloadSpec


@dataclass(frozen=True)
class Breach:
    case: Case
    edition: Edition
    value: float
    limit: float
    unit: str


def budgets_on(machine: Mapping[str, str], spec: WorkloadSpec) -> list[Budget]:
    """Those for the hardware that asv's machine fields name."""
    hardware = _words(machine.get("gpu") or machine.get("cpu", ""))
    return [budget for budget in spec.budgets if hardware.endswith(_words(budget.gpu))]


def limit_of(case: Case, spec: WorkloadSpec, series: Series) -> float | None:
    """The tightest budget that holds. Budgets are not stored, so a new one judges old results."""
    params = dict(zip(spec.param_names, case.params, strict=True))
    limits = (
        budget.limit
        for budget in budgets_on(series.machine, spec)
        if budget.metric == case.metric and budget.where.items() <= params.items()
    )
    return min(limits, default=None)


def limit_in(timeline: Timeline, case: Case, workloads: Mapping[str, WorkloadSpec]) -> float | None:
    """None too if the stored results are of another version of the workload."""
    spec, stored = workloads.get(case.workload), timeline.definitions[case.benchmark]
    if (
        timeline.series
        and spec
        and not timeline.unclaimed
        and stored.covers(spec.param_names, spec.version)
    ):
        return limit_of(case, spec, timeline.series)
    return None


def breaches(record: Record, workloads: Mapping[str, WorkloadSpec]) -> Iterator[Breach]:
    for case, each in record.measurements.items():
        spec = workloads.get(case.workload)
        if spec and spec.made(case, each) and spec.has(case.params) and each.outcome is Outcome.OK:
            limit = limit_of(case, spec, record.series)
            if limit is not None and each.value >= limit:
                unit = next(metric.unit for metric in spec.metrics if metric.name == case.metric)
                yield Breach(case, record.edition, each.value, limit, unit)


def _words(name: str) -> str:
    return "".join(f" {word}" for word in re.findall(r"[a-z0-9]+", name.lower()))
