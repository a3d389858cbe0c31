"""Checking and timing the steps of an engine. A worker has one engine in its life."""

import itertools
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch

from kernreg.engine_step import EngineMemory, EngineStep
from kernreg.model.measurement import STEP_TIME, Checked, Launch, Metric, Outcome, Params, Timer
from kernreg.model.sampling import Sampling
from kernreg.model.specs import engine_of
from kernreg.worker import state
from kernreg.worker.launches import recorder
from kernreg.worker.messages import Deploy, Problem, Sample, Suite, Take
from kernreg.worker.shapes import shapes_of, values_of
from kernreg.worker.suite import load_workload, load_workloads
from kernreg.worker.timers import trace
from kernreg.workload import Skip

# These steps fill the engine's pipeline, and are not timed.
_LEAD_IN = 2

_launches: dict[tuple[str, Params], list[Launch]] = {}


def memory_for(request: Deploy) -> EngineMemory:
    step, _ = _step(request, small=True)
    memory: EngineMemory = step.deployment.memory
    return memory


def take(request: Take) -> Sample:
    """A request for no metric starts the engine, warms the shape up, and records its launches."""
    step, params = _step(request, small=request.check)
    if request.check:
        return _check(step, params)
    if Metric.GPU_TIME in request.metrics and request.timer is not Timer.TRACE:
        raise Skip("the device time of an engine's step takes tracing, which does not work here")

    step.setup(*params)
    call = partial(step.time_engine_step, *params)
    for _ in range(_LEAD_IN):
        call()
    key, facts = (request.workload, request.shape), step.facts(*params)
    if STEP_TIME in request.metrics:
        sample = Sample({STEP_TIME: _wall_time(call, step.sampling)}, facts=facts)
    elif request.metrics:
        device = trace.device_time(
            itertools.repeat(call), step.device_sampling, _launches.get(key, ())
        )
        sample = Sample(
            {Metric.GPU_TIME: device.seconds}, device.kernels, device.percentiles, facts
        )
    else:
        _launches[key] = recorder.active.record(call).launches if recorder.active else []
        sample = Sample({})
        state.settle()
    getattr(step, "teardown", lambda *_: None)(*params)
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return sample


def _check(step: EngineStep, params: tuple[Any, ...]) -> Sample:
    try:
        return Sample({Metric.ERROR: step.check(*params)}, checked=Checked.REFERENCE)
    except Skip as reason:
        return Sample({}, problems={Metric.ERROR: Problem(Outcome.SKIPPED, str(reason))})


def _wall_time(call: Callable[[], None], sampling: Sampling) -> float:
    """Nothing waits for the device between steps, so the engine overlaps them as when it serves."""
    if trace.attached():
        raise RuntimeError("tracing has slowed this process's launches")
    stamps = [time.perf_counter()]
    for _ in range(sampling.min_calls):
        call()
        stamps.append(time.perf_counter())
    return sampling.average([end - start for start, end in itertools.pairwise(stamps)])


def _step(request: Deploy | Take, small: bool) -> tuple[EngineStep, tuple[Any, ...]]:
    workload = load_workload(request.suite, request.workload)
    assert issubclass(workload, EngineStep)
    step = workload()
    engine = engine_of(request.workload, workload.param_names, request.shape)
    step.deployment = _deployment(request.suite, engine, small)
    return step, values_of(request.shape, workload, request.suite)


@cache
def _deployment(suite: Suite, engine: tuple[str, ...], small: bool) -> Any:
    """It has room for all of the model's shapes, so that -b has no effect on any step's time."""
    steps = [
        (workload(), params)
        for name, workload in load_workloads(suite, engine[:1]).items()
        if issubclass(workload, EngineStep)
        for shape, params in shapes_of(workload, suite).items()
        if engine_of(name, workload.param_names, shape) == engine
    ]
    return steps[0][0].deploy(steps, small=small)
