"""All that one machine has measured of one release or commit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import starmap

from kernreg.model.measurement import Case, Extra, Measurement, Measurements, Outcome
from kernreg.model.revision import Revision
from kernreg.model.series import Series
from kernreg.model.specs import Workloads, has_free_unit, present_name
from kernreg.model.units import conversion, converted

Result = tuple[Case, Measurement]


@dataclass(frozen=True)
class Record:
    revision: Revision
    series: Series
    measurements: Measurements
    superseded: tuple[Result, ...] = ()
    """Those of another version of their workload or another stack, and a wrong shape's times."""
    extra: Extra = field(default_factory=dict)

    @property
    def results(self) -> list[Result]:
        return [*self.superseded, *self.measurements.items()]

    @property
    def broken(self) -> bool:
        """Every case that applies failed, as when the release does not install or import."""
        outcomes = {each.outcome for each in self.measurements.values()}
        return outcomes - {Outcome.SKIPPED} == {Outcome.FAILED}

    def only(self, cases: Iterable[Case]) -> "Record":
        """This record with just those of the cases that it has, in their order."""
        kept = {case: self.measurements[case] for case in cases if case in self.measurements}
        return replace(self, measurements=kept)

    def merged(self, *others: "Record") -> "Record":
        """The later measurement of each case, unless it is provisional and the earlier is not."""
        records = (self, *others)
        extra = {key: value for each in records[::-1] for key, value in each.extra.items()}
        results = [result for each in records for result in each.results]
        order = (case for each in records for case in each.measurements)
        return replace(self, extra=extra)._holding(results, {}, order)

    def in_units(self, listed: Mapping[str, str], present: Mapping[str, str]) -> "Record":
        """Convert each result to the `present` unit of its benchmark.

        A result that states no unit has the `listed` one. A result that cannot be converted counts
        as another version of its workload, until the workload has a like unit again.
        """

        def in_unit(case: Case, each: Measurement) -> Measurement:
            old = each.unit or listed.get(case.benchmark, "")
            if not (has_free_unit(case) and (new := present.get(case.benchmark, old))):
                return each
            version = each.version.removesuffix(f" in {old}")
            if (factor := conversion(old, new)) is None:
                return replace(each, unit=old, version=f"{version} in {old}")
            samples = tuple(converted(sample, factor) for sample in each.samples)
            return replace(each, unit=new, version=version, samples=samples)

        return replace(
            self,
            measurements={case: in_unit(case, each) for case, each in self.measurements.items()},
            superseded=tuple((case, in_unit(case, each)) for case, each in self.superseded),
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

        def form(case: Case, each: Measurement) -> tuple[str, int, bool]:
            return each.version, len(case.params), case.standalone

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
                    controls=then.controls + now.controls if then.controls and now.controls else (),
                    disturbances=tuple(sorted({*then.disturbances, *now.disturbances})),
                    provisional=then.provisional and now.provisional,
                )
        return replace(self, measurements=measurements)


def _origin(measurement: Measurement) -> object:
    """Results of one case stand in for each other only if this is equal."""
    return measurement.version, measurement.conditions.stack()
