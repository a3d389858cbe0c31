"""Measuring two releases or commits side by side, until their verdicts are settled."""

import itertools
from collections.abc import Sequence

from kernreg.errors import Fault, InstallError, KernregError
from kernreg.measure.listing import list_cases
from kernreg.measure.session import Session
from kernreg.model.measurement import Case, Outcome
from kernreg.model.record import Record
from kernreg.model.revision import Revision
from kernreg.model.specs import Workloads
from kernreg.results.definitions import definitions_of, parse_definitions
from kernreg.results.timelines import empty_timeline
from kernreg.text import counted
from kernreg.verdict.changes import Change
from kernreg.verdict.compare import Judge, Unsettled, require_sound, settle


class Pairs:
    def __init__(
        self, session: Session, ends: Sequence[Revision], patterns: Sequence[str], rounds: int
    ) -> None:
        self.session, self._rounds = session, rounds
        session.patterns, session.named = patterns, ends
        sides = (session.library.overridden(end.overrides) for end in ends)
        session.suites.torch_varies |= any(side.may_replace_torch for side in sides)
        session.announce(ends)
        list_cases(session, ends)
        catalog = session.catalog
        asked = catalog.select(patterns)
        catalog.require_runnable(asked)
        self.cases = [case for case in asked if not catalog.obstacle(case)]
        self._series = session.series
        self.budgeted: Workloads = {}
        """The workloads whose budgets count."""
        definitions = parse_definitions(definitions_of(catalog.workloads))
        self.timeline = empty_timeline(session.library, self._series, definitions)

    def judge(
        self, base: Revision, head: Revision, cases: Sequence[Case], unsettled: Unsettled
    ) -> list[Change]:
        """A head whose build fails has failed every case. Any other InstallError is raised."""
        revisions = (base, head)
        self.session.suites.installed(base)
        if error := self.install_error(head):
            if not error.log or error.fault is not Fault.LIBRARY:
                raise error
            apart = [Record(e, self._series, self.session.measure(e, cases)) for e in revisions]
            require_sound(apart[0])
            return Judge(self.timeline, {}, len(cases)).changes(*apart)
        ways = itertools.cycle((1, -1))  # they take turns to go first

        def measure(cases: Sequence[Case]) -> list[Record]:
            self.session.progress(f"Measuring {counted(len(cases), 'case')} of {base} and {head}")
            way, supported = next(ways), self.session.catalog.with_supporting(cases)
            taken = self.session.interleave(revisions[::way], supported)[::way]
            records = [Record(r, self._series, m) for r, m in zip(revisions, taken, strict=True)]
            require_sound(records[0])
            _require_any(records)
            return records

        judge = Judge(self.timeline, self.budgeted, len(cases))
        return settle(measure, cases, judge, self._rounds, unsettled)

    def install_error(self, revision: Revision) -> InstallError | None:
        try:
            self.session.suites.installed(revision)
        except InstallError as error:
            return error
        return None


def _require_any(records: Sequence[Record]) -> None:
    measured = [each for record in records for each in record.measurements.values()]
    if all(each.outcome is Outcome.SKIPPED for each in measured):
        raise KernregError(
            f"No case ran on {records[0].revision} or {records[1].revision}: "
            f"{'; '.join(dict.fromkeys(each.reason for each in measured))}. Name other cases."
        )
