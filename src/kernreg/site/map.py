"""The map of a library's answer: a row for each workload, and a column for each version."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from kernreg.model.measurement import Outcome
from kernreg.model.revision import Revision
from kernreg.report.changes import amount, metric_name
from kernreg.report.history import History
from kernreg.report.units import duration
from kernreg.site.addresses import workload_of
from kernreg.site.project import Project, of_workload
from kernreg.site.tones import tone_of
from kernreg.verdict.changes import Change, Shift, Standing
from kernreg.verdict.findings import Finding

_MOST_VERSIONS = 48
_MARKS = {"worse": "▲", "better": "▼", "unsure": "?", "wrong": "✕", "failed": "!", "lost": "∅"}


class MapCell(NamedTuple):
    tone: str = ""
    text: str = ""
    about: str = "not measured"
    link: str = ""


class MapRow(NamedTuple):
    workload: str
    title: str
    link: str
    is_engine: bool
    cells: list[MapCell]


class Map(NamedTuple):
    revisions: list[Revision]
    rows: list[MapRow]
    left_out: int
    """The number of earlier versions that it has no column for."""


# The cells of a version with no finding. If its cases differ, the last of these counts.
_WITHOUT_FINDING = {
    Outcome.SKIPPED: MapCell("skipped", "∅", "skipped"),
    Outcome.OK: MapCell("sound", "·", "no finding"),
    Outcome.FAILED: MapCell("failed", "!", "failed"),
}


def map_of(project: Project, answer: History) -> Map:
    outcomes: dict[str, set[tuple[Revision, Outcome]]] = {}
    engines = set()
    for timeline in answer.timelines:
        for case, track in timeline.tracks.items():
            if answer.wanted(case) and not timeline.is_retired(case):
                own = outcomes.setdefault(workload_of(case), set())
                own.update((point.revision, point.outcome) for point in track[-_MOST_VERSIONS:])
                engines |= {case.workload} if timeline.is_step(case) else set()

    tried = {revision for own in outcomes.values() for revision, _ in own}
    revisions = [revision for revision in answer.revisions if revision in tried][-_MOST_VERSIONS:]
    rows = []
    for name, own in outcomes.items():
        cells = {r: cell for key, cell in _WITHOUT_FINDING.items() for r, o in own if o is key}
        cells.update(_finding_cells(project, of_workload(answer, name), revisions))
        link, row = project.page(name, machine=answer.machine), map(cells.get, revisions)
        filled = [cell or MapCell() for cell in row]
        rows.append(MapRow(name, project.title(name), link, name in engines, filled))
    rows.sort(key=lambda row: (not row.is_engine, row.title.casefold()))
    left_out = len(answer.revisions) - len(revisions) if revisions[_MOST_VERSIONS - 1 :] else 0
    return Map(revisions, rows, left_out)


def _finding_cells(
    project: Project, answer: History, revisions: list[Revision]
) -> Iterator[tuple[Revision, MapCell]]:
    """Yield gains, doubts and regressions in this order, so that a gain hides no regression."""
    for standing in (Standing.BETTER, Standing.DOUBTFUL):
        for finding in reversed(answer.findings):
            if finding.standing is standing:
                lead = finding.lead
                yield lead.after, _cell(project, finding, lead, lead.shift, is_new=True)

    owners = {id(change): finding for finding in answer.findings for change in finding.changes}
    for revision in revisions:
        if lasting := answer.lasting(revision):
            # Among the shapes of the costliest metric, the cell shows the one that is worst now.
            first = lasting[0][0]
            alike = [
                (change, shift)
                for change, shift, _ in lasting
                if (change.case.metric, change.note) == (first.case.metric, first.note)
                if change.verdict is first.verdict
            ]
            change, shift = max(alike, key=lambda pair: pair[1].size if pair[1] else 0)
            is_new = revision == revisions[-1] or any(c.after == revision for c, _ in alike)
            yield revision, _cell(project, owners[id(change)], change, shift, is_new=is_new)


def _cell(
    project: Project, finding: Finding, change: Change, shift: Shift | None, *, is_new: bool
) -> MapCell:
    """The `shift` is the change as it stands in the cell's version."""
    timeline, size = finding.timeline, ""
    tone = tone_of(timeline, change, shift)
    if shift and shift.ratio:
        size = duration(abs(shift.gain)) if "host" in tone else amount(math.exp(abs(shift.size)))
    what = f"{metric_name(timeline, change.case)} {size} " if size else ""
    remarks = [word for word in ("acknowledged", "unconfirmed") if word in tone]
    return MapCell(
        tone,
        f"{_MARKS[change.verdict]} {size if is_new else ''}".strip(),
        ", ".join([f"{what}{change.verdict} from {change.after.label}", *remarks]),
        project.case_page(timeline, change.case, change.after.name),
    )
