"""Listing and checking a suite's workloads, without the seconds that importing torch takes."""

import importlib
import inspect
import sys
import textwrap
from collections.abc import Collection, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

from kernreg.records import Budget, Gpu, Metric
from kernreg.worker.messages import Describe, MetricSpec, Suite, WorkloadSpec
from kernreg.worker.sampling import Sampling
from kernreg.worker.suite import axes, load_workloads
from kernreg.worker.workload import Workload, wall_metric


class _DeferredModule(ModuleType):
    """Lets `import torch` pass. The real import happens when something of it is first used."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name not in ("__path__", "__version__"):
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


def describe(request: Describe) -> tuple[WorkloadSpec, ...]:
    sys.modules.setdefault("torch", _DeferredModule("torch"))
    workloads = load_workloads(request.suite)
    return tuple(_spec(name, workloads[name], request.suite, request.gpu) for name in workloads)


def _spec(name: str, workload: type[Workload], suite: Suite, gpu: Gpu | None) -> WorkloadSpec:
    if inspect.isabstract(workload):
        raise TypeError(f"{name} must define {' and '.join(sorted(workload.__abstractmethods__))}.")
    if workload.device not in ("cpu", "cuda"):
        raise TypeError(f"{name}.device must be 'cuda' or 'cpu'.")
    if workload.processes < 1 or workload.first_calls < 0:
        raise TypeError(f"{name}.processes must be 1 or more, and first_calls 0 or more.")
    if not all(
        isinstance(each, Sampling) for each in (workload.sampling, workload.device_sampling)
    ):
        raise TypeError(f"{name}.sampling and device_sampling must each be a kernreg.Sampling.")
    params = {axis: tuple(map(repr, values)) for axis, values in axes(workload, suite).items()}
    for axis, values in params.items():
        if not values or len(set(values)) < len(values) or any(" at 0x" in v for v in values):
            raise TypeError(f"{name} needs values for {axis} that have distinct, lasting reprs.")

    wall = wall_metric(workload)
    tracked = [member for member in dir(workload) if member.startswith("track_")]
    if not workload.first_calls:
        tracked.remove(Metric.FIRST_CALL)
    for method in ("setup", "reference", "facts", wall, *tracked):
        try:
            inspect.signature(getattr(workload, method)).bind("self", *params)
        except TypeError:
            raise TypeError(
                f"{name}.{method} must take ({', '.join(['self', *params])})."
            ) from None

    on_gpu = workload.device == "cuda"
    obstacle = None
    if on_gpu:
        obstacle = workload.unsupported(gpu) if gpu else "needs a GPU, and none is visible here"
    return WorkloadSpec(
        name=name,
        title=str(vars(workload).get("title") or name),
        summary=(workload.__doc__ or "").strip().partition("\n")[0],
        version=str(workload.version),
        on_gpu=on_gpu,
        processes=workload.processes,
        first_calls=min(workload.first_calls, workload.processes),
        compile_ahead=workload.compile_ahead,
        timeout=workload.timeout,
        param_names=tuple(params),
        params=tuple(params.values()),
        metrics=tuple(_metric(workload, metric) for metric in (wall, *tracked)),
        budgets=tuple(_budget(name, each, [wall, *tracked], params) for each in workload.budgets),
        baseline=workload.baseline,
        traffic=workload.traffic,
        obstacle=obstacle,
    )


def _budget(name: str, budget: Budget, metrics: Sequence[str], params: Collection[str]) -> Budget:
    if not isinstance(budget, Budget) or not (budget.gpu.strip() and budget.limit > 0):
        raise TypeError(f"Each of {name}.budgets must be a kernreg.Budget with a GPU and a limit.")
    metric = budget.metric or metrics[0]
    if metric not in metrics:
        raise TypeError(f"{name} has a budget for {metric}, which is none of its metrics.")
    for param in budget.where.keys() - params:
        raise TypeError(f"{name} has a budget where {param} is set, but no such parameter.")
    return replace(budget, metric=metric, where={k: repr(v) for k, v in budget.where.items()})


def _metric(workload: type[Workload], name: str) -> MetricSpec:
    method = getattr(workload, name)
    inherited = getattr(getattr(Workload, name, None), "unit", "unit")
    unit = "seconds" if name.startswith("time_") else getattr(method, "unit", inherited)
    return MetricSpec(name, unit, textwrap.dedent(inspect.getsource(method)))
