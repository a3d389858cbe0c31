"""Turning a store's records into timelines.

A result is "claimed" if a workload still has its name, version and number of parameters. The other
results get timelines of their own, so that their open findings are not lost.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from kernreg.addresses import home_page, is_remote, without_logins
from kernreg.config.library import Library
from kernreg.errors import KernregError
from kernreg.model.measurement import Build, Case, Measurement, Measurements, Params
from kernreg.model.metrics import info_of
from kernreg.model.overrides import Overrides
from kernreg.model.record import Record
from kernreg.model.revision import Revision
from kernreg.model.series import Series
from kernreg.model.specs import Definition, Definitions
from kernreg.model.timeline import Point, Timeline, Tracks
from kernreg.results.branch import ranking
from kernreg.results.store import Store

# The details of this many results files are kept in memory.
_MOST_DETAILS = 64


class _Unclaimed(NamedTuple):
    workload: str
    version: str
    parameters: int


# A record's results, split by unclaimed workload. The key None holds all the claimed ones.
_Parts = dict[_Unclaimed | None, dict[Case, Measurement]]


def stored_timelines(
    library: Library,
    store: Store,
    commits: Sequence[Revision] | None = None,
    named: Sequence[Revision] = (),
) -> list[Timeline]:
    """Read the releases, or else these commits (by default the tracked branch) and the `named`.

    Each series has one timeline, and one more for each unclaimed workload. If a tag off the branch
    was measured, the tags have one too.
    """
    stored, definitions = store.benchmarks.stored(), store.benchmarks.present()
    if store.paths() and not store.benchmarks.path.exists():
        raise KernregError(
            f"{store.folder} has no benchmarks.json. Restore it, or have "
            f"`kernreg run {library.name}` write it."
        )
    commits = store.branch.commits() if commits is None else commits
    commits = list(dict.fromkeys([*commits, *(r for r in named if r.is_commit)]))
    tags, home = store.branch.tags(), commits[-1].home if commits else ""
    places = {commit: place for place, commit in enumerate(commits)}
    all_tracks, measured = _read_tracks(library, store, definitions, [*tags, *commits])
    order = sorted((r for r in measured if r in places or not r.is_commit), key=ranking(commits))
    off_branch = {*tags} - {*commits}
    workloads, engines = store.catalog.workloads, () if library.of_commits else library.pinned_by

    timelines = []
    for (series, part), tracks in all_tracks.items():
        timeline = empty_timeline(library, series, definitions, home).with_tracks(tracks, order)
        timeline = replace(timeline, workloads=workloads, places=places, pinned_by=engines)
        if not part:
            timelines.append(timeline)
            if any(point.revision in off_branch for track in tracks.values() for point in track):
                name, tagged = f"{timeline.environment}, tags", timeline.with_tracks(tracks, tags)
                timelines.append(replace(tagged, environment=name, of_tags=True))
        elif tracks:  # There are none if the command is about other shapes.
            former = _former_definitions(tracks, part, stored, definitions)
            name = f"version {part.version} of {part.workload}"
            awaited = frozenset(_awaited(timeline, all_tracks[series, None], order))
            timelines.append(replace(timeline, definitions=former, unclaimed=name, awaited=awaited))
    return sorted(timelines, key=lambda timeline: (str(timeline.series), timeline.unclaimed))


def _read_tracks(
    library: Library, store: Store, definitions: Definitions, listed: Sequence[Revision]
) -> tuple[dict[tuple[Series, _Unclaimed | None], Tracks], list[Revision]]:
    """Return all points, and the measured revisions. A point reads its file again for details."""

    @lru_cache(_MOST_DETAILS)
    def reread(path: Path) -> _Parts:
        return _parts(record, definitions) if (record := store.read(path)) else {}

    def details(path: Path, part: _Unclaimed | None) -> Measurements:
        return reread(path).get(part, {})

    # The listed revisions know their tags and web pages, which a record's revision does not.
    known, measured = {revision: revision for revision in listed}, []
    tracks: dict[tuple[Series, _Unclaimed | None], Tracks] = {}
    for path, record in store.read_all():
        if record.revision.kind is not library.kind:
            raise KernregError(
                f"{path} holds results of {record.revision}, but releases and commits need a "
                "folder each. Move it away."
            )
        revision, earlier = known.get(record.revision, record.revision), _earlier(record)
        measured.append(revision)
        for part, results in _parts(record, definitions).items():
            part_tracks = tracks.setdefault((record.series, part), defaultdict(list))
            load = partial(details, path, part)
            for case in filter(store.catalog.concerns, results):
                part_tracks[case].append(Point.of(revision, case, results, earlier, load))
    return tracks, list(dict.fromkeys(measured))


def points_of(record: Record) -> dict[Case, Point]:
    """Return the points of a record that need not be stored."""
    among, earlier = record.measurements, _earlier(record)
    return {c: Point.of(record.revision, c, among, earlier, lambda: among) for c in among}


def _earlier(record: Record) -> dict[Case, list[Measurement]]:
    earlier = defaultdict(list)
    for case, result in record.superseded:
        earlier[case].append(result)
    return earlier


def empty_timeline(
    library: Library, series: Series, definitions: Definitions, home: str = ""
) -> Timeline:
    """`home` is the web page of the repository that the stored commits came from."""
    options = options_of(library, series.build, series.overrides, home)
    machine, environment = series.machine_name, series.env_name
    return Timeline(library.name, machine, environment, definitions, {}, series, options)


def options_of(
    library: Library, build: Build, overrides: Overrides, home: str = ""
) -> tuple[str, ...]:
    """Return the command-line options that measure the library in this way again."""
    built = () if build is library.usual_build else ("--build", build)
    return (*repo_option(library, home), *built, *overrides.options(), *library.shaping.options)


def repo_option(library: Library, home: str = "") -> tuple[str, ...]:
    """Return the --repo that finds these commits, unless the library's own repository does."""
    url = library.repo.url
    if library.of_commits and library.location != url:
        return "--repo", without_logins(library.location)
    local = url and not is_remote(url)
    return ("--repo", home) if home and home != home_page(url) and not local else ()


