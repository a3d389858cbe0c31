"""Notes on outputs whose bits changed, which is how another backend or rounding shows."""

import itertools
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator

from kernreg.model.measurement import Case, Params
from kernreg.model.revision import Revision
from kernreg.model.timeline import Point, Timeline
from kernreg.text import counted, some
from kernreg.verdict.causes import same_output
from kernreg.verdict.changes import Change

_MOST_REVISIONS = 6


def between_versions(timeline: Timeline, changes: Iterable[Change]) -> Iterator[str]:
    return _notes(timeline, ((c.case, c.then, c.now) for c in changes))


def over_history(timeline: Timeline, only: Container[Revision] | None = None) -> Iterator[str]:
    """Compare each result with the last one before it that has a digest."""
    pairs = (
        (case, then, now)
        for case, track in timeline.tracks.items()
        for then, now in itertools.pairwise(point for point in track if point.digests)
        if only is None or now.revision in only
    )
    return _notes(timeline, pairs)


def _notes(timeline: Timeline, pairs: Iterable[tuple[Case, Point | None, Point]]) -> Iterator[str]:
    changed: dict[str, dict[Revision, set[Params]]] = defaultdict(lambda: defaultdict(set))
    for case, then, now in pairs:
        if same_output(then, now) is False:
            changed[case.workload][now.revision].add(case.params)
    for workload, shapes in changed.items():
        newest_first = [r for r in reversed(timeline.revisions) if r in shapes] or shapes
        places = (f"{r.label} ({counted(len(shapes[r]), 'shape')})" for r in newest_first)
        yield (
            f"The output of {workload} on {timeline.machine} changed in its bits, on equal inputs "
            f"and within its tolerance, with {some(places, _MOST_REVISIONS)}."
        )
