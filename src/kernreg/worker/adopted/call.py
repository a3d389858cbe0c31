"""A bare function as a workload, so that it is checked and timed as any other."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kernreg.model.measurement import Launch, Metric
from kernreg.model.sampling import Sampling
from kernreg.model.scripts import WALL_TIME
from kernreg.worker import state
from kernreg.worker.adopted.common import OFF_GPU
from kernreg.worker.faults import NothingLaunched
from kernreg.worker.instances import Instances
from kernreg.worker.messages import Problem, Sample, Take
from kernreg.worker.samples import sample_of, trial_of
from kernreg.workload import Skip, Workload

_Hook = Callable[[], object]


class _OnGpu(Workload):
    # It may take seconds, and may be set up anew for each call.
    sampling = Sampling(seconds=0.05, min_calls=5)
    device_sampling = Sampling(seconds=0.032, noise=0.002, min_calls=5)

    def __init__(self, call: _Hook, hooks: dict[str, _Hook]) -> None:
        vars(self).update({WALL_TIME: call, **hooks})

    def setup(self, *params: Any) -> None:
        """A script has made its inputs."""

    def time_call(self) -> None:
        """Each instance has its own, so that no frame of kernreg's is timed."""

    def track_gpu_time(self, *params: Any) -> float:
        try:
            return super().track_gpu_time()
        except NothingLaunched as error:
            raise Skip(str(error)) from None


class _OnCpu(_OnGpu):
    device = "cpu"


def sample_call(
    call: _Hook, request: Take, launches: tuple[Launch, ...] = (), **hooks: _Hook
) -> Sample | Problem:
    """`hooks` are a workload's. With a `setup`, each call gets one of its own, as in asv.

    Whichever of the metrics is not the device's is the wall time.
    """
    on_gpu = state.uses_gpu()
    names = {(each if each in tuple(Metric) else WALL_TIME): each for each in request.metrics}
    request = replace(request, metrics=tuple(name for name in names if on_gpu or name == WALL_TIME))
    workload = (_OnGpu if on_gpu else _OnCpu)(call, hooks)
    trial = trial_of(Instances(workload, (), renews="setup" in hooks, lone=True), request)
    trial.launches = launches
    try:
        taken = sample_of(trial, request)
    finally:
        if not state.spoilt_by:
            trial.instances.tear_down()
            del workload._trial  # a cycle, which would keep the call's tensors
    if isinstance(taken, Problem):
        return taken
    values = {names[name]: value for name, value in taken.values.items()}
    problems = {names[name]: each for name, each in taken.problems.items()}
    return replace(taken, values=values, problems=problems | ({} if on_gpu else OFF_GPU))
