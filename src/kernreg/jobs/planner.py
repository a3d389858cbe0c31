"""What a run has to measure, and in which series. `asv run` and `kernreg run` both go by it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain, groupby
from typing import Generic, TypeVar

from kernreg.environment.machine import usable_cores
from kernreg.errors import InstallError
from kernreg.history.ranges import DEFAULT_RANGE, History
from kernreg.history.repository import Repository
from kernreg.jobs.sink import ResultSink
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
_Sink = TypeVar("_Sink", bound=ResultSink)


class Planner(Generic[_Sink]):
    def __init__(self, session: Session, sink: _Sink, say: Say) -> None:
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
        """Those that lack any of the cases. Several of them are then installed at once."""
        due = [revision for revision in revisions if self.missing(revision, cases)]
        self.session.upcoming = list(due)
        return due

    def sweep(self, revisions: Sequence[Revision], cases: Sequence[Case], tracker: Tracker) -> None:
        """Measure all that is missing, on this machine."""
        session, series = self.session, self.series
        self.sink.begin(series)
        twins = twins_among(session, revisions)
        total = counted(len(revisions), session.library.kind)
        due = self.plan((each for each in revisions if each not in twins), cases)
        said = f"{session.library.name} on {series}: {len(due)} of {total} to measure"
        tracker.say(said + f", and {len(twins)} with the same files as another" * bool(twins))
        self._measure_all(due, cases, tracker)
        for twin, first in twins.items():
            self._copy(first, twin, cases)
        self._measure_all(self.plan(twins, cases), cases, tracker)

        unrated = session.machine.gpu and series.machine_name not in self.sink.rated
        on_gpu = [case for case in cases if session.catalog.workloads[case.workload].on_gpu]
        if unrated and session.catalog.can_run_any(on_gpu) and (peaks := session.peaks()):
            self.sink.rate(series.machine_name, peaks)

    def measure(self, revision: Revision, cases: Sequence[Case]) -> Record:
        """Each case goes to the sink as soon as it is measured."""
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
        if batches := list(self._batches(due, cases)):
            tracker.expect(len(batches))
        for batch in batches:
            with tracker.item(_named(batch)), self.session.turn():
                # Another run may have measured some while this one waited for its turn.
                for left, alike in groupby(batch, lambda each: self.missing(each, cases)):
                    if left:
                        self.session.measure(list(alike), left, keep=self.keep)

    def _copy(self, first: Revision, twin: Revision, cases: Sequence[Case]) -> None:
        wanted = set(self.missing(twin, cases)).difference(self.missing(first, cases))
        copies = {
            case: replace(each, taken_on=each.taken_on or first.commit)
            for case, each in self.sink.done(first, self.series).measurements.items()
            if case in wanted
        }
        if copies:
            self.keep(twin, copies)

    def _batches(self, due: Iterable[Revision], cases: Sequence[Case]) -> Iterator[list[Revision]]:
        """Neighbours that lack the same cases, as many as can be measured at once."""
        for left, group in groupby(due, lambda each: self.missing(each, cases)):
            alike, width = list(group), self._width(left)
            yield from (alike[start : start + width] for start in range(0, len(alike), width))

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
    """Each commit that builds from the same files as an earlier one, with the first of those."""
    firsts: dict[str, Revision] = {}
    twins = {}
    for revision in (each for each in revisions if each.is_commit):
        with suppress(InstallError):
            if (first := firsts.setdefault(session.content(revision), revision)) != revision:
                twins[revision] = first
    return twins


def _named(batch: Sequence[Revision]) -> str:
    return ", ".join([str(batch[0]), *(each.label for each in batch[1:])])


def missing(stored: Record, cases: Sequence[Case], catalog: Catalog) -> list[Case]:
    def done(case: Case) -> bool:
        each, spec = stored.measurements.get(case), catalog.workloads[case.workload]
        return each is not None and not each.provisional and spec.is_current(case, each)

    return [case for case in cases if not done(case)]


def since_last_run(
    history: History | Repository, stored: Iterable[Record], cases: Sequence[Case], catalog: Catalog
) -> Sequence[Revision]:
    """The last that ran, and all after it. Where none has, the default range.

    An interrupted cluster leaves some workloads behind others, so the hindmost counts.
    """
    branch = history.branch_commits(history.branch)
    places = {revision: at for at, revision in enumerate(branch)}
    ran, tried = [], defaultdict(list)
    for record in stored:
        if (at := places.get(record.revision)) is not None:
            asked = record.only(cases)
            for workload in {case.workload for case in asked.measurements}:
                tried[workload].append(at)
            if len(missing(asked, cases, catalog)) < len(cases) and not asked.broken:
                ran.append(at)
    if not ran:
        return history.select(DEFAULT_RANGE.replace("HEAD", history.branch))
    return branch[min(map(max, [ran, *tried.values()])) :]
