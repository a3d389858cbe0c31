"""What a sweep may take as done, and where its results go."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Protocol

from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.history.ranges import History
from kernreg.history.repository import Repository
from kernreg.model.catalog import Catalog
from kernreg.model.measurement import Case, Measurement
from kernreg.model.peaks import Peak, Peaks
from kernreg.model.record import Record
from kernreg.model.revision import Revision
from kernreg.model.series import Series, StacksBySeries
from kernreg.results.peaks import add_peaks, read_peaks
from kernreg.results.store import Store


class ResultSink(Protocol):
    @property
    def rated(self) -> set[str]:
        """The machines whose peaks are known."""

    @property
    def stacks(self) -> StacksBySeries: ...

    def begin(self, series: Series) -> None: ...

    def done(self, revision: Revision, series: Series) -> Record: ...

    def add(self, record: Record) -> None: ...

    def rate(self, machine: str, peaks: Peaks) -> None: ...


class StoreSink:
    def __init__(self, store: Store, library: Library, *, force: bool) -> None:
        """With `force`, only what this sweep has measured counts as done."""
        self.store, self._library, self._force = store, library, force
        self._fresh: dict[tuple[Revision, Series], dict[Case, Measurement]] = defaultdict(dict)
        self.series: list[Series] = []
        """Those that the sweep has worked on."""

    @cached_property
    def rated(self) -> set[str]:
        known = read_peaks(Workspace.of(self._library).peaks)
        return {name for name, own in known.items() if {Peak.BYTES, Peak.BFLOAT16} <= own.keys()}

    @cached_property
    def stacks(self) -> StacksBySeries:
        return self.store.stacks(self._library)

    def prepare(self, catalog: Catalog, history: History | Repository) -> None:
        """Write what the results will need to be read."""
        self.store.use_catalog(catalog)
        self.store.write_benchmark_list()
        if isinstance(history, Repository):
            self.store.branch.extend(self.store.branch.seen_in(history))
            self.store.branch.add_tags(history.tags)

    def begin(self, series: Series) -> None:
        if series not in self.series:
            self.store.check_machine(series)
            self.series.append(series)

    def done(self, revision: Revision, series: Series) -> Record:
        if self._force:
            return Record(revision, series, self._fresh.get((revision, series), {}))
        return self.store.get(revision, series)

    def done_anywhere(self, revisions: Iterable[Revision]) -> list[Record]:
        stored = [
            r for each in revisions for r in self.store.all_of(each) if r and r.revision == each
        ]
        return [self.done(r.revision, r.series) for r in stored] if self._force else stored

    def add(self, record: Record) -> None:
        self.store.append(record)
        self._fresh[record.revision, record.series] |= record.measurements

    def rate(self, machine: str, peaks: Peaks) -> None:
        add_peaks(Workspace.of(self._library).peaks, {machine: peaks})
        self.rated.add(machine)

    def outcome(self, revision: Revision, series: Series) -> Record:
        fresh = Record(revision, series, self._fresh[revision, series])
        return self.store.get(revision, series).after_run(fresh)
