"""Which releases or commits a run is to measure."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kernreg.history.ranges import DEFAULT_RANGE, Edition, History
from kernreg.history.repository import Repository
from kernreg.measure.catalog import Catalog
from kernreg.records import Case
from kernreg.results.record import Series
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
        self.store.prepare(catalog.workloads, self.history)
        return self.named or self._since_last(catalog, cases, counts)

    def open_to(self, machine: str, editions: Sequence[Edition]) -> list[Edition]:
        """A file that cannot be read is left as it is, and so its edition is left out."""
        return [edition for edition in editions if self.store.is_whole(edition, machine)]

    def _since_last(
        self, catalog: Catalog, cases: Sequence[Case], counts: Callable[[Series], bool]
    ) -> Sequence[Edition]:
        """The last that ran, and all after it. Where none has, the default range.

        An interrupted cluster leaves some workloads behind others, so the hindmost counts.
        """
        history = self.history
        tip = history.branch if isinstance(history, Repository) else "HEAD"
        line = history.line(tip) if isinstance(history, Repository) else history.editions
        places = {edition.commit: at for at, edition in enumerate(line)}
        ran, tried = [], defaultdict(list)
        for _, record in self.store.each():
            if (at := places.get(record.edition.commit)) is not None and counts(record.series):
                asked = record.only(cases)
                for workload in {case.workload for case in asked.measurements}:
                    tried[workload].append(at)
                if len(missing(asked, cases, catalog)) < len(cases) and not asked.broken:
                    ran.append(at)
        if not ran:
            return history.select(DEFAULT_RANGE.replace("HEAD", tip))
        return line[min(map(max, [ran, *tried.values()])) :]
