"""The budgets that workloads set for a model of GPU. None is stored, so each judges old results."""

import re
from collections.abc import Mapping

from kernreg.model.measurement import Budget, Case
from kernreg.model.series import Series
from kernreg.model.specs import Workloads, WorkloadSpec
from kernreg.model.timeline import Timeline


def exceeds(value: float, limit: float | None) -> bool:
    return limit is not None and value >= limit


def budgets_on(machine: Mapping[str, str], spec: WorkloadSpec) -> list[Budget]:
    """Those for the hardware that asv's machine fields name."""
    hardware = _words(machine.get("gpu") or machine.get("cpu", ""))
    return [budget for budget in spec.budgets if hardware.endswith(_words(budget.gpu))]


def limit_of(case: Case, spec: WorkloadSpec, series: Series) -> float | None:
    """The tightest budget that holds."""
    params = dict(zip(spec.param_names, case.params, strict=True))
    limits = (
        budget.limit
        for budget in budgets_on(series.machine, spec)
        if budget.metric == case.metric and budget.where.items() <= params.items()
    )
    return min(limits, default=None)


def limit_in(timeline: Timeline, case: Case, workloads: Workloads) -> float | None:
    """None too if the stored results are of another version of the workload."""
    spec, stored = workloads.get(case.workload), timeline.definitions[case.benchmark]
    if timeline.unclaimed or not (spec and stored.covers(spec.param_names, spec.version)):
        return None
    return limit_of(case, spec, timeline.series) if timeline.series else None


def _words(name: str) -> str:
    return "".join(f" {word}" for word in re.findall(r"[a-z0-9]+", name.lower()))
