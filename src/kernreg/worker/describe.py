"""Listing and checking a suite's workloads, without the seconds that importing torch takes."""

import importlib
import inspect
import sys
import textwrap
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

from kernreg.engine_step import EngineStep
from kernreg.model.measurement import Budget, Gpu, Metric, Outcome
from kernreg.model.specs import MetricSpec, Style, WorkloadSpec
from kernreg.text import printable
from kernreg.worker.adopted import asv_benchmarks
from kernreg.worker.attributes import vet, vet_instances
from kernreg.worker.faults import Mistake, Scene
from kernreg.worker.messages import Borrowed, Describe, Import, Problem, Suite
from kernreg.worker.shapes import (
    UNSTEADY,
    name_of,
    per_version,
    rows_for,
    shapes_by_model,
    shapes_of,
)
from kernreg.worker.suite import load_module, load_workloads
from kernreg.workload import Workload, has_reference, sets, time_methods, wall_metric


class _DeferredModule(ModuleType):
    """Lets `import torch` pass. The real import happens when something of it is first used."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name not in ("__path__", "__version__"):
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


def answer(request: Import | Describe) -> object:
    sys.modules.setdefault("torch", _DeferredModule("torch"))
    try:
        if isinstance(request, Describe):
            return _describe(request)
        load_module(request.suite, request.module)
        return None
    except (Exception, SystemExit) as error:
        place = Scene.of_error(error, request.suite.folders).place
        kind = "" if isinstance(error, Mistake | NameError) else type(error).__name__
        said = ": ".join(filter(None, (place, kind, str(error))))
        return Problem(Outcome.FAILED, said, missing_module=isinstance(error, ImportError))


def _describe(request: Describe) -> tuple[WorkloadSpec, ...]:
    workloads = load_workloads(request.suite, request.modules)
    specs = tuple(_spec(name, workloads[name], request.suite, request.gpu) for name in workloads)
    by_model = shapes_by_model(workloads, request.suite)
    specs = tuple(replace(spec, models=tuple(by_model[spec.name].items())) for spec in specs)
    if workloads:
        vet_instances(tuple(request.suite.folders))
    plain = asv_benchmarks.find(request.suite, request.modules)
    specs += tuple(each.spec(request.gpu) for each in plain.values())
    specs = tuple(_borrowed(spec, request.suite.lender_of(spec.name)) for spec in specs)
    owners = {name: name for name in workloads}
    for spec in specs:
        for former in spec.former_names:
            if (owner := owners.setdefault(former, spec.name)) != spec.name:
                said = f"{spec.name} cannot take the results of {former}, which are {owner}'s."
                raise Mistake(said, workloads[spec.name], "former_names")
    earlier = {spec.name: set(spec.shapes) for spec in request.earlier}
    for spec in specs if earlier else ():
        if set(spec.shapes) != earlier.get(spec.name):
            where = workloads.get(spec.name) or plain[spec.name].function
            raise Mistake(f"{spec.name} {UNSTEADY}", where, "params")
    return request.earlier or specs


def _spec(name: str, workload: type[Workload], suite: Suite, gpu: Gpu | None) -> WorkloadSpec:
    vet(name, workload, tuple(suite.folders))
    params = tuple(workload.param_names)
    shapes = () if per_version(workload, suite) else tuple(shapes_of(workload, suite))

    if not (timed := time_methods(workload)):
        raise Mistake(f"{name} has 0 time_ methods. Give it one that makes the call.", workload)
    tracked = [member for member in dir(workload) if member.startswith("track_")]
    if not workload.first_calls:
        tracked.remove(Metric.FIRST_CALL)
    if not has_reference(workload):
        tracked.remove(Metric.ERROR)
    if is_engine := issubclass(workload, EngineStep):
        tracked = [Metric.GPU_TIME, Metric.ERROR]
    metrics = [wall_metric(workload), *map(str, tracked)]
    hooks = filter(partial(hasattr, workload), ("before_call", "teardown"))
    for method in ("setup", *["reference"] * has_reference(workload), "facts", *hooks, *metrics):
        bound = isinstance(inspect.getattr_static(workload, method), staticmethod | classmethod)
        try:
            inspect.signature(getattr(workload, method)).bind(*["self"] * (not bound), *params)
        except TypeError:
            said = f"{name}.{method} must take ({', '.join(['self', *params])})."
            raise Mistake(said, workload, method) from None

    own_method = f".{metrics[0]}" if timed[1:] else ""
    module, model = name[: name.removesuffix(own_method).rfind(".") + 1], suite.only_model
    former = (old if "." in old else module + old for old in workload.former_names)
    on_gpu = workload.device == "cuda"
    timeout = None if sets(workload, "timeout") else suite.timeout
    obstacle = None
    if on_gpu:
        obstacle = workload.unsupported(gpu) if gpu else "needs a GPU, and none is visible here"
    return WorkloadSpec(
        name=name,
        title=printable(str(vars(workload).get("title") or name)),
        summary=printable((workload.__doc__ or "").strip().partition("\n")[0]),
        version=str(workload.version),
        on_gpu=on_gpu,
        processes=workload.processes,
        first_calls=min(workload.first_calls, workload.processes),
        compile_ahead=workload.compile_ahead,
        timeout=timeout or workload.timeout,
        param_names=params,
        shapes=shapes,
        per_version=per_version(workload, suite),
        metrics=tuple(_metric(workload, metric) for metric in metrics),
        budgets=tuple(_budget(workload, each, metrics, params) for each in workload.budgets),
        baseline=workload.baseline,
        traffic=workload.traffic,
        obstacle=obstacle,
        inapplicable=printable(rows_for(workload, model)[1]) if model else "",
        former_names=tuple(old + own_method for old in former),
        operation=_text(workload.operation),
        arithmetic=_text(workload.arithmetic),
        quantized=bool(workload.quantized),
        standalone=bool(own_method),
        has_reference=is_engine or has_reference(workload),
        style=Style.ENGINE if is_engine else Style.WORKLOAD,
    )


def _text(value: object) -> str:
    """A workload may use the attribute's name for something of its own."""
    return printable(value) if isinstance(value, str) else ""


