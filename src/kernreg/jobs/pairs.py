"""Measuring two releases or commits side by side, judging them, and storing the results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property

from kernreg.errors import Fault, InstallError, KernregError, explained
from kernreg.history.ranges import History
from kernreg.history.repository import Repository
from kernreg.jobs.planner import Planner
from kernreg.jobs.sink import StoreSink
from kernreg.measure.listing import list_cases
from kernreg.measure.session import Session
from kernreg.model.measurement import Case, Measurement, Outcome, Purpose
from kernreg.model.record import Record
from kernreg.model.revision import Revision
from kernreg.model.series import Series
from kernreg.model.timeline import Timeline
from kernreg.results.definitions import definitions_of, parse_definitions
from kernreg.results.store import Store
from kernreg.results.timelines import empty_timeline, points_of
from kernreg.system.terminal import remark
from kernreg.text import counted
from kernreg.verdict.changes import Change, Verdict
from kernreg.verdict.judge import Judge

# Such a function picks the cases that need a confirmation, from the verdicts so far.
Undecided = Callable[[Sequence[Change]], list[Case]]


def unsure_cases(changes: Sequence[Change]) -> list[Case]:
    return [c.case for c in changes if c.shift and c.shift.verdict is Verdict.UNSURE]


class SideBySide(ABC):
    """Measures two versions in turns and judges them, with a library's workloads or a program."""

    cases: Sequence[Case]
    timeline: Timeline
    """This timeline has no points. Budgets count only if it is given their workloads."""
    _series: Series
    _rounds: int

    def judge(
        self,
        base: Revision,
        head: Revision,
        cases: Sequence[Case],
        undecided: Undecided = unsure_cases,
    ) -> list[Change]:
        """Compare the two, and confirm what that leaves undecided.

        A head whose build fails has failed every case. Any other InstallError is raised.
        """
        self._install(base, cases)
        error = self.install_error(head, cases)
        if error and not (error.log and error.fault is Fault.LIBRARY):
            raise error
        sides, due, purpose = (base, head), cases, Purpose.COMPARISON
        records = self._known(sides)
        for _ in range(self._rounds):
            records = list(map(Record.after_run, records, self._measure(sides, due, purpose)))
            then, now = map(points_of, records)
            judged = (Judge(self.timeline, case)(then[case], now[case]) for case in cases)
            changes, purpose = list(filter(None, judged)), Purpose.CONFIRMATION
            if not (due := undecided(changes)):
                break
        return changes

    def install_error(self, revision: Revision, cases: Sequence[Case]) -> InstallError | None:
        try:
            self._install(revision, cases)
        except InstallError as error:
            return error
        return None

    @abstractmethod
    def measure_alone(self, revision: Revision, case: Case, *, quick: bool = False) -> Measurement:
        """Measure one case without storing it. With `quick`, take only one sample."""

    @abstractmethod
    def _install(self, revision: Revision, cases: Sequence[Case]) -> None: ...

    def _known(self, sides: Sequence[Revision]) -> list[Record]:
        """Return what has been measured of the two before."""
        return [Record(side, self._series, {}) for side in sides]

    @abstractmethod
    def _measure(
        self, sides: Sequence[Revision], cases: Sequence[Case], purpose: Purpose
    ) -> list[Record]: ...


class Pairs(SideBySide):
    """Measures the workloads of a library."""

    def __init__(
        self, session: Session, history: History | Repository, ends: Sequence[Revision], rounds: int
    ) -> None:
        self.session, self._history, self._rounds = session, history, rounds
        sides = (session.library.overridden(end.overrides) for end in ends)
        session.suites.torch_varies |= any(side.may_replace_torch for side in sides)
        list_cases(session, ends)
        catalog = session.catalog
        asked = catalog.select(session.patterns)
        catalog.require_runnable(asked)
        self.cases = [case for case in asked if not catalog.obstacle(case)]

        self.store = Store.of(session.library)
        self._sink = StoreSink(self.store, session.library)
        self._planner = Planner(session, self._sink, remark)
        self._series = self._planner.series if self.is_kept(ends) else session.series
        definitions = parse_definitions(definitions_of(catalog.workloads))
        self.timeline = empty_timeline(session.library, self._series, definitions)

    def measure_alone(self, revision: Revision, case: Case, *, quick: bool = False) -> Measurement:
        return self.session.measure([revision], [case], quick=quick)[0][case]

    def _install(self, revision: Revision, cases: Sequence[Case]) -> None:
        self.session.install(revision, cases)

    def _known(self, sides: Sequence[Revision]) -> list[Record]:
        if self.is_kept(sides):
            return [self.store.get(side, self._series) for side in sides]
        return super()._known(sides)

    def is_kept(self, sides: Sequence[Revision]) -> bool:
        """Return True if both are versions of the history, and it can take their results."""
        if sides[0] == sides[1] or any(side.overrides for side in sides):
            return False
        in_history = all(not side.is_commit or side in self._tracked_commits for side in sides)
        if not (in_history and self._store_is_ready):
            return False
        return all(all(self.store.all_of(side, self.session.machine.name)) for side in sides)

    @cached_property
    def _tracked_commits(self) -> set[Revision]:
        history = self._history
        tags = history.tags if isinstance(history, Repository) else ()
        return {*history.branch_commits(history.branch), *tags}

    @cached_property
    def _store_is_ready(self) -> bool:
        """A verdict is worth having even where it cannot be stored."""
        try:
            self._sink.begin(self._planner.series)
            self._sink.prepare(self.session.own_catalog(), self._history)
        except (KernregError, OSError) as error:
            remark(f"These measurements are not stored. {explained(error)}")
            return False
        self.store.use_catalog(self.session.catalog)
        return True

    def _measure(
        self, sides: Sequence[Revision], cases: Sequence[Case], purpose: Purpose
    ) -> list[Record]:
        kept = self.is_kept(sides)
        if purpose is Purpose.COMPARISON:
            cases = self.session.catalog.with_supporting(cases)
        doing = "Measuring" if purpose is Purpose.COMPARISON else "Confirming"
        self.session.progress(f"{doing} {counted(len(cases), 'case')} of {sides[0]} and {sides[1]}")
        keep = self._planner.keep if kept else None
        try:
            measured = self.session.measure(sides, cases, purpose, keep)
        finally:
            if kept:
                self.store.fold_journals()
        results = [result for side in measured for result in side.values()]
        if all(result.outcome is Outcome.SKIPPED for result in results):
            reasons = "; ".join(dict.fromkeys(result.reason for result in results))
            raise KernregError(
                f"No case ran on {sides[0]} or {sides[1]}: {reasons}. Name other cases."
            )
        return [Record(side, self._series, measured[at]) for at, side in enumerate(sides)]
