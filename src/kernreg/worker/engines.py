"""Checking and timing the steps of an inference engine. A worker starts one engine in its life."""

import itertools
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from kernreg.engine_step import EngineStep
from kernreg.model.measurement import STEP_TIME, Checked, Metric, Outcome, Timer
from kernreg.model.sampling import Sampling
from kernreg.model.specs import engine_of
from kernreg.worker import recorder, state
from kernreg.worker.messages import Deploy, Problem, Sample, Suite, Take
from kernreg.worker.shapes import shapes_of, values_of
from kernreg.worker.suite import load_workload, load_workloads
from kernreg.worker.timers import device
from kernreg.workload import Skip

# This many steps fill the engine's pipeline, and are not timed.
_LEAD_IN = 2


def take(request: Take) -> Sample:
    """A request for no metric and no check warms the shape up, and records its launches."""
    step = step_of(request, small=request.check)
    params = values_of(request.shape, type(step), request.suite)
    if request.check:
        try:
            return Sample({Metric.ERROR: step.check(*params)}, checked=Checked.REFERENCE)
        except Skip as reason:
            return Sample({}, problems={Metric.ERROR: Problem(Outcome.SKIPPED, str(reason))})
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
        launches = recorder.recorded.get(key, ())
        timed = device.by_trace(itertools.repeat(call), step.device_sampling, launches)
        sample = Sample({Metric.GPU_TIME: timed.seconds}, timed.kernels, timed.percentiles, facts)
    else:
        recorder.recorded[key] = recorder.active.record(call).launches if recorder.active else []
        sample = Sample({})
        state.freeze_heap()
    if hasattr(step, "teardown"):
        step.teardown(*params)
    state.synchronize()
    return sample


def _wall_time(call: Callable[[], None], sampling: Sampling) -> float:
    """Nothing waits for the device between steps, so the engine overlaps them as when it serves."""
    device.require_untraced()
    stamps = [time.perf_counter()]
    for _ in range(sampling.min_calls):
        call()
        stamps.append(time.perf_counter())
    return sampling.average([end - start for start, end in itertools.pairwise(stamps)])


def step_of(request: Deploy | Take, *, small: bool) -> EngineStep:
    """Return a new instance of the requested workload, with its deployment."""
    step = load_workload(request.suite, request.workload)()
    assert isinstance(step, EngineStep)
    engine = engine_of(request.workload, step.param_names, request.shape)
    step.deployment = _deployment(request.suite, engine, small)
    return step


@cache
def _deployment(suite: Suite, engine: tuple[str, ...], small: bool) -> Any:
    """Deploy for all shapes of the engine, so that a step's time does not depend on `-b`."""
    steps = [
        (workload(), params)
        for name, workload in load_workloads(suite, engine[:1]).items()
        if issubclass(workload, EngineStep)
        for shape, params in shapes_of(workload, suite).items()
        if engine_of(name, workload.param_names, shape) == engine
    ]
    return steps[0][0].deploy(steps, small=small)
