"""A sweep on this machine."""

from collections.abc import Sequence
from functools import partial

from kernreg.history.ranges import Edition
from kernreg.measure.catalog import Catalog
from kernreg.measure.session import Session
from kernreg.records import Case, Measurement
from kernreg.report.summary import other_stack
from kernreg.report.terminal import Tracker
from kernreg.results.record import Record, Series
from kernreg.sweep.ledger import Ledger
from kernreg.text import counted


def sweep(
    session: Session,
    editions: Sequence[Edition],
    cases: Sequence[Case],
    ledger: Ledger,
    tracker: Tracker,
) -> None:
    """Each case is stored as soon as it is measured."""
    library, catalog = session.library, session.catalog
    series = Series.of(session).on(session.stack, ledger.stacks)

    def to_do(edition: Edition) -> list[Case]:
        return missing(ledger.done(edition, series), cases, catalog)

    def keep(edition: Edition, measurements: dict[Case, Measurement]) -> None:
        ledger.add(Record(edition, series, measurements))

    ledger.begin(series)
    if series.stack:
        tracker.say(other_stack(session.stack, series, ledger.stacks))
    plan = list(filter(to_do, editions))
    total = counted(len(editions), "commit" if library.of_commits else "release")
    tracker.say(f"{library.name} on {series}: {len(plan)} of {total} to measure")
    tracker.expect(len(plan))
    session.expect(plan)
    for edition in plan:
        with tracker.item(str(edition)), session.turn():
            # Another run may have measured some while this one waited for its turn.
            if left := to_do(edition):
                session.measure(edition, left, partial(keep, edition))

    unrated = session.machine.gpu and series.machine_name not in ledger.rated
    if unrated and catalog.can_run_any(cases) and (peak := session.peak_bandwidth()):
        ledger.rate(series.machine_name, peak)


def missing(stored: Record, cases: Sequence[Case], catalog: Catalog) -> list[Case]:
    def done(case: Case) -> bool:
        each, spec = stored.measurements.get(case), catalog.workloads[case.workload]
        return each is not None and not each.provisional and spec.made(case, each)

    return [case for case in cases if not done(case)]
