"""A library's workloads by its revisions, with what is amiss in each cell."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

from kernreg.model.measurement import Case, Outcome
from kernreg.model.revision import Revision
from kernreg.model.timeline import Timeline
from kernreg.report.changes import amount, metric_name
from kernreg.site.project import Project, workload_of
from kernreg.verdict.advice import held_against
from kernreg.verdict.changes import Change, Verdict
from kernreg.verdict.cost import Severity

MOST_REVISIONS = 48
_MARKS = {"worse": "▲", "better": "▼", "wrong": "✕", "failed": "!", "lost": "∅", "skipped": "∅"}


class Square(NamedTuple):
    tone: str = ""
    text: str = ""
    about: str = "not measured"
    link: str = ""


class Line(NamedTuple):
    workload: str
    model: str
    """Empty for all of its shapes."""
    squares: list[Square]


@dataclass(frozen=True)
class Map:
    timeline: Timeline
    revisions: Sequence[Revision]
    operations: dict[str, list[Line]]

    @classmethod
    def of(cls, project: Project, timeline: Timeline) -> "Map":
        """Of the newest revisions, and the shapes that are not retired."""
        drawing = _Drawing(project, timeline, timeline.revisions[-MOST_REVISIONS:])
        cases = _by(workload_of, (c for c in timeline.tracks if not timeline.is_retired(c)))
        operations: dict[str, list[Line]] = defaultdict(list)
        for name, own in cases.items():
            spec = project.catalog.workloads.get(name)
            lines = [Line(name, "", drawing.squares(own))]
            for model, shapes in spec.models if spec else ():
                if part := [case for case in own if case.params in shapes]:
                    lines.append(Line(name, model, drawing.squares(part)))
            operations[project.operation(name)] += lines
        ordered = dict(sorted(operations.items(), key=lambda each: each[0].casefold()))
        return cls(timeline, drawing.revisions, ordered)


class _Drawing:
    def __init__(self, project: Project, timeline: Timeline, revisions: Sequence[Revision]) -> None:
        self._project, self._timeline, self.revisions = project, timeline, revisions

    def squares(self, cases: Sequence[Case]) -> list[Square]:
        """A later square of a revision takes the place of an earlier one."""
        drawn = dict([*self._outcomes(cases), *self._gains(cases), *self._losses(cases)])
        return [drawn.get(revision, Square()) for revision in self.revisions]

    def _outcomes(self, cases: Sequence[Case]) -> Iterator[tuple[Revision, Square]]:
        tracks = (self._timeline.tracks[case][-MOST_REVISIONS:] for case in cases)
        outcomes = {(point.revision, point.outcome) for track in tracks for point in track}
        for outcome in (Outcome.SKIPPED, Outcome.OK, Outcome.FAILED):
            sound = outcome is Outcome.OK
            square = Square("sound", "·", "no step") if sound else _marked(outcome)
            yield from ((revision, square) for revision, own in outcomes if own is outcome)

    def _gains(self, cases: Sequence[Case]) -> Iterator[tuple[Revision, Square]]:
        changes = (c for case in cases for c in self._project.changes(self._timeline, case))
        gains = [
            (Severity.of(self._timeline, c), c) for c in changes if c.verdict is Verdict.BETTER
        ]
        for severity, change in sorted(gains, key=lambda each: (each[0], each[1].size)):
            yield change.after, self._square(change, change.size, severity, begins=True)

    def _losses(self, cases: Sequence[Case]) -> Iterator[tuple[Revision, Square]]:
        """What only lasts gives way to what begins, unless it is more severe."""
        gained, losses = dict(self._gains(cases)), []
        changes = (c for case in cases for c in self._project.changes(self._timeline, case))
        for change in held_against(changes):
            order = -list(Verdict).index(change.verdict)
            for revision, shift in change.lasts[-MOST_REVISIONS:]:
                severity, size = (
                    Severity.of(self._timeline, change, shift),
                    shift.size if shift else 0,
                )
                losses.append(((severity, revision == change.after, order, size), change, revision))
        for (severity, begins, _, size), change, revision in sorted(losses, key=itemgetter(0)):
            if begins or severity is Severity.SEVERE or revision not in gained:
                yield revision, self._square(change, size, severity, begins=begins)

    def _square(self, change: Change, size: float, severity: Severity, *, begins: bool) -> Square:
        extent = amount(math.exp(min(size, 99))) if change.shift and change.shift.ratio else ""
        metric = f"{metric_name(self._timeline, change.case)} {extent}" if extent else ""
        about = f"{metric} {change.verdict}{' and acknowledged' * bool(change.note)}".strip()
        return Square(
            f"{change.verdict} {severity.name.lower()}",
            f"{_MARKS[change.verdict]}{extent * begins}",
            f"{about} from {change.after.label}",
            self._project.case_page(self._timeline, change.case, version=change.after.name),
        )


def _marked(outcome: Outcome) -> Square:
    return Square(outcome, _MARKS[outcome], outcome)


def _by(key: Callable[[Case], str], cases: Iterable[Case]) -> dict[str, list[Case]]:
    groups = defaultdict(list)
    for case in cases:
        groups[key(case)].append(case)
    return groups
