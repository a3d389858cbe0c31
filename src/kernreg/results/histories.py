"""A store's results as timelines: those that the workloads claim, and those that none does."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from kernreg.errors import KernregError
from kernreg.history.commits import Commit
from kernreg.library import Library
from kernreg.records import Case, Measurement, Metric
from kernreg.results.definitions import Definition
from kernreg.results.record import Record, Series
from kernreg.results.store import Store, ranking
from kernreg.results.timeline import Point, Revision, Timeline, Tracks

# Of how many results files the details stay in memory.
_MOST_DETAILS = 64
_UNITS: dict[str, str] = {
    **dict.fromkeys((Metric.GPU_TIME, Metric.HOST_TIME, Metric.FIRST_CALL), "seconds"),
    Metric.PEAK_MEMORY: "bytes",
}


class _Unclaimed(NamedTuple):
    workload: str
    version: str
    parameters: int


_Definitions = Mapping[str, Definition]
# None stands for all that is claimed.
_Parts = dict[_Unclaimed | None, dict[Case, Measurement]]


def stored_timelines(
    library: Library, store: Store, line: Sequence[Commit] | None = None
) -> list[Timeline]:
    """Of the releases, or of the commits on a line: by default the stored.

    Each series has one, and one more for each workload that is no longer as it was measured. A
    file is read again if its details are asked for.
    """
    stored, definitions = store.definitions(), store.present_definitions()
    if store.paths() and not stored:
        raise KernregError(
            f"{store.folder} has no benchmarks.json. Restore it, or have "
            f"`kernreg run {library.name}` write it."
        )
    line = store.line() if line is None else line
    listed = {each.commit: each for each in line}
    tracks: dict[tuple[Series, _Unclaimed | None], Tracks] = defaultdict(lambda: defaultdict(list))
    editions, reread = {}, lru_cache(_MOST_DETAILS)(partial(_reread, store, definitions))
    for path, record in store.each():
        if isinstance(record.edition, Commit) is not library.of_commits:
            raise KernregError(
                f"{path} is of {record.edition}, and releases and commits need a folder each. "
                "Move it away."
            )
        edition = listed.get(record.edition.commit, record.edition)
        for part, measurements in _parts(record, definitions).items():
            revision = Revision.at(edition, partial(_details, reread, path, part))
            if edition.commit in listed or not library.of_commits:
                editions[revision] = edition
            own = tracks[record.series, part]
            for case, each in measurements.items():
                own[case].append(Point.of(revision, each))

    rank, home = ranking(line), line[-1].home if line else ""
    order = sorted(editions, key=lambda revision: rank(editions[revision]))
    places, timelines = {revision.name: at for at, revision in enumerate(order)}, []
    for (series, part), own in tracks.items():
        timeline = Timeline.of(library, series, definitions, home).holding(own, order)
        if part:
            recalled = dict(_recalled(own, part, stored, definitions))
            label = f"version {part.version} of {part.workload}"
            awaited = frozenset(_awaited(timeline, tracks.get((series, None), {}), places))
            timeline = replace(timeline, definitions=recalled, unclaimed=label, awaited=awaited)
        timelines.append(timeline)
    return sorted(timelines, key=lambda each: (str(each.series), each.unclaimed))


def _parts(record: Record, definitions: _Definitions) -> _Parts:
    """A case that the present version has measured is done with its earlier versions."""

    def claimed(case: Case, each: Measurement) -> bool:
        return case.benchmark in definitions and definitions[case.benchmark].covers(
            case.params, each.version
        )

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


def _reread(store: Store, definitions: _Definitions, path: Path) -> _Parts:
    record = store.read(path)
    return _parts(record, definitions) if record else {}


def _details(
    reread: Callable[[Path], _Parts], path: Path, part: _Unclaimed | None
) -> Mapping[Case, Measurement]:
    return reread(path).get(part, {})


def _recalled(
    tracks: Tracks, part: _Unclaimed, *sources: _Definitions
) -> Iterator[tuple[str, Definition]]:
    """asv's list has the last run's benchmarks alone, so the names of parameters may be gone."""
    numbered = tuple(f"param{n + 1}" for n in range(part.parameters))
    for case in tracks:
        known = [each[case.benchmark] for each in sources if case.benchmark in each]
        unit = "seconds" if case.is_wall_time else _UNITS.get(case.metric, "")
        usual = Definition(numbered, known[0].unit if known else unit, part.version)
        yield case.benchmark, next((d for d in known if d.covers(case.params, part.version)), usual)
