"""The requests that need torch."""

import contextlib
import gc
import itertools
from dataclasses import replace

import torch

from kernreg.engine_step import EngineStep
from kernreg.model.measurement import Launch, Outcome, Params, Timer
from kernreg.model.sampling import Sampling
from kernreg.worker import engines, state
from kernreg.worker.call import uses_autograd
from kernreg.worker.instances import Instances
from kernreg.worker.launches import recorder
from kernreg.worker.messages import (
    Deploy,
    Load,
    Prepare,
    Probe,
    Problem,
    Release,
    Sample,
    Start,
    Take,
)
from kernreg.worker.samples import is_timed, sample_of, trial_of
from kernreg.worker.shapes import per_version, shapes_of, values_of
from kernreg.worker.suite import load_workload
from kernreg.worker.trial import DEVICE_TIMERS, Trial
from kernreg.workload import WrongOutput

_prepared: dict[Take, Trial] = {}
# Recorded as a shape is checked, for when its device time is taken.
_launches: dict[tuple[str, Params], tuple[Launch, ...]] = {}
# Prepared workers hold their inputs all at once, each in this share of the GPU's memory at most.
_SHARE = 1 / 48

_Request = Probe | Load | Start | Take | Prepare | Deploy | Release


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
            case Deploy():
                return engines.memory_for(request)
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
        return _problem(error, request)
    finally:
        if not (
            isinstance(request, Load | Start) or state.spoilt_by or (ahead and _within_share())
        ):
            state.release_memory()


def _problem(error: Exception, request: _Request) -> Problem:
    if isinstance(request, Probe):
        said = f"{type(error).__name__}: {error}"
        return Problem(Outcome.FAILED, said, fatal=not state.is_healthy(error))
    return state.problem_after(error, request.suite.folders)


def _probe(timer: Timer) -> None:
    if not torch.cuda.is_available():
        raise RuntimeError(f"torch {torch.__version__} cannot use the GPU")
    calls = itertools.repeat(torch.ones(1024, device="cuda").neg_)
    DEVICE_TIMERS[timer](calls, Sampling(seconds=0, min_calls=2))


def _start(request: Start) -> dict[str, str]:
    if request.on_gpu:
        torch.cuda.synchronize()  # creates the context
    state.settle()
    return state.versions(request.packages)


def _trial(request: Take) -> Trial:
    workload = load_workload(request.suite, request.workload)
    params = values_of(request.shape, workload, request.suite)
    trial = trial_of(Instances(workload(), params, renews=request.renews), request)
    trial.launches = _launches.get((request.workload, request.shape), ())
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
                trial.observe(timed=is_timed(trial, request))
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


def _take(request: Take) -> Sample | Problem:
    with _autograd(request):
        trial = _prepared.pop(request, None) or _trial(request)
        taken = _to_its_end(trial, request)
        later = isinstance(taken, Problem) and trial.right_at_first and not taken.fatal
        if later and trial.workload.in_place and not request.renews:
            # The call has state that no copy of its tensors brings back.
            del trial
            state.release_memory()
            return _take(replace(request, renews=True))
    return taken


def _to_its_end(trial: Trial, request: Take) -> Sample | Problem:
    try:
        taken = sample_of(trial, request)
    except Exception as error:
        taken = _problem(error, request)
    if isinstance(taken, Sample) and request.check:
        _launches[request.workload, request.shape] = taken.launches
    try:
        if not state.spoilt_by:
            trial.instances.tear_down()
    except Exception:
        if isinstance(taken, Sample):  # or it would hide the first problem
            raise
    return taken
