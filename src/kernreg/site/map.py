"""The map of a library's answer: a row for each workload, and a column for each version."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from kernreg.model.measurement import Outcome, engine_workloads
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


# The cells of a version with no finding. If its cases differ, the first of these counts.
_WITHOUT_FINDING = {
    Outcome.FAILED: MapCell("failed", "!", "failed"),
    Outcome.OK: MapCell("sound", "·", "no finding"),
    Outcome.SKIPPED: MapCell("skipped", "∅", "skipped"),
}


def map_of(project: Project, answer: History) -> Map:
    """An engine's rows come first. Retired shapes, and versions that no row has, are left out."""
    outcomes: dict[str, dict[Revision, set[Outcome]]] = defaultdict(lambda: defaultdict(set))
    for timeline in answer.timelines:
        for case, track in timeline.tracks.items():
            if answer.wanted(case) and not timeline.is_retired(case):
                for point in track[-_MOST_VERSIONS:]:
                    outcomes[workload_of(case)][point.revision].add(point.outcome)
    tried = [r for r in answer.revisions if any(r in row for row in outcomes.values())]
    revisions = tried[-_MOST_VERSIONS:]
    engines = engine_workloads(case for timeline in answer.timelines for case in timeline.tracks)

    rows = []
    for name, by_revision in outcomes.items():
        cells = {revision: _plain_cell(by_revision[revision]) for revision in revisions}
        cells.update(_finding_cells(project, of_workload(answer, name), revisions))
        link, row = project.page(name, machine=answer.machine), [cells[r] for r in revisions]
        rows.append(MapRow(name, project.title(name), link, name in engines, row))
    rows.sort(key=lambda row: (not row.is_engine, row.title.casefold()))
    return Map(revisions, rows)


def _plain_cell(outcomes: set[Outcome]) -> MapCell:
    return next((cell for key, cell in _WITHOUT_FINDING.items() if key in outcomes), MapCell())


def _finding_cells(
    project: Project, answer: History, revisions: list[Revision]
) -> Iterator[tuple[Revision, MapCell]]:
    """Yield gains, doubts and regressions in this order, so that a gain hides no regression."""
    for standing in (Standing.BETTER, Standing.DOUBTFUL):
        for finding in reversed(answer.findings):
            if finding.standing is standing:
                lead = finding.lead
                for at, shift in lead.lasts or [(lead.after, lead.shift)]:
                    with_amount = at in (lead.after, revisions[-1])
                    yield at, _cell(project, finding, lead, shift, with_amount=with_amount)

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
            with_amount = revision == revisions[-1] or any(c.after == revision for c, _ in alike)
            yield (
                revision,
                _cell(project, owners[id(change)], change, shift, with_amount=with_amount),
            )


def _cell(
    project: Project, finding: Finding, change: Change, shift: Shift | None, *, with_amount: bool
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
        f"{_MARKS[change.verdict]} {size if with_amount else ''}".strip(),
        ", ".join([f"{what}{change.verdict} from {change.after.label}", *remarks]),
        project.case_page(timeline, change.case, change.after.name),
    )
