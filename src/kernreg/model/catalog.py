"""A library's workloads and cases, and which of them this machine can run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kernreg.errors import KernregError
from kernreg.model.measurement import Case, Metric
from kernreg.model.specs import Workloads
from kernreg.patterns import matcher

_DEVICE_METRICS = (Metric.GPU_TIME, Metric.HOST_TIME, Metric.PEAK_MEMORY)


@dataclass(frozen=True)
class Catalog:
    library: str
    workloads: Workloads = field(default_factory=dict)
    broken: Mapping[str, str] = field(default_factory=dict)
    """For each module that does not import, or workload that lists no case, a sentence on why."""

    def cases(self) -> Iterator[Case]:
        for spec in self.workloads.values():
            for metric in spec.metrics:
                for shape in spec.shapes_of(metric.name):
                    yield Case(f"{spec.name}.{metric.name}", shape)

    def select(self, patterns: Sequence[str]) -> list[Case]:
        if cases := list(filter(matcher(patterns), self.cases())):
            return cases
        specs = self.workloads.values()
        unlisted = (f"{s.name} {s.obstacle}." for s in specs if s.obstacle and not s.shapes)
        said = (
            f"No case of {self.library} matches {' or '.join(patterns) or 'anything'}. "
            f"Its workloads are: {', '.join(self.workloads) or 'none'}."
        )
        raise KernregError(" ".join([said, *unlisted, *self.doubts]))

    def including(self, cases: Iterable[Case]) -> "Catalog":
        """With the shapes of these cases too, for each workload that goes by version."""
        shapes = {n: dict.fromkeys(s.shapes) for n, s in self.workloads.items() if s.per_version}
        for case in cases if shapes else ():
            spec = self.workloads.get(case.workload)
            if spec and spec.per_version and len(case.params) == len(spec.param_names):
                shapes[spec.name][case.params] = None
        grown = {n: replace(self.workloads[n], shapes=tuple(own)) for n, own in shapes.items()}
        return replace(self, workloads={**self.workloads, **grown})

    @property
    def doubts(self) -> list[str]:
        return list(dict.fromkeys(self.broken.values()))

    def hides(self, workload: str) -> bool:
        """Whether such a workload may be in a module that does not import."""
        return workload.rpartition(".")[0] in self.broken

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
            f"Nothing that was asked of {self.library} can run on this machine: "
            f"{'; '.join(reasons)}. Run it on a suitable GPU; "
            f"`kernreg bundle {self.library}` packs it for an offline one."
        )

    def require_runnable(self, cases: Sequence[Case]) -> None:
        if refusal := self.refusal(cases):
            raise KernregError(refusal)
