"""The budgets that workloads set for a model of GPU. They apply to old results too."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from kernreg.model.measurement import Budget, Case
from kernreg.model.series import Series
from kernreg.model.specs import WorkloadSpec
from kernreg.model.timeline import Timeline


class Limit(NamedTuple):
    value: float
    is_floor: bool
    """Higher is better for its metric, which must therefore stay above it."""

    def is_broken_by(self, value: float) -> bool:
        return value <= self.value if self.is_floor else value >= self.value


def budgets_on(machine: Mapping[str, str], spec: WorkloadSpec) -> list[Budget]:
    """Return the workload's budgets for the GPU, or else the CPU, of this machine."""
    hardware = _words(machine.get("gpu") or machine.get("cpu", ""))
    return [budget for budget in spec.budgets if hardware.endswith(_words(budget.gpu))]


def limit_of(case: Case, spec: WorkloadSpec, series: Series) -> Limit | None:
    """Return the tightest budget that applies to the case."""
    params = dict(zip(spec.param_names, case.params, strict=True))
    limits = [
        budget.limit
        for budget in budgets_on(series.machine, spec)
        if budget.metric == case.metric and budget.where.items() <= params.items()
    ]
    if not limits:
        return None
    is_floor = spec.metric(case.metric).is_higher_better
    return Limit(max(limits) if is_floor else min(limits), is_floor)


def limit_in(timeline: Timeline, case: Case) -> Limit | None:
    """Return the case's limit, unless its results are of another version of the workload."""
    spec, stored = timeline.workloads.get(case.workload), timeline.definitions[case.benchmark]
    if timeline.unclaimed or not (
        spec and spec.budgets and stored.covers(spec.param_names, spec.version)
    ):
        return None
    return limit_of(case, spec, timeline.series) if timeline.series else None


def _words(name: str) -> str:
    return "".join(f" {word}" for word in re.findall(r"[a-z0-9]+", name.lower()))
