"""All that one machine has measured of one release or commit."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import starmap

from kernreg.model.measurement import Case, Measurement, Measurements, Outcome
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
    """The result that stands for each case, which is the one that asv is shown."""
    superseded: tuple[Result, ...] = ()
    """All other results: those of earlier runs, and of other versions of their workloads."""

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
        """Return a record with the results of them all."""
        records = (self, *others)
        results = [result for each in records for result in each.results]
        order = (case for each in records for case in each.measurements)
        return self._holding(results, {}, order)

    def after_run(self, fresh: "Record") -> "Record":
        """As `merged`, for the report of a run, which must show even its provisional failures."""
        merged, results = self.merged(fresh), fresh.measurements.items()
        failed = {case: result for case, result in results if result.outcome is Outcome.FAILED}
        return replace(merged, measurements={**merged.measurements, **failed})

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
        """Return a record of these results, in which the latest of each case stands for it.

        A provisional result is kept only for as long as its case has no better one.
        """

        def form(case: Case, result: Measurement) -> tuple[str, int, bool]:
            return result.version, len(case.params), case.standalone

        def is_present(result: Result) -> bool:
            return (spec := workloads.get(result[0].workload)) is not None and spec.is_current(
                *result
            )

        results = sorted(results, key=lambda result: result[1].taken)
        # asv holds one version of a benchmark, with one list of parameters.
        forms = {c.benchmark: form(c, result) for c, result in sorted(results, key=is_present)}
        results.sort(key=lambda result: not result[1].provisional)
        best = {(case, result.version): result for case, result in results}
        current = {c: m for (c, _), m in best.items() if form(c, m) == forms[c.benchmark]}

        # A shape that any run found wrong keeps no time from another.
        wrong = {_shape(*result): result[1] for result in _still_wrong(results)}
        for case, result in current.items():
            if result.outcome is Outcome.OK:
                current[case] = wrong.get(_shape(case, result), result)

        kept = {
            _identity(case, result): (case, result)
            for case, result in results
            if not result.provisional or result is best[case, result.version]
        }
        for standing in current.items():
            kept.pop(_identity(*standing), None)
        # The order in which cases were first stored is the order of asv's columns.
        superseded = tuple(sorted(kept.values(), key=lambda result: (result[0], result[1].taken)))
        return replace(self, measurements=current, superseded=superseded).only([*order, *current])

    def appended_to(self, earlier: "Record") -> "Record":
        """This record, with the earlier one's samples put before its own."""
        measurements = dict(self.measurements)
        for case, now in self.measurements.items():
            then = earlier.measurements.get(case)
            if then and now.samples and then.origin == now.origin:
                measurements[case] = replace(
                    now,
                    samples=then.samples + now.samples,
                    controls=then.controls + now.controls if then.controls and now.controls else (),
                    disturbances=tuple(sorted({*then.disturbances, *now.disturbances})),
                    provisional=then.provisional and now.provisional,
                )
        return replace(self, measurements=measurements)


def _shape(case: Case, result: Measurement) -> object:
    return case.workload, case.params, result.version


def _identity(case: Case, result: Measurement) -> object:
    """A run may store a case again, with more samples or a fuller reason. It is one result."""
    run = result.conditions.run.id or (result.taken, result.samples)
    return case, result.version, result.outcome, run


def _still_wrong(results: list[Result]) -> Iterator[Result]:
    """Yield the wrong outputs that no later pass clears.

    A kernel may be wrong on one card, or one time in ten. So a pass counts only if it was on the
    same card, after a change to the workloads, the packages or the variables.
    """
    passes = defaultdict(list)
    for case, result in results:
        if result.outcome is Outcome.OK:
            passes[_shape(case, result)].append(result)

    def clears(passed: Measurement, wrong: Measurement) -> bool:
        then, now = wrong.conditions, passed.conditions
        changed = (then.workloads, then.versions, then.env) != (
            now.workloads,
            now.versions,
            now.env,
        )
        return passed.taken > wrong.taken and then.card == now.card and changed

    for case, result in results:
        if result.outcome is Outcome.WRONG and not any(
            clears(passed, result) for passed in passes[_shape(case, result)]
        ):
            yield case, result
