"""Filling a history and confirming its suspects, in the process that has the workspace."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from kernreg.config.acknowledgements import read_acknowledgements
from kernreg.history.ranges import DEFAULT_RANGE, History
from kernreg.history.repository import Repository
from kernreg.jobs.planner import Planner, missing
from kernreg.jobs.ray.cluster import Cluster
from kernreg.jobs.sink import StoreSink
from kernreg.measure.listing import list_cases
from kernreg.measure.session import Session
from kernreg.model.catalog import Catalog
from kernreg.model.measurement import EXIT_STATUS, Case, Purpose
from kernreg.model.record import Record
from kernreg.model.revision import Revision
from kernreg.model.specs import Style, WorkloadSpec
from kernreg.model.timeline import Timeline
from kernreg.patterns import matcher
from kernreg.results.store import Store
from kernreg.results.timelines import stored_timelines
from kernreg.system.terminal import Tracker
from kernreg.verdict.changes import Change
from kernreg.verdict.findings import suspects_in

NEW = "NEW"


class Sweep:
    def __init__(
        self,
        session: Session,
        history: History | Repository,
        tracker: Tracker,
        cluster: Cluster | None = None,
        *,
        force: bool = False,
    ) -> None:
        self.session, self.history, self.patterns = session, history, session.patterns
        self._tracker, self._cluster = tracker, cluster
        self.sink = StoreSink(Store.of(session.library), session.library, force=force)
        self.planner = Planner(session, self.sink, tracker.say)
        self.session.catalog = self.sink.store.use_catalog(self.session.catalog)
        self.acknowledgements = read_acknowledgements(self.session.library.acknowledged)

    def since_last(self, history: History | Repository) -> Sequence[Revision]:
        """Return the revisions of the range NEW."""
        session = self.session
        records = self._of_this_machine(record for _, record in self.sink.store.read_all())
        # Only a cluster's nodes know their timer and their stack.
        records = (r for r in records if self._cluster or r.series == self.planner.series)
        # A comparison of two late versions says nothing of how far the history has come.
        records = (
            record
            for record in records
            if record.series.machine == session.machine.asv_fields()
            if any(result.conditions.run.purpose is Purpose.SCREEN for _, result in record.results)
        )
        cases = list(filter(matcher(self.patterns), session.catalog.cases()))
        return since_last_run(history, records, cases, session.catalog)

    def due(self, revisions: Sequence[Revision]) -> dict[Revision, list[Case]]:
        """Return what `measure` would take. With no results stored, that needs no torch."""
        self.sink.store.benchmarks.check()
        cases, name = self._cases(listed=False), self.session.machine.name
        if not (self.sink.store.folder / name).exists():
            return dict.fromkeys(revisions, cases)
        due = self.planner.plan(self.writable(revisions), cases)
        return {revision: self.planner.missing(revision, cases) for revision in due}

    def measure(self, revisions: Sequence[Revision]) -> list[str]:
        """Measure all that is missing. Return a sentence on each thing that could not be done."""
        session, failures = self.session, []
        list_cases(session, revisions, self._has_run, self.sink.store)
        cases = self._cases(listed=True)
        self.sink.prepare(session.own_catalog(), self.history)
        self.sink.store.use_catalog(session.catalog)
        try:
            if self._cluster:
                failures = self._cluster.run(
                    session, self.sink, self.writable(revisions), cases, {}
                )
            else:
                self.planner.sweep(self.writable(revisions), cases, self._tracker)
        finally:
            self.sink.store.fold_journals()
        return [*failures, *filter(None, [session.catalog.refusal(cases)]), *session.catalog.errors]

    def timelines(self, revisions: Sequence[Revision] = ()) -> list[Timeline]:
        """Return the series that this job has worked on, with the cases that it is about.

        They follow the tracked branch, unless these revisions have left it.
        """
        commits = None
        if (strays := self.strays(revisions)) and isinstance(self.history, Repository):
            commits = self.history.branch_commits(strays[-1].commit)
        stored = stored_timelines(self.session.library, self.sink.store, commits)
        return [t.only(matcher(self.patterns)) for t in stored if t.series in self.sink.series]

    def strays(self, revisions: Sequence[Revision]) -> list[Revision]:
        """Return the commits that are neither on the tracked branch nor tagged."""
        listed = set(self.sink.store.branch.commits())
        return [r for r in revisions if r.is_commit and r not in listed and not r.tag]

    def suspects(self, revisions: Sequence[Revision] = ()) -> list[Change]:
        """Return the suspects that this machine can run, of these revisions or else of all."""
        catalog, found = self.session.catalog, []
        for timeline in self.timelines(revisions):
            places = {revision: at for at, revision in enumerate(timeline.revisions)}
            suspects = suspects_in(timeline, self.acknowledgements)
            found += sorted(suspects, key=lambda change: places[change.after])
        return [
            change
            for change in found
            if change.after in revisions or not revisions
            if change.case.workload in catalog.workloads and not catalog.obstacle(change.case)
        ]

    def confirm(self, revisions: Sequence[Revision] = ()) -> list[str]:
        """Confirm each suspect. Return a sentence on each thing that could not be done.

        A confirmation may be inconclusive, or raise the question whether a step was fixed. So this
        goes on until every suspect has had its confirmation, or two if the first settled nothing.
        """
        failures: list[str] = []
        tried: set[object] = set()
        while True:
            suspects = defaultdict(list)
            for change in self.suspects(revisions):
                again = bool(change.shift and change.shift.confirmations)
                key = change.before, change.after, change.case, again
                if change.before and key not in tried:
                    tried.add(key)
                    suspects[change.before, change.after].append(change.case)
            if not suspects:
                return failures
            try:
                if self._cluster:
                    failures += self._cluster.confirm(self.session, self.sink, suspects)
                else:
                    self.planner.confirm(suspects, self._tracker)
            finally:
                self.sink.store.fold_journals()

    def writable(self, revisions: Sequence[Revision], machine: str = "") -> list[Revision]:
        """Leave out each revision with a stored file that cannot be read, and so not added to."""
        machine = machine or self.session.machine.name
        return [r for r in revisions if all(self.sink.store.all_of(r, machine))]

    def _has_run(self, spec: WorkloadSpec, revision: Revision) -> bool:
        """Return True if its cases in this revision are known from this machine's results."""
        if spec.style is Style.SCRIPT:
            cases = [spec.case(EXIT_STATUS, shape) for shape in spec.exit_status_shapes]
        else:
            cases = [spec.case(spec.metrics[0].name, shape) for shape in spec.shapes]
        records = self._of_this_machine(self.sink.done_anywhere([revision]))
        return bool(cases) and any(not missing(r, cases, self.session.catalog) for r in records)

    def _of_this_machine(self, records: Iterable[Record]) -> Iterator[Record]:
        library = self.session.library
        ours = self.session.machine.name, library.build, library.overrides
        for record in records:
            if (record.series.machine_name, record.series.build, record.series.overrides) == ours:
                yield record

    def _cases(self, *, listed: bool) -> list[Case]:
        cases = self.session.catalog.select(self.patterns, listed=listed)
        if not self.session.machine.gpu:  # On a GPU, the reasons for skipping are worth storing.
            self.session.catalog.require_runnable(cases)
        return cases


def since_last_run(
    history: History | Repository, stored: Iterable[Record], cases: Sequence[Case], catalog: Catalog
) -> Sequence[Revision]:
    """Return the last revision that ran and all after it, or the default range if none has run.

    An interrupted cluster leaves some workloads behind others, so the one furthest behind counts.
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
