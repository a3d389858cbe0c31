"""The requests that need torch."""

import contextlib
import gc
import importlib.metadata
import itertools
import math
import platform
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from kernreg.model.measurement import Metric, Outcome, Params, Timer
from kernreg.model.sampling import Sampling
from kernreg.worker.call import uses_autograd
from kernreg.worker.checks.kept import reference_file
from kernreg.worker.checks.reference import ReferenceCheck
from kernreg.worker.faults import Mistake, problem_of
from kernreg.worker.instances import Instances
from kernreg.worker.launches import recorder
from kernreg.worker.launches.recorder import Launch
from kernreg.worker.messages import Load, Prepare, Probe, Problem, Release, Sample, Start, Take
from kernreg.worker.shapes import per_version, shapes_of, values_of
from kernreg.worker.suite import load_workload
from kernreg.worker.timers.spans import DeviceTime
from kernreg.worker.trial import DEVICE_TIMERS, Trial
from kernreg.workload import Workload, WrongOutput, wall_metric

# Under cudaMallocAsync, freeing memory in a spoilt context aborts the process before it has
# answered. The error that spoilt it is kept, and its frames keep the tensors.
_spoilt_by: list[Exception] = []
_prepared: dict[Take, Trial] = {}
# Recorded as a shape is checked, for when its device time is taken.
_launches: dict[tuple[str, Params], list[Launch]] = {}
# Prepared workers hold their inputs all at once, each in this share of the GPU's memory at most.
_SHARE = 1 / 48

_Request = Probe | Load | Start | Take | Prepare | Release


def answer(request: _Request) -> object:
    # Between prepared shapes the allocator keeps its memory, which is slow to get and to free.
    ahead = isinstance(request, Prepare) or (isinstance(request, Take) and request in _prepared)
    try:
        match request:
            case Probe():
                _probe(request.timer)
            case Load(suite, name, records):
                if records:
                    recorder.start()
                torch.set_grad_enabled(False)
                (workload := load_workload(suite, name))().load()
                return tuple(shapes_of(workload, suite) if per_version(workload, suite) else ())
            case Start():
                return _start(request)
            case Take():
                return _take(request)
            case Prepare(take):
                return _prepare(take)
            case Release():
                _drop_prepared()
        return None
    except Exception as error:
        return _problem(error, request)
    finally:
        if not (isinstance(request, Load | Start) or _spoilt_by or (ahead and _within_share())):
            _release_memory()


def _problem(error: Exception, request: _Request) -> Problem:
    if not (healthy := _healthy()):
        _spoilt_by.append(error)
    if isinstance(request, Probe):
        return Problem(Outcome.FAILED, f"{type(error).__name__}: {error}", fatal=not healthy)
    return problem_of(error, request.suite.folders, healthy=healthy)


def _probe(timer: Timer) -> None:
    if not torch.cuda.is_available():
        raise RuntimeError(f"torch {torch.__version__} cannot use the GPU")
    calls = itertools.repeat(torch.ones(1024, device="cuda").neg_)
    DEVICE_TIMERS[timer](calls, Sampling(seconds=0, min_calls=2))


def _start(request: Start) -> dict[str, str]:
    if request.on_gpu:
        torch.cuda.synchronize()  # creates the context
    # What is imported by now is left out of every later collection, which is then quick.
    gc.freeze()
    gc.enable()
    _release_memory()

    versions = {"python": platform.python_version(), "torch": str(torch.__version__)}
    for name, runtime in (("cuda", torch.version.cuda), ("hip", torch.version.hip)):
        if runtime:
            versions[name] = runtime
    for package in ("triton", *request.packages):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions.setdefault(package, importlib.metadata.version(package))
    return versions


def _trial(request: Take) -> Trial:
    suite, name = request.suite, request.workload
    workload = load_workload(suite, name)
    params = values_of(request.shape, workload, suite)
    kept = reference_file(suite, name, request.shape, always=workload.keep_reference)
    instances = Instances(workload(), params, renews=request.renews)
    trial = Trial(instances, request.timer, partial(ReferenceCheck, file=kept))
    trial.launches = _launches.get((name, request.shape), ())
    return trial


