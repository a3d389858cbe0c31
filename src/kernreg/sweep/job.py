"""Which releases or commits a run is to measure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kernreg.history.ranges import DEFAULT_RANGE, Edition, History
from kernreg.history.repository import Repository
from kernreg.measure.catalog import Catalog
from kernreg.records import Case
from kernreg.results.record import Record, Series
from kernreg.results.store import Store
from kernreg.sweep.ledger import StoreLedger
from kernreg.sweep.local import missing


@dataclass(frozen=True)
class Job:
    history: History | Repository
    named: Sequence[Edition]
    """Empty for all that is new."""
    store: Store
    ledger: StoreLedger

    def begin(
        self, catalog: Catalog, cases: Sequence[Case], counts: Callable[[Series], bool]
    ) -> Sequence[Edition]:
        """Ready the store, and say what to measure. NEW goes by the series that `counts`."""
        self.store.define(catalog)
        if isinstance(self.history, Repository):
            self.store.follow(self.history)

        def ran(record: Record) -> bool:
            some = len(missing(record, cases, catalog)) < len(cases)
            return some and counts(record.series) and not record.only(cases).broken

        return self.named or self._since_last(ran)

    def _since_last(self, ran: Callable[[Record], bool]) -> Sequence[Edition]:
        """The last that ran, and all after it. Where none has, the default range."""
        history = self.history
        tip = history.branch if isinstance(history, Repository) else "HEAD"
        line = history.line(tip) if isinstance(history, Repository) else history.editions
        for at in reversed(range(len(line))):
            if any(map(ran, self.store.all_of(line[at]))):
                return line[at:]
        return history.select(DEFAULT_RANGE.replace("HEAD", tip))
