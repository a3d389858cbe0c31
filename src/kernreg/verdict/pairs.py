"""Measuring two releases or commits side by side, until their verdicts are settled."""

import itertools
from collections.abc import Callable, Sequence

from kernreg.errors import InstallError, KernregError
from kernreg.history.ranges import Edition
from kernreg.measure.session import Session
from kernreg.records import Case, Fault, Outcome
from kernreg.results.definitions import definitions_of, parse_definitions
from kernreg.results.record import Record, Series
from kernreg.results.timeline import Timeline
from kernreg.text import counted
from kernreg.verdict.changes import Change
from kernreg.verdict.compare import Judge, Unsettled, settle, unsure_cases


class Pairs:
    def __init__(
        self, session: Session, patterns: Sequence[str], rounds: int, say: Callable[[str], None]
    ) -> None:
        self.session, self._rounds, self._say = session, rounds, say
        catalog = session.catalog
        asked = catalog.select(patterns)
        catalog.require_runnable(asked)
        self.cases = [case for case in asked if not catalog.obstacle(case)]
        self._series = Series.of(session)
        definitions = parse_definitions(definitions_of(catalog.workloads))
        self.timeline = Timeline.of(session.library, self._series, definitions)

    def judge(
        self,
        base: Edition,
        head: Edition,
        cases: Sequence[Case],
        *,
        budgets: bool = False,
        unsettled: Unsettled = unsure_cases,
    ) -> list[Change]:
        """A head whose build fails has failed every case. Any other InstallError is raised."""
        editions = (base, head)
        self.session.subject(base)
        if error := self.install_error(head):
            if not error.log or error.fault is not Fault.LIBRARY:
                raise error
            apart = [Record(e, self._series, self.session.measure(e, cases)) for e in editions]
            require_sound(apart[0])
            return Judge(self.timeline, {}, len(cases)).changes(*apart)
        ways = itertools.cycle((1, -1))  # they take turns to go first

        def measure(cases: Sequence[Case]) -> list[Record]:
            self._say(f"Measuring {counted(len(cases), 'case')} of {base} and {head}")
            way = next(ways)
            taken = zip(
                editions, self.session.interleave(editions[::way], cases)[::way], strict=True
            )
            records = [Record(each, self._series, measurements) for each, measurements in taken]
            require_sound(records[0])
            _require_any(records)
            return records

        workloads = self.session.catalog.workloads if budgets else {}
        judge = Judge(self.timeline, workloads, len(cases))
        return settle(measure, cases, judge, self._rounds, unsettled)

    def install_error(self, edition: Edition) -> InstallError | None:
        try:
            self.session.subject(edition)
        except InstallError as error:
            return error
        return None


def _require_any(records: Sequence[Record]) -> None:
    measured = [each for record in records for each in record.measurements.values()]
    if all(each.outcome is Outcome.SKIPPED for each in measured):
        raise KernregError(
            f"No case ran on {records[0].edition} or {records[1].edition}: "
            f"{'; '.join(dict.fromkeys(each.reason for each in measured))}. Name other cases."
        )


def require_sound(base: Record) -> None:
    failed = [each for each in base.measurements.values() if each.outcome is Outcome.FAILED]
    if base.broken and all(each.provisional for each in failed):
        raise KernregError(
            f"There is nothing to compare with, for no kernel of {base.edition} ran. Mend that or "
            f"name another base. {' '.join(dict.fromkeys(each.reason for each in failed))}"
        )
