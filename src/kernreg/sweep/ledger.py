"""What a sweep may take as done, and where its results go."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Protocol

from kernreg.history.ranges import Edition
from kernreg.library import Library
from kernreg.records import Case, Measurement
from kernreg.results.peaks import add_peaks, read_peaks
from kernreg.results.record import Record, Series, Stacks
from kernreg.results.store import Store
from kernreg.workspace import Workspace


class Ledger(Protocol):
    rated: set[str]
    """The machines whose peak bandwidth is known."""
    stacks: Stacks

    def begin(self, series: Series) -> None: ...

    def done(self, edition: Edition, series: Series) -> Record: ...

    def add(self, record: Record) -> None: ...

    def rate(self, machine: str, peak: float) -> None: ...


class StoreLedger:
    def __init__(self, store: Store, library: Library, *, force: bool) -> None:
        """With `force`, only what this sweep has measured counts as done."""
        self._store, self._peaks, self._force = store, Workspace.of(library).peaks, force
        self._fresh: dict[tuple[Edition, Series], dict[Case, Measurement]] = defaultdict(dict)
        self.rated = set(read_peaks(self._peaks))
        self.stacks = store.stacks(library)
        self.series: list[Series] = []
        """Those that the sweep has worked on."""

    def begin(self, series: Series) -> None:
        if series not in self.series:
            self._store.admit(series)
            self.series.append(series)

    def done(self, edition: Edition, series: Series) -> Record:
        if self._force:
            return Record(edition, series, self._fresh.get((edition, series), {}))
        return self._store.get(edition, series)

    def done_anywhere(self, editions: Iterable[Edition]) -> list[Record]:
        stored = [record for edition in editions for record in self._store.all_of(edition)]
        return [self.done(r.edition, r.series) for r in stored] if self._force else stored

    def add(self, record: Record) -> None:
        self._store.add(record)
        self._fresh[record.edition, record.series] |= record.measurements

    def rate(self, machine: str, peak: float) -> None:
        add_peaks(self._peaks, {machine: peak})
        self.rated.add(machine)

    def outcome(self, edition: Edition, series: Series) -> Record:
        """A provisional failure replaces no stored result, but its sweep must still report it."""
        fresh = self._fresh.get((edition, series), {})
        return self._store.get(edition, series).with_failures(fresh)
