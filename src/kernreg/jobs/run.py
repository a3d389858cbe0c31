"""`kernreg run`, as the process that has the workspace sees it."""

from collections.abc import Sequence

from kernreg.config.acknowledgements import read_acknowledgements
from kernreg.history.ranges import History
from kernreg.history.repository import Repository
from kernreg.jobs.planner import Planner, missing, since_last_run
from kernreg.jobs.ray.cluster import Cluster
from kernreg.jobs.sink import StoreSink
from kernreg.measure.listing import list_cases
from kernreg.model.measurement import EXIT_STATUS, Case
from kernreg.model.revision import Revision
from kernreg.model.specs import Style, WorkloadSpec
from kernreg.patterns import matcher
from kernreg.system.terminal import Tracker

NEW = "NEW"


class Run:
    def __init__(
        self, planner: Planner[StoreSink], history: History | Repository, patterns: Sequence[str]
    ) -> None:
        self._planner, self.history, self.patterns = planner, history, patterns
        self.session, self.sink = planner.session, planner.sink
        self.session.patterns = patterns
        self.session.catalog = self.sink.store.claim(self.session.catalog)
        self.acknowledgements = read_acknowledgements(self.session.library.acknowledged)

    def since_last(self, history: History | Repository, *, here: bool) -> Sequence[Revision]:
        """A cluster's nodes are not `here`, and only they know their timer and their stack."""
        session, store = self.session, self.sink.store
        own = session.machine.asv_fields(), session.library.build, session.library.overrides
        records = (
            r
            for _, r in store.each()
            if (r.series.machine, r.series.build, r.series.overrides) == own
        )
        records = (r for r in records if not here or r.series == self._planner.series)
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
        self.sink.store.claim(session.catalog)
        try:
            if cluster:
                failures = cluster.sweep(session, self.sink, self.open(revisions), cases)
            else:
                self._planner.sweep(self.open(revisions), cases, tracker)
        finally:
            self.sink.store.settle()
        return [*failures, *filter(None, [session.catalog.refusal(cases)]), *session.catalog.doubts]

    def open(self, revisions: Sequence[Revision], machine: str = "") -> list[Revision]:
        """A file that cannot be read is left as it is, and so its revision is left out."""
        machine = machine or self.session.machine.name
        return [each for each in revisions if all(self.sink.store.all_of(each, machine))]

    def _has_run(self, spec: WorkloadSpec, revision: Revision) -> bool:
        """On this machine and stack, so that its cases there are known."""
        session = self.session
        if spec.style is Style.SCRIPT:
            cases = [spec.case(EXIT_STATUS, shape) for shape in spec.whole]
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
