"""All that one machine has measured of one release or commit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from kernreg.environment.machine import Machine
from kernreg.history.ranges import Edition
from kernreg.measure.session import Session
from kernreg.records import Build, Case, Measurement, Outcome, Timer


@dataclass(frozen=True)
class Series:
    """Results are comparable only within one series."""

    machine: Mapping[str, str] = field(hash=False)
    """asv's machine fields."""
    python: str
    timer: Timer
    build: Build = Build.WHEEL

    @classmethod
    def of(cls, session: Session, machine: Machine | None = None) -> "Series":
        fields = (machine or session.machine).asv_fields()
        return cls(fields, session.python, session.timer, session.library.build)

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
        return {"timer": self.timer} | ({} if self.build is Build.WHEEL else {"build": self.build})

    def times_like(self, other: "Series") -> bool:
        """Whether the two can be shown side by side."""
        return (self.machine, self.timer) == (other.machine, other.timer)

    def __str__(self) -> str:
        return f"{self.machine_name} ({self.env_name})"


@dataclass(frozen=True)
class Record:
    edition: Edition
    series: Series
    measurements: Mapping[Case, Measurement]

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
        pairs = [*self.measurements.items(), *other.measurements.items()]
        pairs.sort(key=lambda pair: pair[1].taken)
        # asv holds one version of a benchmark, with one list of parameters: the latest.
        forms = {case.benchmark: (each.version, len(case.params)) for case, each in pairs}
        pairs = [
            (c, each) for c, each in pairs if (each.version, len(c.params)) == forms[c.benchmark]
        ]
        current = dict(sorted(pairs, key=lambda pair: not pair[1].provisional))

        # A shape that one run found wrong keeps no time from another.
        wrong = {
            (case.workload, case.params, each.version): each
            for case, each in sorted(current.items())
            if each.outcome is Outcome.WRONG
        }
        for case, each in current.items():
            if each.outcome is Outcome.OK:
                current[case] = wrong.get((case.workload, case.params, each.version), each)
        # The order in which cases were first stored is the order of asv's columns.
        return replace(self, measurements=current).only([*self.measurements, *other.measurements])

    def appended_to(self, earlier: "Record") -> "Record":
        """This record, with the earlier one's samples put before its own."""
        measurements = dict(self.measurements)
        for case, now in self.measurements.items():
            then = earlier.measurements.get(case)
            if then and now.samples and then.version == now.version:
                measurements[case] = replace(
                    now,
                    samples=then.samples + now.samples,
                    disturbances=tuple(sorted({*then.disturbances, *now.disturbances})),
                    provisional=then.provisional and now.provisional,
                )
        return replace(self, measurements=measurements)
