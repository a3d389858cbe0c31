"""The requests that need torch."""

import contextlib
import gc
import importlib.metadata
import itertools
import math
import platform
import re
import subprocess
from dataclasses import replace

import torch

from kernreg.errors import is_full_disk
from kernreg.records import Metric, Outcome, Timer
from kernreg.worker.messages import Probe, Problem, Sample, Start, Take
from kernreg.worker.references import reference_file
from kernreg.worker.sampling import Sampling
from kernreg.worker.suite import load_workloads, shapes
from kernreg.worker.timeline import DeviceTime
from kernreg.worker.trial import DEVICE_TIMERS, Trial
from kernreg.worker.workload import Skip, WrongOutput


def answer(request: Probe | Start | Take) -> object:
    try:
        match request:
            case Probe():
                _probe(request.timer)
                return None
            case Start():
                return _start(request)
            case Take():
                return _take(request)
    except Exception as error:
        return _problem(error)
    finally:
        _release_memory()


def _problem(error: Exception, *, provisional: bool = False) -> Problem:
    if isinstance(error, Skip):
        return Problem(Outcome.SKIPPED, str(error))
    if isinstance(error, WrongOutput):
        return Problem(Outcome.WRONG, str(error))
    reason = f"{type(error).__name__}: {error}"
    causes = _causes(error)
    provisional = provisional or any(_of_a_compiler(e) or is_full_disk(str(e)) for e in causes)
    # What took the memory may still hold it.
    fatal = any(map(_of_memory, causes)) or not _healthy()
    return Problem(Outcome.FAILED, reason, fatal=fatal, provisional=provisional)


def _causes(error: BaseException | None) -> list[BaseException]:
    """Each library wraps an error its own way."""
    causes = []
    while error is not None and error not in causes:
        causes.append(error)
        error = error.__cause__ or error.__context__
    return causes


def _of_a_compiler(error: BaseException) -> bool:
    """A JIT that cannot build may only lack a tool."""
    named = re.search(r"(?i)\b(nvcc|ninja|C compiler)\b", str(error))
    return isinstance(error, subprocess.CalledProcessError) or bool(named)


def _of_memory(error: BaseException) -> bool:
    named = re.search(r"(?i)out.of.memory|allocate memory|ALLOC_FAILED|bad_alloc", str(error))
    return isinstance(error, MemoryError) or bool(named)


def _probe(timer: Timer) -> None:
    if not torch.cuda.is_available():
        raise RuntimeError(f"torch {torch.__version__} cannot use the GPU")
    calls = itertools.repeat(torch.ones(1024, device="cuda").neg_)
    DEVICE_TIMERS[timer](calls, Sampling(seconds=0, min_calls=2))


def _start(request: Start) -> dict[str, str]:
    torch.set_grad_enabled(False)
    workloads = [load_workloads(request.suite)[name] for name in request.workloads]
    for workload in workloads:
        # The error comes again with each case that it concerns.
        with contextlib.suppress(Exception):
            workload().load()
    if any(workload.device == "cuda" for workload in workloads):
        torch.cuda.synchronize()  # creates the context
    # What is imported by now is left out of every later collection, which is then quick.
    gc.freeze()
    gc.enable()

    versions = {"python": platform.python_version(), "torch": str(torch.__version__)}
    for name, runtime in (("cuda", torch.version.cuda), ("hip", torch.version.hip)):
        if runtime:
            versions[name] = runtime
    for package in ("triton", *request.packages):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions.setdefault(package, importlib.metadata.version(package))
    return versions


def _take(request: Take) -> Sample | Problem:
    workload = load_workloads(request.suite)[request.workload]
    params = shapes(workload, request.suite)[request.shape]
    kept = (
        reference_file(request.suite, request.workload, params) if workload.keep_reference else None
    )
    try:
        trial = Trial(workload(), params, request.timer, kept)
    except Exception as error:
        return _problem(error, provisional=True)
    facts = {}
    if request.check:
        trial.check()
        facts = {name: _finite(name, x) for name, x in trial.workload.facts(*params).items()}

    values, problems = {}, {}
    for metric in request.metrics:
        try:
            values[metric] = _finite(metric, trial.measure(metric))
        except Exception as error:
            problem = _problem(error)
            if problem.fatal:
                return problem
            problems[metric] = replace(problem, reason=f"{metric}: {problem.reason}")
    device = trial.device_time if Metric.GPU_TIME in values else DeviceTime(0)
    trial.tear_down()
    return Sample(values, device.kernels, device.percentiles, facts, problems)


def _finite(name: str, value: float) -> float:
    if not math.isfinite(value):
        raise ValueError(f"{name} is {value}")
    return float(value)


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
