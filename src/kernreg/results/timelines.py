"""Turning a store's records into timelines.

A result is "claimed" if a workload still has its name, version and number of parameters. The other
results get timelines of their own, so that their open findings are not lost.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from kernreg.addresses import home_page, is_remote, without_logins
from kernreg.config.library import Library
from kernreg.errors import KernregError
from kernreg.model.measurement import Build, Case, Measurement, Measurements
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
    was measured, the tags have one too. A file is read again when its details are asked for.
    """
    stored, definitions = store.benchmarks.stored(), store.benchmarks.present()
    if store.paths() and not store.benchmarks.path.exists():
        raise KernregError(
            f"{store.folder} has no benchmarks.json. Restore it, or have "
            f"`kernreg run {library.name}` write it."
        )
    commits = store.branch.commits() if commits is None else commits
    commits = list(dict.fromkeys([*commits, *(r for r in named if r.is_commit)]))
    tags = store.branch.tags()
    # The listed revisions know their tags and web pages, which a record's revision does not.
    listed = {revision: revision for revision in (*tags, *commits)}
    tracks: dict[tuple[Series, _Unclaimed | None], Tracks] = defaultdict(lambda: defaultdict(list))
    revisions: dict[Revision, None] = {}
    reread = lru_cache(_MOST_DETAILS)(partial(_reread, store, definitions))
    for path, record in store.read_all():
        if record.revision.kind is not library.kind:
            raise KernregError(
                f"{path} holds results of {record.revision}, but releases and commits need a "
                "folder each. Move it away."
            )
        revision = listed.get(record.revision, record.revision)
        if revision in listed or not revision.is_commit:
            revisions[revision] = None
        earlier = _earlier(record)
        for part, measurements in _parts(record, definitions).items():
            part_tracks, details = (
                tracks[record.series, part],
                partial(_details, reread, path, part),
            )
            for case in filter(store.catalog.concerns, measurements):
                part_tracks[case].append(Point.of(revision, case, measurements, earlier, details))

    off_branch, home = revisions.keys() & {*tags} - {*commits}, commits[-1].home if commits else ""
    order = sorted((r for r in revisions if r not in off_branch), key=ranking(commits))
    places, timelines = {revision.name: at for at, revision in enumerate(order)}, []
    on_branch = {commit: at for at, commit in enumerate(commits)}
    workloads = store.catalog.workloads
    engines = () if library.of_commits else library.pinned_by
    for (series, part), part_tracks in tracks.items():
        if part and not part_tracks:  # The command is about other shapes.
            continue
        timeline = empty_timeline(library, series, definitions, home)
        timeline = replace(timeline, workloads=workloads, places=on_branch, pinned_by=engines)
        timeline = timeline.with_tracks(part_tracks, order)
        if part:
            recalled = _former_definitions(part_tracks, part, stored, definitions)
            label = f"version {part.version} of {part.workload}"
            awaited = frozenset(_awaited(timeline, tracks.get((series, None), {}), places))
            timeline = replace(timeline, definitions=recalled, unclaimed=label, awaited=awaited)
        timelines.append(timeline)
        measured = (point.revision for track in part_tracks.values() for point in track)
        if not part and not off_branch.isdisjoint(measured):
            tagged = replace(timeline, environment=f"{timeline.environment}, tags", of_tags=True)
            timelines.append(tagged.with_tracks(part_tracks, tags))
    return sorted(timelines, key=lambda timeline: (str(timeline.series), timeline.unclaimed))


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


def _awaited(unclaimed: Timeline, claimed: Tracks, places: Mapping[str, int]) -> Iterator[Case]:
    """Yield the unclaimed cases that the present version has, but has not measured as far.

    `unclaimed` must still hold the present definitions.
    """
    reached: dict[tuple[str, tuple[str, ...]], int] = defaultdict(lambda: -1)
    for case, track in claimed.items():
        newest = max(places.get(point.revision.name, -1) for point in track)
        reached[case.workload, case.params] = max(reached[case.workload, case.params], newest)
    for case, points in unclaimed.tracks.items():
        present = unclaimed.definitions.get(case.benchmark)
        listed = present and present.covers(case.params, None) and present.still_has(case.params)
        if listed and reached[case.workload, case.params] < places[points[-1].revision.name]:
            yield case


def _reread(store: Store, definitions: Definitions, path: Path) -> _Parts:
    record = store.read(path)
    return _parts(record, definitions) if record else {}


def _details(reread: Callable[[Path], _Parts], path: Path, part: _Unclaimed | None) -> Measurements:
    return reread(path).get(part, {})


def _former_definitions(tracks: Tracks, part: _Unclaimed, *sources: Definitions) -> Definitions:
    """Reconstruct unclaimed definitions. asv's list may have lost their parameters' names."""
    numbered, recalled = tuple(f"param{n + 1}" for n in range(part.parameters)), {}
    for case in tracks:
        known = [source[case.benchmark] for source in sources if case.benchmark in source]
        unit = "seconds" if case.is_wall_time else info_of(case.metric).unit
        generic = Definition(numbered, known[0].unit if known else unit, part.version)
        fitting = (
            definition for definition in known if definition.covers(case.params, part.version)
        )
        recalled[case.benchmark] = next(fitting, generic)
    return recalled