def _autograd(request: Take) -> contextlib.AbstractContextManager[None]:
    return torch.set_grad_enabled(uses_autograd(load_workload(request.suite, request.workload)))


def _prepare(request: Take) -> bool:
    _drop_prepared()
    gc.collect()
    with _autograd(request):
        _prepared[request] = trial = _trial(request)
        try:
            if request.check:
                trial.check()
                trial.observe(timed=_is_timed(trial, request))
            else:
                trial.instances.place_ahead()
                trial.instances.call.warm_up()
        except WrongOutput:
            if not trial.workload.in_place:
                raise
            return False  # it may only need a setup for each call, which a Take finds out
    return _within_share()


def _drop_prepared() -> None:
    while _prepared:
        with contextlib.suppress(Exception):  # it comes again with the Take
            _prepared.popitem()[1].instances.tear_down()


def _within_share() -> bool:
    if not torch.cuda.is_initialized():
        return True
    memory = torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory
    return bool(torch.cuda.memory_reserved() <= _SHARE * memory)


def _is_timed(trial: Trial, request: Take) -> bool:
    return bool({wall_metric(type(trial.workload)), Metric.HOST_TIME} & {*request.metrics})


def _take(request: Take) -> Sample | Problem:
    with _autograd(request):
        trial = _prepared.pop(request, None) or _trial(request)
        taken = _to_its_end(trial, request)
        later = isinstance(taken, Problem) and trial.right_at_first and not taken.fatal
        if later and trial.workload.in_place and not request.renews:
            # The call has state that no copy of its tensors brings back.
            del trial
            _release_memory()
            return _take(replace(request, renews=True))
    return taken


def _to_its_end(trial: Trial, request: Take) -> Sample | Problem:
    try:
        taken = _sample(trial, request)
    except Exception as error:
        taken = _problem(error, request)
    try:
        if not _spoilt_by:
            trial.instances.tear_down()
    except Exception:
        if isinstance(taken, Sample):  # or it would hide the first problem
            raise
    return taken


def _sample(trial: Trial, request: Take) -> Sample | Problem:
    workload, sample = type(trial.workload), Sample({}, renewed=request.renews)
    if request.check:
        trial.check()
        _launches[request.workload, request.shape] = trial.recording.launches
        if _is_timed(trial, request):
            sample = replace(sample, counts=trial.counts, control=trial.clock.control)
            trial.check(timed=True)
        stated = trial.workload.facts(*trial.instances.params)
        if not isinstance(stated, Mapping):
            raise Mistake("it must return a dict of numbers.", workload, "facts")
        facts = {str(name): _finite(value, workload, "facts") for name, value in stated.items()}
        sample = replace(sample, facts=facts, digests=trial.digests)

    values, problems = {}, {}
    for metric in request.metrics:
        try:
            values[metric] = _finite(trial.measure(metric), workload, metric)
        except Exception as error:
            problem = _problem(error, request)
            if problem.fatal or problem.outcome is Outcome.WRONG:
                return problem
            named = problem.reason if metric in problem.reason else f"{metric}: {problem.reason}"
            problems[metric] = replace(problem, reason=named)
    device = trial.device_time if Metric.GPU_TIME in values else DeviceTime(0)
    sample = replace(sample, kernels=device.kernels, percentiles=device.percentiles)
    return replace(sample, values=values, problems=problems, cores=trial.cores)


def _finite(value: Any, workload: type[Workload], method: str) -> float:
    with contextlib.suppress(TypeError, ValueError, OverflowError, RuntimeError):
        if math.isfinite(float(value)):
            return float(value)
    raise Mistake(f"it gives {value!r:.60}, which is no finite number.", workload, method)


def _healthy() -> bool:
    """False after an error that stays with the CUDA context, such as an illegal access."""
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


def _release_memory() -> None:
    """Workers take turns, so a pool needs room for one copy of a workload's inputs only."""
    gc.collect()
    with contextlib.suppress(RuntimeError):
        torch.cuda.empty_cache()
