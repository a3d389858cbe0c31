"""Listing and validating a suite's workloads, without the seconds that importing torch takes."""

import importlib
import inspect
import sys
import textwrap
from dataclasses import replace
from types import ModuleType
from typing import Any

from kernreg.engine_step import EngineStep
from kernreg.model.measurement import Gpu, Metric, Outcome
from kernreg.model.metrics import info_of
from kernreg.model.specs import MetricSpec, Style, WorkloadSpec
from kernreg.text import printable
from kernreg.worker import attributes, shapes
from kernreg.worker.existing import asv_benchmarks
from kernreg.worker.faults import FailureSite, Mistake
from kernreg.worker.messages import NO_GPU, Describe, Import, Problem, Suite
from kernreg.worker.suite import (
    has_reference,
    load_module,
    load_workloads,
    overrides,
    time_methods,
    wall_metric,
)
from kernreg.workload import Workload


class _DeferredModule(ModuleType):
    """A placeholder that lets `import torch` pass. The first use of it imports the real module."""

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
        place = FailureSite.of_error(error, request.suite.folders).place
        kind = "" if isinstance(error, Mistake | NameError) else type(error).__name__
        reason = ": ".join(filter(None, (place, kind, str(error))))
        return Problem(Outcome.FAILED, reason, missing_module=isinstance(error, ImportError))


def _describe(request: Describe) -> tuple[WorkloadSpec, ...]:
    suite = request.suite
    workloads = load_workloads(suite, request.modules)
    specs = [_spec(name, workload, suite, request.gpu) for name, workload in workloads.items()]
    by_model = shapes.shapes_by_model(workloads, suite)
    specs = [replace(spec, models=tuple(by_model[spec.name].items())) for spec in specs]
    if workloads:
        attributes.refuse_typos_on_self(tuple(suite.folders))
    plain = asv_benchmarks.find(suite, request.modules)
    specs += [benchmark.spec(request.gpu) for benchmark in plain.values()]
    specs = [_as_borrowed(spec, suite) for spec in specs]

    owners = {name: name for name in workloads}
    earlier = {spec.name: set(spec.shapes) for spec in request.earlier}
    for spec in specs:
        for former in spec.former_names:
            if (owner := owners.setdefault(former, spec.name)) != spec.name:
                message = f"{spec.name} cannot take the results of {former}, which are {owner}'s."
                raise Mistake(message, workloads[spec.name], "former_names")
        if earlier and set(spec.shapes) != earlier.get(spec.name):
            where = workloads.get(spec.name) or plain[spec.name].function
            raise Mistake(f"{spec.name} {shapes.UNSTEADY}", where, "params")
    return request.earlier or tuple(specs)


def _spec(name: str, workload: type[Workload], suite: Suite, gpu: Gpu | None) -> WorkloadSpec:
    attributes.validate(name, workload, tuple(suite.folders))
    per_version = shapes.per_version(workload, suite)
    listed = () if per_version else tuple(shapes.shapes_of(workload, suite))
    metrics = _metrics_of(name, workload)
    attributes.validate_signatures(name, workload, metrics)

    # Each of several `time_` methods is a workload, whose name ends in the method's.
    suffix = f".{metrics[0]}" if len(time_methods(workload)) > 1 else ""
    module = name[: name.removesuffix(suffix).rfind(".") + 1]
    former = (old if "." in old else module + old for old in workload.former_names)
    on_gpu, is_engine = workload.device == "cuda", issubclass(workload, EngineStep)
    obstacle = (workload.unsupported(gpu) if gpu else NO_GPU) if on_gpu else None
    default_timeout = None if overrides(workload, "timeout") else suite.timeout
    model = suite.only_model
    return WorkloadSpec(
        name=name,
        title=printable(str(vars(workload).get("title") or name)),
        summary=printable((workload.__doc__ or "").strip().partition("\n")[0]),
        version=str(workload.version),
        on_gpu=on_gpu,
        processes=workload.processes,
        first_calls=min(workload.first_calls, workload.processes),
        compile_ahead=workload.compile_ahead,
        timeout=default_timeout or workload.timeout,
        param_names=tuple(workload.param_names),
        shapes=listed,
        per_version=per_version,
        metrics=tuple(_metric_spec(workload, metric) for metric in metrics),
        budgets=tuple(attributes.budgets_of(workload, metrics)),
        baseline=workload.baseline,
        traffic=workload.traffic,
        obstacle=obstacle,
        inapplicable=printable(shapes.rows_for(workload, model)[1]) if model else "",
        former_names=tuple(old + suffix for old in former),
        operation=_if_text(workload.operation),
        arithmetic=_if_text(workload.arithmetic),
        quantized=bool(workload.quantized),
        standalone=bool(suffix),
        has_reference=is_engine or has_reference(workload),
        style=Style.ENGINE if is_engine else Style.WORKLOAD,
    )


def _metrics_of(name: str, workload: type[Workload]) -> list[str]:
    """Return the names of the workload's metrics, with its `time_` method first."""
    if not time_methods(workload):
        raise Mistake(f"{name} has 0 time_ methods. Give it one that makes the call.", workload)
    if issubclass(workload, EngineStep):
        return [wall_metric(workload), str(Metric.GPU_TIME), str(Metric.ERROR)]
    tracked = [member for member in dir(workload) if member.startswith("track_")]
    if not workload.first_calls:
        tracked.remove(Metric.FIRST_CALL)
    if not has_reference(workload):
        tracked.remove(Metric.ERROR)
    return [wall_metric(workload), *tracked]


def _metric_spec(workload: type[Workload], name: str) -> MetricSpec:
    method = getattr(workload, name)
    default = info_of(name).unit or "unit"
    unit = "seconds" if name.startswith("time_") else getattr(method, "unit", default)
    source = textwrap.dedent(inspect.getsource(method))
    higher = getattr(method, "higher_is_better", None)
    return MetricSpec(name, printable(str(unit)), source, None if higher is None else bool(higher))


def _if_text(value: object) -> str:
    """A workload may use such an attribute's name for something of its own, like a function."""
    return printable(value) if isinstance(value, str) else ""


def _as_borrowed(spec: WorkloadSpec, suite: Suite) -> WorkloadSpec:
    """A borrowed workload's version includes its lender's, since that decides its kernels."""
    if not (lender := suite.lender_of(spec.name)):
        return spec
    prefix = f"{lender.name}."
    return replace(
        spec,
        title=spec.title if spec.title == spec.name else f"{lender.name}'s {spec.title}",
        version=f"{spec.version}+{lender.version}",
        baseline="",
        operation="",
        former_names=tuple(prefix + old.removeprefix(prefix) for old in spec.former_names),
    )
