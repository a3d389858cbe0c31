"""All results that one machine has for one release or commit, and the rules for merging them."""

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
    """The current result of each case, which is the one in asv's columns."""
    superseded: tuple[Result, ...] = ()
    """All other results: those of earlier runs, and those of other versions of a workload."""

    @property
    def results(self) -> list[Result]:
        return [*self.superseded, *self.measurements.items()]

    @property
    def broken(self) -> bool:
        """Whether every case that was not skipped failed, as when the release does not import."""
        outcomes = {result.outcome for result in self.measurements.values()}
        return outcomes - {Outcome.SKIPPED} == {Outcome.FAILED}

    def only(self, cases: Iterable[Case]) -> "Record":
        """Return this record with only the given cases, in the given order."""
        kept = {case: self.measurements[case] for case in cases if case in self.measurements}
        return replace(self, measurements=kept)

    def merged(self, *others: "Record") -> "Record":
        records = (self, *others)
        results = [result for record in records for result in record.results]
        order = (case for record in records for case in record.measurements)
        return self._rebuilt(results, {}, order)

    def after_run(self, fresh: "Record") -> "Record":
        """Merge for the report of a run, which shows the run's failures even if provisional."""
        merged, results = self.merged(fresh), fresh.measurements.items()
        failed = {case: result for case, result in results if result.outcome is Outcome.FAILED}
        return replace(merged, measurements={**merged.measurements, **failed})

    def in_units(self, listed: Mapping[str, str], present: Mapping[str, str]) -> "Record":
        """Convert each result to the `present` unit of its benchmark.

        A result that states no unit has the `listed` one. A result that cannot be converted counts
        as another version of its workload, until the workload has a compatible unit again.
        """

        def convert(case: Case, result: Measurement) -> Measurement:
            old = result.unit or listed.get(case.benchmark, "")
            if not (has_free_unit(case) and (new := present.get(case.benchmark, old))):
                return result
            version = result.version.removesuffix(f" in {old}")
            if (factor := conversion(old, new)) is None:
                return replace(result, unit=old, version=f"{version} in {old}")
            samples = tuple(converted(sample, factor) for sample in result.samples)
            return replace(result, unit=new, version=version, samples=samples)

        current = {case: convert(case, result) for case, result in self.measurements.items()}
        superseded = tuple((case, convert(case, result)) for case, result in self.superseded)
        return replace(self, measurements=current, superseded=superseded)

    def claimed_by(self, workloads: Workloads) -> "Record":
        """Move results to their workloads' present names, and prefer their present versions."""
        renamed = {name: spec for name, spec in workloads.items() if spec.former_names}
        if not (renamed or (workloads and self.superseded)):
            return self
        # A result keeps its old name if the new one is taken, since one of the two would be lost.
        owners = {(case, result.version): case for case, result in self.results}

        def rename(case: Case, result: Measurement) -> Case:
            name = present_name(case, renamed)
            return name if owners.setdefault((name, result.version), case) == case else case

        results = [(rename(case, result), result) for case, result in self.results]
        return self._rebuilt(results, workloads, starmap(rename, self.measurements.items()))

    def _rebuilt(
        self, results: list[Result], workloads: Workloads, order: Iterable[Case]
    ) -> "Record":
        """Return a record of these results, in which the latest result of each case is current.

        A provisional result never displaces a final one, and is dropped once there is a better one.
        """

        def form(case: Case, result: Measurement) -> tuple[str, int, bool]:
            return result.version, len(case.params), case.standalone

        def is_present(result: Result) -> bool:
            return (spec := workloads.get(result[0].workload)) is not None and spec.is_current(
                *result
            )

        results = sorted(results, key=lambda result: result[1].taken)
        # asv's columns hold one version of a benchmark, with one list of parameters. Choose the
        # workload's present version, or else the one that was measured last.
        forms = {c.benchmark: form(c, result) for c, result in sorted(results, key=is_present)}
        results.sort(key=lambda result: not result[1].provisional)
        best = {(case, result.version): result for case, result in results}
        current = {c: m for (c, _), m in best.items() if form(c, m) == forms[c.benchmark]}

        # If any run found a shape's output wrong, the times that other runs took of it are hidden.
        wrong = {_shape(*result): result[1] for result in _still_wrong(results)}
        for case, result in current.items():
            if result.outcome is Outcome.OK:
                current[case] = wrong.get(_shape(case, result), result)

        kept = {
            _identity(case, result): (case, result)
            for case, result in results
            if not result.provisional or result is best[case, result.version]
        }
        for shown in current.items():
            kept.pop(_identity(*shown), None)
        # The order in which cases were first stored is the order of asv's columns.
        superseded = tuple(sorted(kept.values(), key=lambda result: (result[0], result[1].taken)))
        return replace(self, measurements=current, superseded=superseded).only([*order, *current])

    def appended_to(self, earlier: "Record") -> "Record":
        """Return this record with the earlier record's samples put before its own."""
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
    """A run may store a case again, with more samples or a fuller reason. That is one result."""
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
        old, new = ((side.workloads, side.versions, side.env) for side in (then, now))
        return passed.taken > wrong.taken and then.card == now.card and old != new

    for case, result in results:
        if result.outcome is Outcome.WRONG and not any(
            clears(passed, result) for passed in passes[_shape(case, result)]
        ):
            yield case, result
