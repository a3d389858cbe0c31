"""Filling a history and confirming its suspects, in the process that has the workspace."""

from collections import defaultdict
from collections.abc import Sequence

from kernreg.config.acknowledgements import read_acknowledgements
from kernreg.history.ranges import History
from kernreg.history.repository import Repository
from kernreg.jobs.planner import Planner, missing, since_last_run
from kernreg.jobs.ray.cluster import Cluster
from kernreg.jobs.sink import StoreSink
from kernreg.measure.listing import list_cases
from kernreg.model.measurement import EXIT_STATUS, Case, Measurement, Purpose
from kernreg.model.revision import Revision
from kernreg.model.specs import Style, WorkloadSpec
from kernreg.model.timeline import Timeline
from kernreg.patterns import matcher
from kernreg.results.timelines import stored_timelines
from kernreg.system.terminal import Tracker
from kernreg.verdict.changes import Change
from kernreg.verdict.findings import suspects_in

NEW = "NEW"


class Sweep:
    def __init__(
        self, planner: Planner[StoreSink], history: History | Repository, patterns: Sequence[str]
    ) -> None:
        self._planner, self.history, self.patterns = planner, history, patterns
        self.session, self.sink = planner.session, planner.sink
        self.session.patterns = patterns
        self.session.catalog = self.sink.store.use_catalog(self.session.catalog)
        self.acknowledgements = read_acknowledgements(self.session.library.acknowledged)

    def since_last(self, history: History | Repository, *, here: bool) -> Sequence[Revision]:
        """A cluster's nodes are not `here`, and only they know their timer and their stack."""
        session, store = self.session, self.sink.store
        own = session.machine.asv_fields(), session.library.build, session.library.overrides
        records = (
            r
            for _, r in store.read_all()
            if (r.series.machine, r.series.build, r.series.overrides) == own
        )
        records = (r for r in records if not here or r.series == self._planner.series)
        # A comparison of two late versions says nothing of how far the history has come.
        records = (r for r in records if any(_is_screen(result) for _, result in r.results))
        cases = list(filter(matcher(self.patterns), session.catalog.cases()))
        return since_last_run(history, records, cases, session.catalog)

    def due(self, revisions: Sequence[Revision]) -> dict[Revision, list[Case]]:
        """What `measure` would take. A machine with no results is not asked for its series."""
        self.sink.store.benchmarks.check()
        cases, name = self._cases(listed=False), self.session.machine.name
        if not (self.sink.store.folder / name).exists():
            return dict.fromkeys(revisions, cases)
        due = self._planner.plan(self.open(revisions), cases)
        return {revision: self._planner.missing(revision, cases) for revision in due}

    def measure(
        self, revisions: Sequence[Revision], cluster: Cluster | None, tracker: Tracker
    ) -> list[str]:
        """Returns a sentence on each thing that could not be done."""
        session, failures = self.session, []
        list_cases(session, revisions, self._has_run, self.sink.store)
        cases = self._cases(listed=True)
        self.sink.prepare(session.own_catalog(), self.history)
        self.sink.store.use_catalog(session.catalog)
        try:
            if cluster:
                failures = cluster.sweep(session, self.sink, self.open(revisions), cases)
            else:
                self._planner.sweep(self.open(revisions), cases, tracker)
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
        listed = set(self.sink.store.branch.commits())
        return [r for r in revisions if r.is_commit and r not in listed and not r.tag]

    def suspects(self, revisions: Sequence[Revision] = ()) -> list[Change]:
        """Return those that end at these revisions, or at any, and that this machine can run."""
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

    def confirm(
        self, revisions: Sequence[Revision], cluster: Cluster | None, tracker: Tracker
    ) -> list[str]:
        """Confirm each suspect. Returns a sentence on each thing that could not be done.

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
                if cluster:
                    failures += cluster.confirm(self.session, self.sink, suspects)
                else:
                    self._planner.confirm(suspects, tracker)
            finally:
                self.sink.store.fold_journals()

    def open(self, revisions: Sequence[Revision], machine: str = "") -> list[Revision]:
        """A file that cannot be read is left as it is, and so its revision is left out."""
        machine = machine or self.session.machine.name
        return [each for each in revisions if all(self.sink.store.all_of(each, machine))]

    def _has_run(self, spec: WorkloadSpec, revision: Revision) -> bool:
        """On this machine and stack, so that its cases there are known."""
        session = self.session
        if spec.style is Style.SCRIPT:
            cases = [spec.case(EXIT_STATUS, shape) for shape in spec.exit_status_shapes]
        else:
            cases = [spec.case(spec.metrics[0].name, shape) for shape in spec.shapes]
        own = session.machine.name, session.library.build, session.library.overrides
        return bool(cases) and any(
            not missing(each, cases, session.catalog)
            for each in self.sink.done_anywhere([revision])
            if (each.series.machine_name, each.series.build, each.series.overrides) == own
        )

    def _cases(self, *, listed: bool) -> list[Case]:
        cases = self.session.catalog.select(self.patterns, listed=listed)
        if not self.session.machine.gpu:  # of a GPU it is worth storing that it will not do
            self.session.catalog.require_runnable(cases)
        return cases


def _is_screen(result: Measurement) -> bool:
    return result.conditions.run.purpose is Purpose.SCREEN
