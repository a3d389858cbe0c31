"""Choosing which revisions and cases to measure together, for `asv run`, `kernreg run` and Ray."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, groupby

from kernreg.environment.machine import usable_cores
from kernreg.errors import InstallError
from kernreg.jobs.sink import RelaySink, StoreSink
from kernreg.measure.pool import MOST_WORKERS
from kernreg.measure.session import Session
from kernreg.model.catalog import Catalog
from kernreg.model.measurement import Case, Measurements, Purpose
from kernreg.model.record import Record
from kernreg.model.revision import Revision
from kernreg.model.series import Series
from kernreg.report.summary import other_stack
from kernreg.system.terminal import Say, Tracker
from kernreg.text import counted

# The cases that wait for a confirmation, by their two revisions.
Suspects = Mapping[tuple[Revision, Revision], Sequence[Case]]
# A worker's CUDA context takes about a quarter of this, and the rest is left for its inputs.
_GPU_BYTES_OF_A_WORKER = 2 << 30


class Planner:
    def __init__(self, session: Session, sink: StoreSink | RelaySink, say: Say) -> None:
        self.session, self.sink, self._say = session, sink, say

    @cached_property
    def series(self) -> Series:
        stack, stored = self.session.stack, self.sink.stacks
        if (series := self.session.series.on(stack, stored)).stack:
            self._say(other_stack(stack, series, stored))
        return series

    def missing(self, revision: Revision, cases: Sequence[Case]) -> list[Case]:
        return missing(self.sink.done(revision, self.series), cases, self.session.catalog)

    def plan(self, revisions: Iterable[Revision], cases: Sequence[Case]) -> list[Revision]:
        """Return the revisions that lack any of the cases, and have them installed ahead."""
        due = [revision for revision in revisions if self.missing(revision, cases)]
        self.session.upcoming = list(due)
        return due

    def sweep(self, revisions: Sequence[Revision], cases: Sequence[Case], tracker: Tracker) -> None:
        """Measure all that is missing, on this machine."""
        session, series = self.session, self.series
        self.sink.begin(series)
        twins = twins_among(session, revisions)
        total = counted(len(revisions), session.library.kind)
        due = self.plan((revision for revision in revisions if revision not in twins), cases)
        copied = f", and {len(twins)} with the same files as another" if twins else ""
        tracker.say(f"{session.library.name} on {series}: {len(due)} of {total} to measure{copied}")
        self._measure_all(due, cases, tracker)
        for twin, first in twins.items():
            self._copy(first, twin, cases)
        self._measure_all(self.plan(twins, cases), cases, tracker)

        unrated = session.machine.gpu and series.machine_name not in self.sink.rated
        on_gpu = [case for case in cases if session.catalog.workloads[case.workload].on_gpu]
        if unrated and session.catalog.can_run_any(on_gpu) and (peaks := session.peaks()):
            self.sink.rate(series.machine_name, peaks)

    def measure(self, revision: Revision, cases: Sequence[Case]) -> Record:
        """Measure one revision, whatever is stored of it."""
        self.sink.begin(self.series)
        (measured,) = self.session.measure([revision], cases, keep=self.keep)
        return Record(revision, self.series, measured)

    def confirm(self, suspects: Suspects, tracker: Tracker) -> None:
        """Measure each pair again, side by side and in new processes, for its suspected cases."""
        self.sink.begin(self.series)
        runs: list[dict[Revision, list[Case]]] = []
        for pair, cases in suspects.items():
            try:
                for revision in pair:
                    self.session.install(revision, cases)
            except InstallError as error:
                tracker.say(f"The suspects of {_named(pair)} stay unconfirmed. {error}")
                continue
            last = runs[-1] if runs else {}
            joined = {*last, *pair}, chain(cases, *last.values())
            if not (last and self._can_confirm_together(*joined)):
                runs.append(last := {})
            for revision in pair:
                last.setdefault(revision, []).extend(cases)

        tracker.expect(len(runs))
        for run in runs:
            cases = sorted({*chain(*run.values())}, key=lambda case: (case.workload, case))
            with tracker.item(f"{_named(list(run))}: confirming {counted(len(cases), 'case')}"):
                self.session.measure(list(run), cases, Purpose.CONFIRMATION, self.keep, only=run)

    def keep(self, revision: Revision, measured: Measurements) -> None:
        self.sink.add(Record(revision, self.series, measured))

    def _measure_all(
        self, due: Sequence[Revision], cases: Sequence[Case], tracker: Tracker
    ) -> None:
        """Neighbours that lack the same cases share a run, as far as there are cores for them."""
        lacking, batches = partial(self.missing, cases=cases), []
        for left, group in groupby(due, lacking):
            alike, width = list(group), self._width(left)
            batches += [alike[start : start + width] for start in range(0, len(alike), width)]
        if batches:
            tracker.expect(len(batches))
        for batch in batches:
            with tracker.item(_named(batch)), self.session.turn():
                # Another run may have measured some while this one waited for its turn.
                for left, group in groupby(batch, lacking):
                    if left:
                        self.session.measure(list(group), left, keep=self.keep)

    def _copy(self, first: Revision, twin: Revision, cases: Sequence[Case]) -> None:
        wanted = set(self.missing(twin, cases)).difference(self.missing(first, cases))
        copies = {
            case: replace(result, taken_on=result.taken_on or first.commit)
            for case, result in self.sink.done(first, self.series).measurements.items()
            if case in wanted
        }
        if copies:
            self.keep(twin, copies)

    def _width(self, cases: Iterable[Case]) -> int:
        """Return how many revisions to measure at once. Each of their workers needs a core."""
        catalog = self.session.catalog
        specs = [catalog.workloads[case.workload] for case in cases if not catalog.obstacle(case)]
        if not any(spec.compile_ahead for spec in specs):
            return 1
        return max(1, min(usable_cores(), MOST_WORKERS) // max(spec.processes for spec in specs))

    def _can_confirm_together(self, revisions: Collection[Revision], cases: Iterable[Case]) -> bool:
        """Starting workers is most of a confirmation, so pairs share a run where there is room."""
        specs = [self.session.catalog.workloads[case.workload] for case in cases]
        processes = max(spec.sampled_for(Purpose.CONFIRMATION).processes for spec in specs)
        memory = self.session.machine.gpu and self.session.machine.gpu.memory
        room = min(2 * usable_cores(), 2 * MOST_WORKERS, (memory or 0) // _GPU_BYTES_OF_A_WORKER)
        return all(spec.compile_ahead for spec in specs) and len(revisions) * processes <= room


def twins_among(session: Session, revisions: Iterable[Revision]) -> dict[Revision, Revision]:
    """Map each commit that builds from the same files as earlier ones to the first of those."""
    firsts: dict[str, Revision] = {}
    twins = {}
    for revision in (revision for revision in revisions if revision.is_commit):
        with suppress(InstallError):
            if (first := firsts.setdefault(session.content(revision), revision)) != revision:
                twins[revision] = first
    return twins


def _named(batch: Sequence[Revision]) -> str:
    return ", ".join([str(batch[0]), *(revision.label for revision in batch[1:])])


def missing(stored: Record, cases: Sequence[Case], catalog: Catalog) -> list[Case]:
    def done(case: Case) -> bool:
        result, spec = stored.measurements.get(case), catalog.workloads[case.workload]
        return result is not None and not result.provisional and spec.is_current(case, result)

    return [case for case in cases if not done(case)]
