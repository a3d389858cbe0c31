"""How far the history of each shape reaches, in any series of one GPU."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from kernreg.errors import Fault
from kernreg.model.measurement import Case, Outcome
from kernreg.model.revision import Revision
from kernreg.model.timeline import Point, Timeline
from kernreg.report import stacks
from kernreg.report.changes import title_of
from kernreg.report.coverage import (
    is_measurement,
    listed_shapes,
    retired,
    shape_in,
    unchecked,
    unmeasured,
)
from kernreg.text import counted, some


@dataclass(frozen=True)
class Extent:
    timelines: Sequence[Timeline]
    wanted: Callable[[Case], bool]

    @cached_property
    def revisions(self) -> list[Revision]:
        """The versions that any series has, the oldest first."""
        revisions = list(dict.fromkeys(r for own in self.timelines for r in own.revisions))
        if revisions and len(revisions) > len(self.timelines[0].revisions):
            places = self.timelines[0].places
            revisions.sort(key=lambda r: (r.version, places.get(r, -1), r.date))
        return revisions

    @cached_property
    def tracks(self) -> list[tuple[Case, Case, Sequence[Point]]]:
        """The shape, the case and the points of each wanted case that a workload still has."""
        return [
            (shape_in(t, case), case, t.tracks[case]) for t in self._present for case in t.tracks
        ]

    @cached_property
    def ends(self) -> dict[Case, Revision]:
        """For each shape that has run, the newest version that has results of all its times."""
        places = {revision: at for at, revision in enumerate(self.revisions)}
        reach: dict[Case, dict[Case, int]] = defaultdict(dict)
        for shape, case, track in self.tracks:
            if any(point.outcome is not Outcome.SKIPPED for point in track):
                reach[shape][case] = max(reach[shape].get(case, 0), places[track[-1].revision])
        ends = {}
        for shape, cases in reach.items():
            times = [at for case, at in cases.items() if case.is_call_time]
            ends[shape] = self.revisions[min(times or cases.values())]
        return ends

    @cached_property
    def valued_twice(self) -> set[tuple[Case, Revision]]:
        """Each shape with two values in one series, with the version of its last."""
        values = ((shape, [p for p in track if p.samples]) for shape, _, track in self.tracks)
        return {(shape, points[-1].revision) for shape, points in values if points[1:]}

    @property
    def compared(self) -> set[Case]:
        """The shapes whose value in the newest version is compared with an earlier one."""
        current = (shape for shape, end in self.ends.items() if end == self.revisions[-1])
        return {shape for shape in current if (shape, self.revisions[-1]) in self.valued_twice}

    @property
    def failing_at_first(self) -> set[Revision]:
        """The versions in which a case failed before it first ran. No finding tells of those."""
        return {
            point.revision
            for _, _, track in self.tracks
            if any(point.samples for point in track)
            for point in itertools.takewhile(lambda point: not point.samples, track)
            if (point.outcome, point.fault) == (Outcome.FAILED, Fault.LIBRARY)
        }

    @property
    def behind(self) -> list[Case]:
        return [shape for shape, end in self.ends.items() if end != self.revisions[-1]]

    @cached_property
    def coverage(self) -> str:
        if not self.ends:
            return ""
        first, newest = self.timelines[0], self.revisions[-1]
        current = [shape for shape, end in self.ends.items() if end == newest]
        listed = counted(len({*self.ends, *listed_shapes(first, self.wanted)}), "shape")
        said = f"Measured on {newest.label}: {len(current):,} of {listed}"
        if titles := some(dict.fromkeys(title_of(first, shape) for shape in current)):
            said += f", of {titles}"
        points = (point for _, _, track in self.tracks for point in track)
        ran = {point.revision for point in points if point.outcome is not Outcome.SKIPPED}
        oldest = next(revision for revision in self.revisions if revision in ran)
        return f"{said}. History: {counted(len(ran), oldest.kind)}, from {oldest.label} on."

    @cached_property
    def gaps(self) -> list[str]:
        if not self.revisions:
            return []
        groups = Counter((shape.benchmark, self.ends[shape].label) for shape in self.behind)
        behind = some(
            f"{counted(count, 'shape')} of {workload} (last on {end})"
            for (workload, end), count in groups.items()
        )
        values = ((case, [p for p in track if p.samples]) for _, case, track in self.tracks)
        first, newest_values = self.timelines[0], ((case, own[-1]) for case, own in values if own)
        gaps = [behind and f"Not measured on {self.revisions[-1].label}: {behind}."]
        if not first.plain:
            stored = {own: list(filter(self.wanted, own.tracks)) for own in self.timelines}
            never = unmeasured(first, (c for cases in stored.values() for c in cases), self.wanted)
            gaps += [never and f"Never measured: {never}.", *map(retired, stored, stored.values())]
        return list(filter(None, [*gaps, unchecked(first, newest_values)]))

    @cached_property
    def setting(self) -> list[str]:
        return stacks.settings({t: stacks.at_both_ends(t) for t in self._present if t.tracks})

    @cached_property
    def _present(self) -> list[Timeline]:
        return [t.only(self.wanted).only(partial(is_measurement, t)) for t in self.timelines]
