"""Where the results of a sweep go, and which results it may take as done."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from operator import methodcaller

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


class StoreSink:
    """The sink of the process that has the workspace."""

    def __init__(self, store: Store, library: Library, *, force: bool = False) -> None:
        """With `force`, only what this sweep has measured counts as done."""
        self.store, self._library, self._force = store, library, force
        self._fresh: dict[tuple[Revision, Series], dict[Case, Measurement]] = defaultdict(dict)
        self.series: list[Series] = []
        """The series that the sweep has worked on."""

    @cached_property
    def rated(self) -> set[str]:
        """The machines whose peaks are known."""
        known = read_peaks(Workspace.of(self._library).peaks)
        return {name for name in known if {Peak.BYTES, Peak.BFLOAT16} <= known[name].keys()}

    @cached_property
    def stacks(self) -> StacksBySeries:
        return self.store.stacks(self._library)

    def prepare(self, catalog: Catalog, history: History | Repository) -> None:
        """Write the lists of benchmarks and of commits, without which results cannot be read."""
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
        """Return what is done of these revisions, in every series."""
        stored = [r for one in revisions for r in self.store.all_of(one) if r and r.revision == one]
        return [self.done(r.revision, r.series) for r in stored] if self._force else stored

    def add(self, record: Record) -> None:
        self.store.append(record)
        self._fresh[record.revision, record.series] |= record.measurements

    def rate(self, machine: str, peaks: Peaks) -> None:
        add_peaks(Workspace.of(self._library).peaks, {machine: peaks})
        self.rated.add(machine)

    def outcome(self, revision: Revision, series: Series) -> Record:
        """Return the stored record, with even the provisional failures of this sweep."""
        fresh = Record(revision, series, self._fresh[revision, series])
        return self.store.get(revision, series).after_run(fresh)


class RelaySink:
    """The sink of a Ray task. It starts as a copy of the driver's, and sends it each new call."""

    send: Callable[[methodcaller], None]

    def __init__(self, driver: StoreSink, done: Iterable[Record]) -> None:
        self._done = {(record.revision, record.series): record for record in done}
        self.rated, self.stacks = driver.rated, driver.stacks

    def begin(self, series: Series) -> None:
        self.send(methodcaller("begin", series))

    def done(self, revision: Revision, series: Series) -> Record:
        return self._done.get((revision, series)) or Record(revision, series, {})

    def add(self, record: Record) -> None:
        earlier = self.done(record.revision, record.series)
        self._done[record.revision, record.series] = earlier.merged(record)
        self.send(methodcaller("add", record))

    def rate(self, machine: str, peaks: Peaks) -> None:
        self.send(methodcaller("rate", machine, peaks))
