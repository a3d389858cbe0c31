"""One shape of one workload in one process: its check, and then one sample of each metric."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch

from kernreg.model.control import waits_for_device
from kernreg.model.measurement import Metric, Outcome
from kernreg.worker import recorder, state
from kernreg.worker.call import Instances
from kernreg.worker.checks.baseline import BaselineCheck
from kernreg.worker.checks.reference import ReferenceCheck
from kernreg.worker.faults import Mistake, finite
from kernreg.worker.memory import requested_bytes
from kernreg.worker.messages import Problem, Sample, Take
from kernreg.worker.suite import has_reference, wall_metric
from kernreg.worker.timers import device, host
from kernreg.worker.timers.control import control_call
from kernreg.worker.timers.spans import DeviceTime
from kernreg.workload import Skip, meter

# A call of more seconds than this is timed too few times to drift, and is not checked afterwards.
_LONG_CALL = 1.0
_CALLS_GPU_TIME = (
    "no other metric can call `track_gpu_time`, which is measured after them. For a rate, return "
    "the bytes or flops from `facts`."
)


class Trial:
    """The work of one Take. Each stage is cached, so that `prepare` can do some of them ahead."""

    def __init__(self, instances: Instances, request: Take) -> None:
        self.instances, self.workload, self._request = instances, instances.workload, request
        self._class, self._on_gpu = type(self.workload), self.workload.device == "cuda"
        self._times_host = bool({wall_metric(self._class), Metric.HOST_TIME} & {*request.metrics})
        self._cores = 0.0
        self._is_measured = False

    def prepare(self) -> None:
        """Do the stages that are not timed, which all workers can do at once."""
        if self._request.check:
            _ = self.error, self._recording
            if self._times_host:
                _ = self._counts, self._control
        else:
            self.instances.set_up_ahead()
            self.instances.call.warm_up()

    def sample(self) -> Sample | Problem:
        """Check the output, which may raise, measure, and tear down. A metric may fail alone."""
        token = meter.set(self._built_in_metric)
        try:
            checked = self._checked_sample() if self._request.check else Sample({})
            result = self._with_metrics(checked)
            self._is_measured = isinstance(result, Sample)
            return result
        except Exception as error:
            state.is_sticky(error)  # This adds it to `sticky_errors` if it is.
            raise
        finally:
            meter.reset(token)
            if not state.sticky_errors:
                # An error in `teardown` must not hide an earlier problem.
                with nullcontext() if self._is_measured else suppress(Exception):
                    self.instances.tear_down()

    @property
    def only_first_call_was_right(self) -> bool:
        """Whether a later call went wrong. An error in `teardown` is no such thing."""
        has_begun = "_check" in vars(self)
        return has_begun and self._check.first_call_was_right and not self._is_measured

    @cached_property
    def error(self) -> float | None:
        """Check the output, and return its relative error if it has one."""
        return self._check.before_timing()

    @cached_property
    def _check(self) -> ReferenceCheck | BaselineCheck:
        kind = ReferenceCheck if has_reference(self._class) else BaselineCheck
        return kind(self.instances.call, self._request)

    def _checked_sample(self) -> Sample:
        _ = self.error
        sample = Sample({}, launches=tuple(self._recording.launches))
        recorder.recorded[self._request.workload, self._request.shape] = sample.launches
        if self._times_host:
            sample = replace(sample, counts=self._counts, control=self._host_times.control)
            if self._host_times.wall < _LONG_CALL:
                self._check.after_timing()
        stated = self.workload.facts(*self.instances.params)
        if not isinstance(stated, Mapping):
            raise Mistake("it must return a dict of numbers.", self._class, "facts")
        facts = {str(name): finite(value, self._class, "facts") for name, value in stated.items()}
        return replace(
            sample, facts=facts, digests=self._check.digests, checked=self._check.checked
        )

    def _with_metrics(self, sample: Sample) -> Sample | Problem:
        values, problems = {}, {}
        for metric in self._request.metrics:
            try:
                values[metric] = finite(self._measure(metric), self._class, metric)
            except Exception as error:
                problem = state.problem_after(error, self._request.suite.folders)
                if problem.fatal or problem.outcome is Outcome.WRONG:
                    return problem
                prefix = "" if metric in problem.reason else f"{metric}: "
                problems[metric] = replace(problem, reason=prefix + problem.reason)
        if Metric.GPU_TIME in values:
            timed = self._device_time
            sample = replace(sample, kernels=timed.kernels, percentiles=timed.percentiles)
        units = {name: str(getattr(getattr(self._class, name), "unit", "")) for name in values}
        sample = replace(sample, values=values, units=units, problems=problems)
        return replace(sample, cores=self._cores, renewed=self._request.renews)

    def _measure(self, metric: str) -> Any:
        if metric == wall_metric(self._class):
            return self._host_times.wall
        self.instances.call.restore()
        return getattr(self.workload, metric)(*self.instances.params)

    def _built_in_metric(self, metric: Metric) -> float:
        """Workload's `track_` methods come here, so that a subclass can wrap or replace them."""
        match metric:
            case Metric.GPU_TIME if metric not in self._request.metrics:
                # Tracing now would spoil the host times of every later shape in this process.
                raise Mistake(_CALLS_GPU_TIME, self._class)
            case Metric.GPU_TIME:
                return self._device_time.seconds
            case Metric.HOST_TIME:
                return self._host_times.host
            case Metric.FIRST_CALL:
                return self._first_call()
            case Metric.PEAK_MEMORY:
                return self._peak_memory()
        if self.error is None:
            raise Skip("a random output is checked by its distribution, and has no error")
        return self.error

    @cached_property
    def _recording(self) -> recorder.Recording:
        if not (recorder.active and self._on_gpu):
            return recorder.Recording([], {})
        recording = recorder.active.record(self.instances.call.ready())
        self.instances.call.synchronize()
        return recording

    @cached_property
    def _counts(self) -> dict[str, int]:
        counts = host.counts_of(self.instances.call.ready())
        self.instances.call.synchronize()
        return counts | self._recording.counts

    @property
    def _control(self) -> Callable[[], None] | None:
        return control_call() if self._on_gpu else None

    @cached_property
    def _host_times(self) -> host.HostTimes:
        device.require_untraced()
        call, control, sampling = self.instances.call, self._control, self.workload.sampling
        blocks = waits_for_device(self._counts)
        with recorder.active.paused() if recorder.active else nullcontext():
            return host.time_calls(call.ready, call.synchronize, sampling, control, blocking=blocks)

    @cached_property
    def _device_time(self) -> DeviceTime:
        self.instances.call.warm_up()
        launches = recorder.recorded.get((self._request.workload, self._request.shape), ())
        timer = device.TIMERS[self._request.timer]
        return timer(self.instances.moving_calls(), self.workload.device_sampling, launches)

    def _first_call(self) -> float:
        call = self.instances.call.ready()
        self.instances.call.synchronize()
        busy, start = _cpu_seconds(), time.perf_counter()
        call()
        self.instances.call.synchronize()
        seconds = time.perf_counter() - start
        self._cores = (_cpu_seconds() - busy) / seconds
        return seconds

    def _peak_memory(self) -> float:
        """Memory that the process keeps between calls depends on earlier cases, and is left out."""
        call = self.instances.call.ready()
        before = requested_bytes("current")
        torch.cuda.reset_peak_memory_stats()
        call()
        self.instances.call.synchronize()
        return self.instances.input_memory + requested_bytes("peak") - before


def _cpu_seconds() -> float:
    """Return the CPU time of this process, and of the compilers that it has waited for."""
    used = os.times()
    return used.user + used.system + used.children_user + used.children_system
