"""A workspace's workloads and results, each read when it is first needed."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from packaging.version import Version

from kernreg.errors import KernregError, did_you_mean
from kernreg.library import Library
from kernreg.records import Outcome
from kernreg.report.details import Results
from kernreg.results.caveats import Caveats
from kernreg.results.definitions import Workloads
from kernreg.results.histories import stored_timelines
from kernreg.results.peaks import read_peaks
from kernreg.results.record import Series
from kernreg.results.store import Store
from kernreg.results.timeline import Revision, Timeline
from kernreg.worker.messages import WorkloadSpec
from kernreg.workspace import Workspace


class Shelf:
    def __init__(self, workspace: Workspace, describe: Callable[[Library], Workloads]) -> None:
        self.workspace = workspace
        self.peaks = read_peaks(workspace.peaks)
        self.workloads = cache(lambda library: describe(workspace.library(library)))
        self.stored = cache(self._stored)
        """A library's timelines, with those that no workload claims."""
        self.caveats: dict[str, Caveats] = defaultdict(Caveats)
        """Of each library that was read."""

    def results(self, spec: WorkloadSpec, library: str, series: Series, at: Revision) -> Results:
        return Results(spec, library, series, at, self.peaks.get(series.machine_name))

    def newest(self, spec: WorkloadSpec, timeline: Timeline) -> Results | None:
        """On the last revision that did not skip it, or else on the last that did."""
        tracks = [track for case, track in timeline.tracks.items() if case.workload == spec.name]
        points = [point for track in tracks for point in track]
        ran = {point.revision for point in points if point.outcome is not Outcome.SKIPPED}
        candidates = ran or {point.revision for point in points}
        at = next(filter(candidates.__contains__, reversed(timeline.revisions)), None)
        if not (at and timeline.series):
            return None
        return self.results(spec, timeline.project, timeline.series, at)

    def baseline(self, results: Results) -> Results | None:
        """On the same release, or on another library's newest that has it; on this machine."""
        library, _, name = results.spec.baseline.rpartition(":")
        if not name or (library and library not in self.workspace.library_names()):
            return None
        workloads: Workloads = {}
        timelines: list[Timeline] = []
        with self.caveats[library or results.library].going_on():
            workloads = self.workloads(library or results.library)
            timelines = self.timelines(library) if library else []
        if not workloads:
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
            if timeline.series and timeline.series.times_like(results.series)
        )
        ran = (each for each in found if each and each.shapes)
        return max(ran, key=lambda each: _age(each.revision), default=None)

    def timelines(self, name: str) -> list[Timeline]:
        return [each for each in self.stored(name) if each.tracks and not each.unclaimed]

    def _stored(self, name: str) -> list[Timeline]:
        library = self.workspace.library(name)
        store = Store.of(self.workspace, library)
        store.workloads = self.workloads(name) if store.paths() else {}
        stored = stored_timelines(library, store)
        self.caveats[name].add(store.caveats())
        return stored


def _age(revision: Revision) -> Version:
    """Hashes have no order, so any of them will do."""
    return Version("0" if revision.is_commit else revision.name)
