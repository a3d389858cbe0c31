"""Replacing triton's and flashinfer's timers, so that each call of one by a script is a case."""

import importlib.abc
import inspect
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial, wraps
from importlib.machinery import ModuleSpec, PathFinder
from types import FrameType, ModuleType
from typing import Any

from kernreg.model.measurement import Metric, Outcome, Timer
from kernreg.model.scripts import WALL_TIME
from kernreg.worker import recorder, state
from kernreg.worker.call import seeded
from kernreg.worker.existing.call import sample_call
from kernreg.worker.existing.case_names import CaseNames
from kernreg.worker.existing.script_files import add_case, problem_in
from kernreg.worker.messages import Problem, RunScript, Sample, Take
from kernreg.workload import WrongOutput

_TIMERS = {
    "triton.testing": re.compile(r"do_bench(_cudagraph)?(_proton)?"),
    "flashinfer.testing.utils": re.compile(r"bench_gpu_time(_with_\w+)?"),
}
# Autotuners time their candidates with the same functions, and must get the real ones.
_TUNER = re.compile(r"(?i)autotun|/torch/_inductor/")


@contextmanager
def replaced(request: RunScript) -> Iterator[None]:
    if request.timer is not Timer.CPU and request.metrics and request.launches is None:
        recorder.start()
    for shape, launches in (request.launches or {}).items():
        recorder.recorded[request.script.name, shape] = launches
    with suppress(ImportError):
        importlib.import_module("numpy")  # It is seeded only if it is imported.
    sys.meta_path.insert(0, finder := _Timers(request))
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


class _Timers(importlib.abc.MetaPathFinder):
    """An import hook, which waits for the script to import a timer, as that may be slow or fail."""

    def __init__(self, request: RunScript) -> None:
        self._request, self._names, self._busy = request, CaseNames(request.file), False
        for module in filter(None, map(sys.modules.get, _TIMERS)):
            self._replace_in(module)

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = name in _TIMERS and PathFinder.find_spec(name, path)
        if not (spec and spec.loader):
            return None
        execute = spec.loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            self._replace_in(module)

        vars(spec.loader)["exec_module"] = exec_module
        return spec

    def _replace_in(self, module: ModuleType) -> None:
        for name in filter(_TIMERS[module.__name__].fullmatch, list(vars(module))):
            setattr(module, name, self._in_place_of(getattr(module, name)))

    def _in_place_of(self, original: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(original)
        def timer(*args: Any, **kwargs: Any) -> Any:
            if self._busy or self._is_tuning(sys._getframe(1)):
                return original(*args, **kwargs)
            bound = inspect.signature(original).bind(*args, **kwargs).arguments
            function = next(iter(bound.values()))
            inputs, named = bound.get("input_args") or (), bound.get("input_kwargs") or {}
            call = partial(function, *inputs, **named) if inputs or named else function
            self._busy = True
            try:
                with seeded():  # The script's random numbers must not depend on `-b`.
                    seconds = self._case(call, bound.get("grad_to_none"))
            finally:
                self._busy = False
            return _as_returned(seconds * 1e3, original.__name__, bound)

        return timer

    def _is_tuning(self, frame: FrameType | None) -> bool:
        while frame and not self._names.is_own(frame):
            if _TUNER.search(frame.f_code.co_filename):
                return True
            frame = frame.f_back
        return False

    def _case(self, call: Callable[[], Any], gradients: Sequence[Any] | None) -> float:
        """Measure and store the case. Return a time in seconds for the script to go on with."""
        request, shape = self._request, (self._names.next_for(call),)
        suite, folder, check = request.suite, request.suite.workdir, request.launches is None
        assert folder
        add_case(folder, shape, None)
        hooks = {"before_call": partial(_drop_gradients, gradients)} if gradients else {}
        result: Sample | Problem = Sample({})
        try:
            if request.timer is not Timer.CPU and not state.uses_gpu():
                call()  # Only a call can show whether the script uses the GPU.
            if (metrics := request.metrics.get(shape)) is not None:
                take = Take(suite, request.script.name, shape, metrics, request.timer, check)
                try:
                    result = sample_call(call, take, **hooks)
                except WrongOutput as wrong:
                    result = Problem(Outcome.WRONG, str(wrong))
            values = result.values if isinstance(result, Sample) else {}
            seconds = values.get(Metric.GPU_TIME) or values.get(WALL_TIME) or _rough_time(call)
        except Exception as error:
            add_case(folder, shape, problem_in(error, request.file))
            raise
        add_case(folder, shape, result)
        return seconds


def _drop_gradients(tensors: Sequence[Any]) -> None:
    for tensor in tensors:
        tensor.grad = None


def _rough_time(call: Callable[[], Any]) -> float:
    """Return the wall time of a second call."""
    for _ in range(2):
        start = time.perf_counter()
        call()
        state.synchronize()
    return time.perf_counter() - start


def _as_returned(milliseconds: float, timer: str, arguments: Mapping[str, Any]) -> Any:
    """Return the time in the form that the real timer returns for these arguments."""
    if (quantiles := arguments.get("quantiles")) is not None:
        return [milliseconds] * len(quantiles) if len(quantiles) > 1 else milliseconds
    is_list = timer.startswith("bench_gpu_time") or arguments.get("return_mode") == "all"
    return [milliseconds] * 2 if is_list else milliseconds
