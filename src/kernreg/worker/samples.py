"""From a trial to one sample of each metric that is asked for."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from kernreg.model.measurement import Metric, Outcome
from kernreg.worker.checks.baseline import BaselineCheck
from kernreg.worker.checks.kept import reference_file
from kernreg.worker.checks.reference import ReferenceCheck
from kernreg.worker.faults import Mistake, finite
from kernreg.worker.instances import Instances
from kernreg.worker.messages import Problem, Sample, Take
from kernreg.worker.state import problem_after
from kernreg.worker.timers.spans import DeviceTime
from kernreg.worker.trial import Trial
from kernreg.workload import has_reference, wall_metric


def trial_of(instances: Instances, request: Take) -> Trial:
    suite, name, workload = request.suite, request.workload, instances.workload
    if not has_reference(type(workload)):
        return Trial(instances, request.timer, partial(BaselineCheck, request=request))
    kept = reference_file(suite, name, request.shape, always=workload.keep_reference)
    return Trial(instances, request.timer, partial(ReferenceCheck, file=kept))


def is_timed(trial: Trial, request: Take) -> bool:
    return bool({wall_metric(type(trial.workload)), Metric.HOST_TIME} & {*request.metrics})


def sample_of(trial: Trial, request: Take) -> Sample | Problem:
    """Raises if its check does."""
    workload, sample = type(trial.workload), Sample({}, renewed=request.renews)
    if request.check:
        trial.check()
        sample = replace(sample, launches=tuple(trial.recording.launches))
        if is_timed(trial, request):
            sample = replace(sample, counts=trial.counts, control=trial.clock.control)
            trial.check(timed=True)
        stated = trial.workload.facts(*trial.instances.params)
        if not isinstance(stated, Mapping):
            raise Mistake("it must return a dict of numbers.", workload, "facts")
        facts = {str(name): finite(value, workload, "facts") for name, value in stated.items()}
        checker = trial.checker
        sample = replace(sample, facts=facts, digests=checker.digests, checked=checker.checked)

    values, problems = {}, {}
    for metric in request.metrics:
        try:
            values[metric] = finite(trial.measure(metric), workload, metric)
        except Exception as error:
            problem = problem_after(error, request.suite.folders)
            if problem.fatal or problem.outcome is Outcome.WRONG:
                return problem
            named = problem.reason if metric in problem.reason else f"{metric}: {problem.reason}"
            problems[metric] = replace(problem, reason=named)
    device = trial.device_time if Metric.GPU_TIME in values else DeviceTime(0)
    sample = replace(sample, kernels=device.kernels, percentiles=device.percentiles)
    units = {name: str(getattr(getattr(workload, name), "unit", "")) for name in values}
    return replace(sample, units=units, values=values, problems=problems, cores=trial.cores)
