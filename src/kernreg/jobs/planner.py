"""What a run has to measure, and in which series. `asv run` and `kernreg run` both go by it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial

from kernreg.history.ranges import DEFAULT_RANGE, History
from kernreg.history.repository import Repository
from kernreg.jobs.sink import ResultSink
from kernreg.measure.session import Session
from kernreg.model.catalog import Catalog
from kernreg.model.measurement import Case
from kernreg.model.record import Record
from kernreg.model.revision import Revision
from kernreg.model.series import Series
from kernreg.report.summary import other_stack


class Planner:
    def __init__(self, session: Session, sink: ResultSink, say: Callable[[str], None]) -> None:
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
        self.session.expect(due)
        return due

    def measure(self, revision: Revision, cases: Sequence[Case]) -> Record:
        """Each case goes to the sink as soon as it is measured."""
        self.sink.begin(self.series)
        record = partial(Record, revision, self.series)
        return record(self.session.measure(revision, cases, lambda m: self.sink.add(record(m))))


def missing(stored: Record, cases: Sequence[Case], catalog: Catalog) -> list[Case]:
    def done(case: Case) -> bool:
        each, spec = stored.measurements.get(case), catalog.workloads[case.workload]
        return each is not None and not each.provisional and spec.made(case, each)

    return [case for case in cases if not done(case)]


def since_last_run(
    history: History | Repository, stored: Iterable[Record], cases: Sequence[Case], catalog: Catalog
) -> Sequence[Revision]:
    """The last that ran, and all after it. Where none has, the default range.

    An interrupted cluster leaves some workloads behind others, so the hindmost counts.
    """
    tip = history.branch if isinstance(history, Repository) else "HEAD"
    all_ = history.branch_commits(tip) if isinstance(history, Repository) else history.revisions
    places = {revision: at for at, revision in enumerate(all_)}
    ran, tried = [], defaultdict(list)
    for record in stored:
        if (at := places.get(record.revision)) is not None:
            asked = record.only(cases)
            for workload in {case.workload for case in asked.measurements}:
                tried[workload].append(at)
            if len(missing(asked, cases, catalog)) < len(cases) and not asked.broken:
                ran.append(at)
    if not ran:
        return history.select(DEFAULT_RANGE.replace("HEAD", tip))
    return all_[min(map(max, [ran, *tried.values()])) :]