def _parts(record: Record, definitions: Definitions) -> _Parts:
    """Split a record. Once a case has a claimed result, its older versions are left out."""

    def is_claimed(case: Case, result: Measurement) -> bool:
        definition = definitions.get(case.benchmark)
        return bool(definition and definition.covers(case.params, result.version))

    claimed = {case: m for case, m in record.measurements.items() if is_claimed(case, m)}
    parts: _Parts = {None: claimed}
    for case, result in record.results:
        if case not in claimed:
            part = _Unclaimed(case.workload, result.version, len(case.params))
            parts.setdefault(part, {})[case] = result
    return parts


def _awaited(unclaimed: Timeline, claimed: Tracks, order: Sequence[Revision]) -> Iterator[Case]:
    """Yield the unclaimed cases that the present version has, but has not measured as far.

    `unclaimed` must still hold the present definitions.
    """
    places = {revision: place for place, revision in enumerate(order)}
    reached: dict[tuple[str, Params], int] = defaultdict(lambda: -1)
    for case, track in claimed.items():
        newest = max(places.get(point.revision, -1) for point in track)
        reached[case.workload, case.params] = max(reached[case.workload, case.params], newest)
    for case, points in unclaimed.tracks.items():
        present = unclaimed.definitions.get(case.benchmark)
        listed = present and present.covers(case.params, None) and present.still_has(case.params)
        if listed and reached[case.workload, case.params] < places[points[-1].revision]:
            yield case


def _former_definitions(tracks: Tracks, part: _Unclaimed, *sources: Definitions) -> Definitions:
    """Reconstruct unclaimed definitions. asv's list may have lost their parameters' names."""
    numbered, former = tuple(f"param{n + 1}" for n in range(part.parameters)), {}
    for case in tracks:
        known = [source[case.benchmark] for source in sources if case.benchmark in source]
        unit = "seconds" if case.is_wall_time else info_of(case.metric).unit
        generic = Definition(numbered, known[0].unit if known else unit, part.version)
        fitting = (entry for entry in known if entry.covers(case.params, part.version))
        former[case.benchmark] = next(fitting, generic)
    return former
