"""Wrapping a bare function in a workload, so that it is checked and timed like any other."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kernreg.model.measurement import Metric
from kernreg.model.sampling import Sampling
from kernreg.model.scripts import WALL_TIME
from kernreg.worker import state
from kernreg.worker.call import Instances
from kernreg.worker.faults import NothingLaunched
from kernreg.worker.messages import OFF_GPU, Problem, Sample, Take
from kernreg.worker.trial import Trial
from kernreg.workload import Skip, Workload

_Function = Callable[[], object]


class _OnGpu(Workload):
    # Five calls are enough, since one may take seconds and may need a `setup` of its own.
    sampling = Sampling(seconds=0.05, min_calls=5)
    device_sampling = Sampling(seconds=0.032, noise=0.002, min_calls=5)

    def setup(self, *params: Any) -> None:
        """The benchmark has made its inputs already."""

    def time_call(self) -> None:
        """Each instance replaces this with the function, so that no frame of kernreg's is timed."""

    def track_gpu_time(self, *params: Any) -> float:
        try:
            return super().track_gpu_time()
        except NothingLaunched as error:
            raise Skip(str(error)) from None


class _OnCpu(_OnGpu):
    device = "cpu"


def sample_call(call: _Function, request: Take, **hooks: _Function) -> Sample | Problem:
    """The `hooks` become the workload's methods. As in asv, a `setup` runs before each call."""
    on_gpu = state.uses_gpu()
    workload = _OnGpu() if on_gpu else _OnCpu()
    vars(workload).update({WALL_TIME: call, **hooks})
    # Any metric that is not built in is the benchmark's own name for the wall time.
    names = {(name if name in tuple(Metric) else WALL_TIME): name for name in request.metrics}
    request = replace(request, metrics=tuple(name for name in names if on_gpu or name == WALL_TIME))
    result = Trial(Instances(workload, (), renews="setup" in hooks, moves=False), request).sample()
    if isinstance(result, Problem):
        return result
    values = {names[name]: value for name, value in result.values.items()}
    problems = {names[name]: problem for name, problem in result.problems.items()}
    return replace(result, values=values, problems=problems if on_gpu else problems | OFF_GPU)
