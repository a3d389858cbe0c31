"""Measuring two releases or commits side by side, until their verdicts are settled."""

import itertools
from collections.abc import Callable, Sequence

from kernreg.errors import KernregError
from kernreg.history.ranges import Edition
from kernreg.measure.session import Session
from kernreg.records import Case, Outcome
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
        definitions = parse_definitions(definitions_of(catalog))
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
        """Raises InstallError if either does not install."""
        editions = (base, head)
        ways = itertools.cycle((1, -1))  # they take turns to go first

        def measure(cases: Sequence[Case]) -> list[Record]:
            self._say(f"Measuring {counted(len(cases), 'case')} of {base} and {head}")
            way = next(ways)
            taken = zip(
                editions, self.session.interleave(editions[::way], cases)[::way], strict=True
            )
            records = [Record(each, self._series, measurements) for each, measurements in taken]
            require_sound(records[0])
            return records

        workloads = self.session.catalog.workloads if budgets else {}
        judge = Judge(self.timeline, workloads, len(cases))
        return settle(measure, cases, judge, self._rounds, unsettled)

    def judge_apart(self, base: Edition, head: Edition, cases: Sequence[Case]) -> list[Change]:
        """For a head that does not install, and so fails every case."""
        records = [Record(e, self._series, self.session.measure(e, cases)) for e in (base, head)]
        require_sound(records[0])
        return Judge(self.timeline, {}, len(cases)).changes(*records)


def require_sound(base: Record) -> None:
    failed = [each for each in base.measurements.values() if each.outcome is Outcome.FAILED]
    if base.broken and all(each.provisional for each in failed):
        raise KernregError(
            f"There is nothing to compare with, for no kernel of {base.edition} ran. Mend that or "
            f"name another base. {' '.join(dict.fromkeys(each.reason for each in failed))}"
        )