def _borrowed(spec: WorkloadSpec, lender: Borrowed | None) -> WorkloadSpec:
    """Another release of the lender has other kernels, whose results cannot be compared."""
    if not lender:
        return spec
    prefix = f"{lender.name}."
    return replace(
        spec,
        title=spec.title if spec.title == spec.name else f"{lender.name}'s {spec.title}",
        version=f"{spec.version}+{lender.version}",
        baseline="",
        operation="",
        former_names=tuple(prefix + each.removeprefix(prefix) for each in spec.former_names),
    )


def _budget(
    workload: type[Workload], budget: Budget, metrics: Sequence[str], params: Collection[str]
) -> Budget:
    def mistake(words: str) -> Mistake:
        return Mistake(f"A budget of {workload.__name__} {words}.", workload, "budgets")

    if not isinstance(budget, Budget) or not (budget.gpu.strip() and budget.limit > 0):
        raise mistake("must be a kernreg.Budget with a GPU and a limit")
    metric = budget.metric or metrics[0]
    if metric not in metrics:
        raise mistake(f"is for {metric}, which is none of its metrics")
    for param in budget.where.keys() - params:
        raise mistake(f"holds where {param} is set, but it has no such parameter")
    return replace(budget, metric=metric, where={k: name_of(v) for k, v in budget.where.items()})


def _metric(workload: type[Workload], name: str) -> MetricSpec:
    method = getattr(workload, name)
    inherited = getattr(getattr(Workload, name, None), "unit", "unit")
    unit = "seconds" if name.startswith("time_") else getattr(method, "unit", inherited)
    source = textwrap.dedent(inspect.getsource(method))
    higher = getattr(method, "higher_is_better", None)
    return MetricSpec(name, printable(str(unit)), source, None if higher is None else bool(higher))
