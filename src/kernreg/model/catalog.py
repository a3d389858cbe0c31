"""A library's workloads and cases, and which of them this machine can run."""

import itertools
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kernreg.errors import KernregError
from kernreg.model.measurement import EXIT_STATUS, Case, Metric, Params
from kernreg.model.metrics import info_of
from kernreg.model.specs import DEVICE_METRICS, Style, Workloads, WorkloadSpec
from kernreg.patterns import matcher


@dataclass(frozen=True)
class Catalog:
    library: str
    workloads: Workloads = field(default_factory=dict)
    broken: Mapping[str, str] = field(default_factory=dict)
    """The error of each module that does not import, and of each workload that lists no case."""
    narrowed: bool = False
    """The command chose the shapes with --model or --param, and ignores all other shapes."""
    asked: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The values that the command gave to parameters, each as its name in a case."""
    passed_over: tuple[str, ...] = ()
    """The modules that were left out because they import slowly and -b does not name them."""
    dropped: frozenset[tuple[str, Params]] = frozenset()
    """The stored shapes that were edited out of their workload, so that no version lists them."""
    model_notes: tuple[str, ...] = ()
    """Notes on what the models' shapes leave out or guess."""

    def cases(self) -> Iterator[Case]:
        for spec in (spec for spec in self.workloads.values() if not spec.inapplicable):
            for metric in spec.metrics:
                for shape in spec.shapes_of(metric.name):
                    yield spec.case(metric.name, shape)

    @property
    def by_version(self) -> list[WorkloadSpec]:
        """The workloads for which each version of the library lists its own shapes."""
        return [spec for spec in self.workloads.values() if spec.per_version]

    def select(self, patterns: Sequence[str], *, listed: bool = True) -> list[Case]:
        """Return the cases that match -b, or raise KernregError if there are none.

        It is no error before the versions have `listed` their own shapes, which may yet match.
        """
        cases = list(filter(matcher(patterns), self.cases()))
        if cases or (self.by_version and not listed):
            return cases
        unlisted = (f"{spec.name} {spec.obstacle}." for spec in self.by_version if spec.obstacle)
        message = (
            f"No case of {self.library} matches {' or '.join(patterns) or 'anything'}. "
            f"Its workloads are: {', '.join(self.workloads) or 'none'}."
        )
        raise KernregError(" ".join([message, *unlisted, *self.left_out, *self.errors]))

    def with_supporting(self, cases: Sequence[Case]) -> list[Case]:
        """Add the device and host times that are needed to correct these times by the control."""
        walls = {(c.workload, c.params) for c in cases if c.is_wall_time}
        hosts = {(c.workload, c.params) for c in cases if c.metric == Metric.HOST_TIME}
        needs: dict[str, Container[object]] = {
            Metric.GPU_TIME: walls | hosts,
            Metric.HOST_TIME: walls,
        }
        more = (c for c in self.cases() if (c.workload, c.params) in needs.get(c.metric, ()))
        return list(dict.fromkeys([*cases, *itertools.filterfalse(self.obstacle, more)]))

    def including(self, cases: Iterable[Case]) -> "Catalog":
        """Add what only measured cases reveal: per-version shapes, and a script's GPU metrics."""
        shapes = {spec.name: dict.fromkeys(spec.shapes) for spec in self.by_version}
        workloads = dict(self.workloads)
        for case in cases:
            if not (spec := workloads.get(case.workload)):
                continue
            if info_of(case.metric).needs_gpu and spec.style in (Style.ASV, Style.SCRIPT):
                metrics = tuple(dict.fromkeys((*spec.metrics, *DEVICE_METRICS)))
                workloads[spec.name] = replace(spec, metrics=metrics)
            fits = len(case.params) == len(spec.param_names) and case.metric != EXIT_STATUS
            if spec.per_version and fits:
                asked = {} if spec.style is Style.SCRIPT else self.asked
                named = zip(spec.param_names, case.params, strict=True)
                axes = (asked.get(name, [value]) for name, value in named)
                shapes[spec.name] |= dict.fromkeys(itertools.product(*axes))
        for name, found in shapes.items():
            kept = tuple(shape for shape in found if (name, shape) not in self.dropped)
            workloads[name] = replace(workloads[name], shapes=kept)
        return replace(self, workloads=workloads)

    @property
    def errors(self) -> list[str]:
        return list(dict.fromkeys(self.broken.values()))

    @property
    def left_out(self) -> list[str]:
        """The notes on the models, and one sentence for each reason to leave workloads out."""
        names = defaultdict(list)
        for spec in (spec for spec in self.workloads.values() if spec.inapplicable):
            names[spec.inapplicable].append(spec.name)
        for module in self.passed_over:
            names["-b does not name it, and it is slow to import"].append(module)
        lines = [f"{', '.join(group)}: left out, because {why}." for why, group in names.items()]
        return [*self.model_notes, *lines]

    def concerns(self, case: Case) -> bool:
        """Whether the command is about this case's shape."""
        spec = self.workloads.get(case.workload)
        return not self.narrowed or bool(spec and spec.has(case.params))

    def hides(self, workload: str) -> bool:
        """Whether the workload may be in a module that was not imported."""
        modules = (*self.broken, *self.passed_over)
        return any(not module or workload.startswith(f"{module}.") for module in modules)

    def obstacle(self, case: Case) -> str | None:
        """Return why this machine cannot measure the case on any release, or None if it can."""
        spec = self.workloads[case.workload]
        if not spec.on_gpu and info_of(case.metric).needs_gpu:
            return "runs on the CPU"
        return spec.obstacle

    def can_run_any(self, cases: Iterable[Case]) -> bool:
        return not all(map(self.obstacle, cases))

    def refusal(self, cases: Sequence[Case]) -> str:
        """Return a message if this machine can run none of the cases, and otherwise ""."""
        if not cases or self.can_run_any(cases):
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
