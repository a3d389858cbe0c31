"""All that one machine has measured of one release or commit."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import starmap

from kernreg.environment.machine import Machine
from kernreg.history.ranges import Edition
from kernreg.history.releases import Release
from kernreg.library import Library
from kernreg.measure.session import Session
from kernreg.records import Build, Case, Extra, Measurement, Outcome, Timer
from kernreg.results.definitions import Workloads, present_name

Result = tuple[Case, Measurement]
# The version of each package of STACK that there is.
Stack = Mapping[str, str]
# For each series, the stacks that its results were measured on.
Stacks = Mapping["Series", Collection[Stack]]


@dataclass(frozen=True)
class Series:
    """Results are comparable only within one series."""

    machine: Mapping[str, str] = field(hash=False)
    """asv's machine fields."""
    python: str
    timer: Timer
    build: Build = Build.WHEEL
    stack: str = ""
    """Its torch and triton, unless they are those that this machine was first measured with."""

    @classmethod
    def of(cls, session: Session, machine: Machine | None = None) -> "Series":
        fields = (machine or session.machine).asv_fields()
        return cls(fields, session.python, session.timer, session.library.build)

    def on(self, stack: Stack, stored: Stacks) -> "Series":
        """The series that takes results of this stack."""
        usual = replace(self, stack="")
        for series in sorted(stored, key=lambda each: each.stack):
            has_it = any(stack.items() <= each.items() for each in stored[series])
            if has_it and replace(series, stack="") == usual:
                return series
        if self.stack or not stored.get(usual):
            return self
        name = "-".join(f"{package}{version}" for package, version in stack.items())
        return replace(self, stack=re.sub(r"[^\w.+-]", "_", name)[:70])

    @property
    def machine_name(self) -> str:
        return self.machine["machine"]

    @property
    def env_name(self) -> str:
        """asv never mixes environments, so what is named here is kept apart."""
        return "-".join([f"py{self.python}", *self.settings.values()])

    @property
    def settings(self) -> dict[str, str]:
        """A wheel is the usual build, and goes without saying."""
        build = "" if self.build is Build.WHEEL else self.build
        settings = {"timer": self.timer, "build": build, "stack": self.stack}
        return {name: value for name, value in settings.items() if value}

    def times_like(self, other: "Series") -> bool:
        """Whether the two can be shown side by side."""
        return (self.machine, self.timer, self.stack) == (other.machine, other.timer, other.stack)

    def __str__(self) -> str:
        return f"{self.machine_name} ({self.env_name})"


@dataclass(frozen=True)
class Record:
    edition: Edition
    series: Series
    measurements: Mapping[Case, Measurement]
    superseded: tuple[Result, ...] = ()
    """Those of another version of their workload or another stack, and a wrong shape's times."""
    extra: Extra = field(default_factory=dict)

    @property
    def results(self) -> list[Result]:
        return [*self.superseded, *self.measurements.items()]

    def host_stacks(self, library: Library) -> list[Stack]:
        """Those that it was measured on. None, of a release that brings a torch of its own."""
        if isinstance(self.edition, Release) and library.torch(self.edition.version):
            return []
        stacks = dict.fromkeys(each.conditions.stack for each in self.measurements.values())
        return [dict(each) for each in stacks if each]

    @property
    def broken(self) -> bool:
        """Every case that applies failed, as when the release does not install or import."""
        outcomes = {each.outcome for each in self.measurements.values()}
        return outcomes - {Outcome.SKIPPED} == {Outcome.FAILED}

    def only(self, cases: Iterable[Case]) -> "Record":
        """This record with just those of the cases that it has, in their order."""
        kept = {case: self.measurements[case] for case in cases if case in self.measurements}
        return replace(self, measurements=kept)

    def with_failures(self, measurements: Mapping[Case, Measurement]) -> "Record":
        failed = {c: each for c, each in measurements.items() if each.outcome is Outcome.FAILED}
        return replace(self, measurements={**self.measurements, **failed})

    def merged(self, other: "Record") -> "Record":
        """The later measurement of each case, unless it is provisional and the earlier is not."""
        whole = replace(self, extra={**other.extra, **self.extra})
        return whole._holding(
            [*self.results, *other.results], {}, [*self.measurements, *other.measurements]
        )

    def claimed_by(self, workloads: Workloads) -> "Record":
        """With each result under its workload's present name, and the present version in front."""
        heirs = {name: spec for name, spec in workloads.items() if spec.former_names}
        if not (heirs or (workloads and self.superseded)):
            return self
        # A result keeps its name if the new one is taken, for one of the two would be lost.
        owners = {(case, each.version): case for case, each in self.results}

        def renamed(case: Case, each: Measurement) -> Case:
            name = present_name(case, heirs)
            return name if owners.setdefault((name, each.version), case) == case else case

        results = [(renamed(case, each), each) for case, each in self.results]
        return self._holding(results, workloads, starmap(renamed, self.measurements.items()))

    def _holding(
        self, results: list[Result], workloads: Workloads, order: Iterable[Case]
    ) -> "Record":
        """Only a later result of the same version, on the same stack, does away with one."""

        def form(case: Case, each: Measurement) -> tuple[str, int]:
            return each.version, len(case.params)

        def is_present(result: Result) -> bool:
            return (spec := workloads.get(result[0].workload)) is not None and spec.made(*result)

        results = sorted(results, key=lambda result: result[1].taken)
        # asv holds one version of a benchmark, with one list of parameters.
        forms = {c.benchmark: form(c, each) for c, each in sorted(results, key=is_present)}
        results.sort(key=lambda result: not result[1].provisional)
        best = {(case, each.version): each for case, each in results}
        current = {c: each for (c, _), each in best.items() if form(c, each) == forms[c.benchmark]}

        # A shape that one run found wrong keeps no time from another.
        wrong = {
            (case.workload, case.params, each.version): each
            for case, each in sorted(current.items())
            if each.outcome is Outcome.WRONG
        }
        for case, each in current.items():
            if each.outcome is Outcome.OK:
                current[case] = wrong.get((case.workload, case.params, each.version), each)

        def kind(case: Case, each: Measurement) -> object:
            return case, _origin(each), each.outcome is Outcome.WRONG

        kept = {
            kind(c, m): (c, m) for c, m in results if not m.provisional or m is best[c, m.version]
        }
        for result in current.items():
            kept.pop(kind(*result), None)
        # The order in which cases were first stored is the order of asv's columns.
        superseded = tuple(sorted(kept.values(), key=lambda result: (result[0], result[1].taken)))
        return replace(self, measurements=current, superseded=superseded).only([*order, *current])

    def appended_to(self, earlier: "Record") -> "Record":
        """This record, with the earlier one's samples put before its own."""
        measurements = dict(self.measurements)
        for case, now in self.measurements.items():
            then = earlier.measurements.get(case)
            if then and now.samples and _origin(then) == _origin(now):
                measurements[case] = replace(
                    now,
                    samples=then.samples + now.samples,
                    disturbances=tuple(sorted({*then.disturbances, *now.disturbances})),
                    provisional=then.provisional and now.provisional,
                )
        return replace(self, measurements=measurements)


def _origin(measurement: Measurement) -> object:
    """Results of one case stand in for each other only if this is equal."""
    return measurement.version, measurement.conditions.stack
