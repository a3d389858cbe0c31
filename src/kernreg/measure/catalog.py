"""A library's workloads and cases, as far as they are known without running them."""

import itertools
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernreg.environment.installation import Installation
from kernreg.environment.installs import Environments
from kernreg.errors import KernregError, did_you_mean
from kernreg.library import Library
from kernreg.measure.process import Worker
from kernreg.records import Case, Gpu, Metric
from kernreg.schema import line_of
from kernreg.worker.messages import Describe, Problem, Suite, WorkloadSpec

_TIMEOUT = 300
_DEVICE_METRICS = (Metric.GPU_TIME, Metric.HOST_TIME, Metric.PEAK_MEMORY)


@dataclass(frozen=True)
class Catalog:
    library: Library
    workloads: dict[str, WorkloadSpec]

    @classmethod
    def discover(cls, library: Library, gpu: Gpu | None, environments: Environments) -> "Catalog":
        """Needs nothing installed, unless a module of workloads imports more than torch."""
        answer = describe(suite_of(library), gpu, Installation(Path(sys.executable)))
        if isinstance(answer, Problem) and answer.missing_module:
            answer = describe(suite_of(library), gpu, environments.install_newest(library))
        if isinstance(answer, Problem):
            raise KernregError(f"Fix the workloads of {library.name}: {answer.reason}")

        known = {name for spec in answer for name in spec.param_names}
        for name in library.params.keys() - known:
            raise KernregError(
                f"Fix {library.settings}, line {line_of(library.settings, name)}: it sets the "
                f"parameter {name!r}, which no workload has.{did_you_mean(name, known)}"
            )
        return cls(library, {spec.name: spec for spec in answer})

    def cases(self) -> Iterator[Case]:
        for spec in self.workloads.values():
            for metric in spec.metrics:
                for params in itertools.product(*axes_of(spec, metric.name)):
                    yield Case(f"{spec.name}.{metric.name}", params)

    def select(self, patterns: Sequence[str]) -> list[Case]:
        cases = list(filter(matcher(patterns), self.cases()))
        if not cases:
            raise KernregError(
                f"No case of {self.library.name} matches {' or '.join(patterns) or 'anything'}. "
                f"Its workloads are: {', '.join(self.workloads) or 'none'}."
            )
        return cases

    def obstacle(self, case: Case) -> str | None:
        """Why this machine cannot measure the case, whatever the release."""
        spec = self.workloads[case.workload]
        if not spec.on_gpu and case.metric in _DEVICE_METRICS:
            return "runs on the CPU"
        return spec.obstacle

    def can_run_any(self, cases: Iterable[Case]) -> bool:
        return not all(map(self.obstacle, cases))

    def refusal(self, cases: Sequence[Case]) -> str:
        """Empty if this machine can run any."""
        if self.can_run_any(cases):
            return ""
        reasons = dict.fromkeys(f"{case.workload} {self.obstacle(case)}" for case in cases)
        return (
            f"Nothing that was asked of {self.library.name} can run on this machine: "
            f"{'; '.join(reasons)}. Run it on a suitable GPU; "
            f"`kernreg bundle {self.library.name}` packs it for an offline one."
        )

    def require_runnable(self, cases: Sequence[Case]) -> None:
        if refusal := self.refusal(cases):
            raise KernregError(refusal)


def matcher(patterns: Sequence[str]) -> Callable[[Case], bool]:
    """Whether a case matches any of the regular expressions. With none, all do."""
    try:
        compiled = [re.compile(pattern) for pattern in patterns or [""]]
    except re.error as error:
        raise KernregError(f"-b {error.pattern!r} is no regular expression: {error}.") from None
    return lambda case: any(each.search(str(case)) for each in compiled)


def describe(
    suite: Suite, gpu: Gpu | None, installation: Installation
) -> tuple[WorkloadSpec, ...] | Problem:
    with Worker(installation, {}) as worker:
        answer: tuple[WorkloadSpec, ...] | Problem = worker.ask(Describe(suite, gpu), _TIMEOUT)
    return answer


def suite_of(library: Library) -> Suite:
    return Suite(library.suite, library.params, library.common)


def axes_of(spec: WorkloadSpec, metric: str) -> tuple[tuple[str, ...], ...]:
    """The parameter values at which a metric is taken. A first call has only the first shape."""
    if metric == Metric.FIRST_CALL:
        return tuple(values[:1] for values in spec.params)
    return spec.params
