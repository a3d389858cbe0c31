"""A workspace's workloads and results, each read when it is first needed."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.errors import KernregError, did_you_mean
from kernreg.model.catalog import Catalog
from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Outcome
from kernreg.model.record import Record
from kernreg.model.specs import WorkloadSpec
from kernreg.model.timeline import Timeline
from kernreg.report.details import Results
from kernreg.results.peaks import read_peaks
from kernreg.results.store import Store
from kernreg.results.timelines import stored_timelines


class ResultsReader:
    def __init__(self, workspace: Workspace, describe: Callable[[Library], Catalog]) -> None:
        self.workspace, self._describe = workspace, describe
        self.peaks = read_peaks(workspace.peaks)
        self.store = cache(self._store)
        """Gives a library's store, with its workloads."""
        self.stored = cache(self._stored)
        """Gives a library's timelines, including those that no workload claims."""
        self.caveats: dict[str, Caveats] = defaultdict(Caveats)
        """The caveats of each library that was read."""

    def results(self, spec: WorkloadSpec, record: Record) -> Results:
        return Results(spec, record, self.peaks.get(record.series.machine_name, {}))

    def newest(self, spec: WorkloadSpec, timeline: Timeline) -> Results | None:
        """Return the workload's results in the last version that ran it, or else skipped it."""
        tracks = [track for case, track in timeline.tracks.items() if case.workload == spec.name]
        points = [point for track in tracks for point in track]
        ran = {point.revision for point in points if point.outcome is not Outcome.SKIPPED}
        candidates = ran or {point.revision for point in points}
        at = next(filter(candidates.__contains__, reversed(timeline.revisions)), None)
        if not (at and timeline.series):
            return None
        return self.results(spec, Record(at, timeline.series, timeline.details[at]()))

    def baseline(self, results: Results) -> Results | None:
        """Return the baseline's results in this version, or in another library's newest version."""
        library, _, name = results.spec.baseline.rpartition(":")
        if not name or (library and library not in self.workspace.library_names()):
            return None
        owner = library or results.record.revision.library
        catalog = Catalog(owner)
        timelines: list[Timeline] = []
        with self.caveats[owner].collecting_errors():
            catalog = self.store(owner).catalog
            timelines = self.timelines(library) if library else []
        if not (workloads := catalog.workloads) or catalog.hides(name):
            return None
        if name not in workloads:
            raise KernregError(
                f"Fix the baseline of {results.spec.name}: there is no workload {name!r}."
                f"{did_you_mean(name, workloads)}"
            )
        if not library:
            return replace(results, spec=workloads[name])
        found = (
            self.newest(workloads[name], timeline)
            for timeline in timelines
            if timeline.series and timeline.series.times_like(results.record.series)
        )
        ran = (rival for rival in found if rival and rival.shapes)
        return max(ran, key=lambda rival: rival.record.revision.version, default=None)

    def timelines(self, name: str) -> list[Timeline]:
        return [own for own in self.stored(name) if own.tracks and not own.unclaimed]

    def _store(self, name: str) -> Store:
        store = Store.of(library := self.workspace.library(name))
        store.use_catalog(self._describe(library))
        return store

    def _stored(self, name: str) -> list[Timeline]:
        store = Store.of(library := self.workspace.library(name))
        store = self.store(name) if store.paths() else store
        stored = stored_timelines(library, store)
        self.caveats[name].add(store.caveats())
        return stored
