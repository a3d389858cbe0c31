"""A library's workloads and cases, as far as they are known without running them."""

import itertools
import math
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kernreg import limits
from kernreg.environment.installation import Installation
from kernreg.environment.installs import Environments
from kernreg.errors import KernregError, did_you_mean
from kernreg.library import Library
from kernreg.measure.process import Worker
from kernreg.patterns import matcher
from kernreg.records import Case, Gpu, Metric
from kernreg.schema import line_of
from kernreg.worker.messages import Describe, Problem, Suite, WorkloadSpec

_IMPORT_TIMEOUT = "KERNREG_IMPORT_TIMEOUT"
_DEVICE_METRICS = (Metric.GPU_TIME, Metric.HOST_TIME, Metric.PEAK_MEMORY)


@dataclass(frozen=True)
class Catalog:
    library: Library
    workloads: dict[str, WorkloadSpec]

    @classmethod
    def discover(
        cls, library: Library, gpu: Gpu | None, environments: Environments, *, twice: bool = False
    ) -> "Catalog":
        """Needs nothing installed, unless a module of workloads imports more than torch.

        With `twice`, a second process must give the shapes the same names.
        """
        suite, installation = suite_of(library), Installation(Path(sys.executable))
        answer = describe(suite, gpu, installation)
        if isinstance(answer, Problem) and answer.missing_module:
            answer = describe(suite, gpu, installation := environments.install_newest(library))
        if twice and not isinstance(answer, Problem):
            answer = describe(suite, gpu, installation, earlier=answer)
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


_Described = tuple[WorkloadSpec, ...] | Problem


def describe(
    suite: Suite,
    gpu: Gpu | None,
    installation: Installation,
    earlier: tuple[WorkloadSpec, ...] = (),
) -> _Described:
    """The fixed seed gives values that come out of a set the same order in every run."""
    seconds = _import_seconds()
    with Worker(installation, {"PYTHONHASHSEED": "1" if earlier else "0"}) as worker:
        answer: _Described = worker.ask(Describe(suite, gpu, earlier), seconds)
    if isinstance(answer, Problem) and answer.timed_out:
        remedy = f"Move slow work into `load` or `setup`, or raise {_IMPORT_TIMEOUT}."
        return replace(answer, reason=f"{answer.reason}. {remedy}")
    return answer


def _import_seconds() -> float:
    text = os.environ.get(_IMPORT_TIMEOUT) or str(limits.IMPORT)
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise KernregError(f"{_IMPORT_TIMEOUT} is {text!r}. Set it to a number of seconds.")
    return seconds


def suite_of(library: Library) -> Suite:
    return Suite(library.suite, library.params, library.common)


def axes_of(spec: WorkloadSpec, metric: str) -> tuple[tuple[str, ...], ...]:
    """The parameter values at which a metric is taken. A first call has only the first shape."""
    if metric == Metric.FIRST_CALL:
        return tuple(values[:1] for values in spec.params)
    return spec.params
