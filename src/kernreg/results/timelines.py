"""A store's results as timelines: those that the workloads claim, and those that none does."""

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

# Of how many results files the details stay in memory.
_MOST_DETAILS = 64


class _Unclaimed(NamedTuple):
    workload: str
    version: str
    parameters: int


# None stands for all that is claimed.
_Parts = dict[_Unclaimed | None, dict[Case, Measurement]]


def stored_timelines(
    library: Library,
    store: Store,
    commits: Sequence[Revision] | None = None,
    named: Sequence[Revision] = (),
) -> list[Timeline]:
    """Read the releases, or these commits: by default the tracked branch, and then the `named`.

    Each series has one, and one more for each workload that is no longer as it was measured. If any
    tag off the branch is measured, the tags have one too. A file is read again if its details are
    asked for.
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
    listed = {each: each for each in (*tags, *commits)}  # which also know their pages
    tracks: dict[tuple[Series, _Unclaimed | None], Tracks] = defaultdict(lambda: defaultdict(list))
    revisions: dict[Revision, None] = {}
    reread = lru_cache(_MOST_DETAILS)(partial(_reread, store, definitions))
    for path, record in store.read_all():
        if record.revision.kind is not library.kind:
            raise KernregError(
                f"{path} is of {record.revision}, and releases and commits need a folder each. "
                "Move it away."
            )
        revision = listed.get(record.revision, record.revision)
        if revision in listed or not revision.is_commit:
            revisions[revision] = None
        earlier = _earlier(record)
        for part, measurements in _parts(record, definitions).items():
            own, details = tracks[record.series, part], partial(_details, reread, path, part)
            for case in filter(store.catalog.concerns, measurements):
                own[case].append(Point.of(revision, case, measurements, earlier, details))

    strays, home = revisions.keys() & {*tags} - {*commits}, commits[-1].home if commits else ""
    order = sorted((each for each in revisions if each not in strays), key=ranking(commits))
    places, timelines = {revision.name: at for at, revision in enumerate(order)}, []
    on_branch = {commit: at for at, commit in enumerate(commits)}
    engines = () if library.of_commits else library.pinned_by
    for (series, part), own in tracks.items():
        if part and not own:  # the command is about other shapes
            continue
        timeline = empty_timeline(library, series, definitions, home).with_tracks(own, order)
        timeline = replace(timeline, workloads=store.catalog.workloads, places=on_branch)
        timeline = replace(timeline, pinned_by=engines)
        if part:
            recalled = _recalled(own, part, stored, definitions)
            label = f"version {part.version} of {part.workload}"
            awaited = frozenset(_awaited(timeline, tracks.get((series, None), {}), places))
            timeline = replace(timeline, definitions=recalled, unclaimed=label, awaited=awaited)
        timelines.append(timeline)
        if not part and any(p.revision in strays for track in own.values() for p in track):
            environment = f"{timeline.environment}, tags"
            timelines.append(
                replace(timeline.with_tracks(own, tags), environment=environment, of_tags=True)
            )
    return sorted(timelines, key=lambda each: (str(each.series), each.unclaimed))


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
    """`home` is the page of the repository that stored commits came from."""
    options = options_of(library, series.build, series.overrides, home)
    machine, environment = series.machine_name, series.env_name
    return Timeline(library.name, machine, environment, definitions, {}, series, options)


def options_of(
    library: Library, build: Build, overrides: Overrides, home: str = ""
) -> tuple[str, ...]:
    """Return what a command needs to measure the library in this way again."""
    built = () if build is library.usual_build else ("--build", build)
    return (*repo_option(library, home), *built, *overrides.options(), *library.shaping.options)


def repo_option(library: Library, home: str = "") -> tuple[str, ...]:
    """What a command needs to find these commits, unless the library's own repository will do."""
    own = library.repo.url
    if library.of_commits and library.location != own:
        return "--repo", without_logins(library.location)
    local = own and not is_remote(own)
    return ("--repo", home) if home and home != home_page(own) and not local else ()


def _parts(record: Record, definitions: Definitions) -> _Parts:
    """A case that the present version has measured is done with its earlier versions."""

    def claimed(case: Case, each: Measurement) -> bool:
        definition = definitions.get(case.benchmark)
        return bool(definition and definition.covers(case.params, each.version))

    present = {case: each for case, each in record.measurements.items() if claimed(case, each)}
    parts: _Parts = {None: present}
    for case, each in record.results:
        if case not in present:
            part = _Unclaimed(case.workload, each.version, len(case.params))
            parts.setdefault(part, {})[case] = each
    return parts


def _awaited(unclaimed: Timeline, claimed: Tracks, places: Mapping[str, int]) -> Iterator[Case]:
    """`unclaimed` still has the present definitions."""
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


def _recalled(tracks: Tracks, part: _Unclaimed, *sources: Definitions) -> Definitions:
    """asv's list has the last run's benchmarks alone, so the names of parameters may be gone."""
    numbered, recalled = tuple(f"param{n + 1}" for n in range(part.parameters)), {}
    for case in tracks:
        known = [each[case.benchmark] for each in sources if case.benchmark in each]
        unit = "seconds" if case.is_wall_time else info_of(case.metric).unit
        usual = Definition(numbered, known[0].unit if known else unit, part.version)
        fitting = (each for each in known if each.covers(case.params, part.version))
        recalled[case.benchmark] = next(fitting, usual)
    return recalled
