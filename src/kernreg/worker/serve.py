"""Answering the requests that measure a `kernreg.Workload`."""

import gc
import itertools
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

import torch

from kernreg.engine_step import EngineStep
from kernreg.model.measurement import Outcome, Timer
from kernreg.model.sampling import Sampling
from kernreg.worker import engines, recorder, state
from kernreg.worker.call import Instances, uses_autograd
from kernreg.worker.messages import (
    Deploy,
    Load,
    Prepare,
    Problem,
    Release,
    Sample,
    Start,
    Take,
)
from kernreg.worker.shapes import per_version, shapes_of, values_of
from kernreg.worker.suite import load_workload
from kernreg.worker.timers import device
from kernreg.worker.trial import Trial
from kernreg.workload import WrongOutput

# Prepared workers all hold their inputs at once, so each may use only this share of the GPU.
_MEMORY_SHARE = 1 / 48

_prepared: dict[Take, Trial] = {}


def probe(timer: Timer) -> Problem | None:
    try:
        if not torch.cuda.is_available():
            raise RuntimeError(f"torch {torch.__version__} cannot use the GPU")
        sampling = Sampling(seconds=0, min_calls=2)
        device.TIMERS[timer](itertools.repeat(torch.ones(1024, device="cuda").neg_), sampling)
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"
        return Problem(Outcome.FAILED, reason, fatal=state.is_sticky(error))
    finally:
        state.release_memory()
    return None


def answer(request: Load | Start | Take | Prepare | Deploy | Release) -> object:
    # Between prepared shapes the allocator keeps its memory, which is slow to get and to free.
    prepares = isinstance(request, Prepare) or (isinstance(request, Take) and request in _prepared)
    try:
        match request:
            case Load(suite, name, records):
                if records:
                    recorder.start()
                torch.set_grad_enabled(False)
                workload = load_workload(suite, name)
                workload().load()
                return tuple(shapes_of(workload, suite) if per_version(workload, suite) else ())
            case Start():
                if request.on_gpu:
                    torch.cuda.synchronize()  # This creates the CUDA context.
                state.freeze_heap()
                return state.versions(request.packages)
            case Deploy():
                return engines.step_of(request, small=True).deployment.memory
            case Take() if issubclass(load_workload(request.suite, request.workload), EngineStep):
                return engines.take(request)
            case Take():
                return _take(request)
            case Prepare(take):
                return _prepare(take)
            case Release():
                _drop_prepared()
        return None
    except Exception as error:
        return state.problem_after(error, request.suite.folders)
    finally:
        if not (isinstance(request, Load | Start) or (prepares and _within_share())):
            state.release_memory()


def _autograd(request: Take) -> AbstractContextManager[None]:
    return torch.set_grad_enabled(uses_autograd(load_workload(request.suite, request.workload)))


def _new_trial(request: Take) -> Trial:
    workload = load_workload(request.suite, request.workload)
    params = values_of(request.shape, workload, request.suite)
    return Trial(Instances(workload(), params, renews=request.renews), request)


def _prepare(request: Take) -> bool:
    _drop_prepared()
    gc.collect()
    with _autograd(request):
        _prepared[request] = trial = _new_trial(request)
        try:
            trial.prepare()
        except WrongOutput:
            if not trial.workload.in_place:
                raise
            return False  # The call may only need a new `setup` each time, which `_take` finds out.
    return _within_share()


def _drop_prepared() -> None:
    while _prepared:
        with suppress(Exception):  # An error in `teardown` comes again with the Take.
            _prepared.popitem()[1].instances.tear_down()


def _within_share() -> bool:
    if state.sticky_errors or not torch.cuda.is_initialized():
        return True
    memory = torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory
    return bool(torch.cuda.memory_reserved() <= _MEMORY_SHARE * memory)


def _take(request: Take) -> Sample | Problem:
    with _autograd(request):
        trial = _prepared.pop(request, None) or _new_trial(request)
        try:
            result = trial.sample()
        except Exception as error:
            result = state.problem_after(error, request.suite.folders)
    can_retry = isinstance(result, Problem) and not result.fatal and trial.only_first_call_was_right
    if can_retry and trial.workload.in_place and not request.renews:
        # The call has state that restoring its tensors does not reset, such as a counter.
        del trial
        state.release_memory()
        return _take(replace(request, renews=True))
    return result
