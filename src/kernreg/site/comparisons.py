"""The answers on pairs of versions, which compare.js shows."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Case, Outcome
from kernreg.model.timeline import Point, Timeline
from kernreg.report.comparison import Comparison
from kernreg.report.entry import Entry
from kernreg.report.steps import rates
from kernreg.site.project import Project
from kernreg.site.tones import is_confirmed, tone_of
from kernreg.text import counted
from kernreg.verdict.acknowledgements import Acknowledged
from kernreg.verdict.changes import Change, Standing, Verdict
from kernreg.verdict.findings import Finding
from kernreg.verdict.judge import Judge

# Every pair among this many of the newest versions is published. An older version is compared only
# with its neighbours and with the newest.
_ALL_PAIRS_OF = 24


def comparisons(project: Project, timeline: Timeline) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the document of each pair, under the places of its two versions, such as "3-5"."""
    places = range(len(timeline.revisions))
    pairs = {*itertools.pairwise(places), *itertools.combinations(places[-_ALL_PAIRS_OF:], 2)}
    pairs |= {(place, places[-1]) for place in places[:-1]}
    acknowledged = Acknowledged(timeline, project.acknowledgements)
    numbers = {case: number for number, case in enumerate(timeline.tracks)}
    judges = {case: Judge(timeline, case) for case in timeline.tracks}
    known = project.answers[timeline.machine].caveats
    for first, last in sorted(pairs):
        base, head = (timeline.points_at(timeline.revisions[place]) for place in (first, last))
        changes = (judges[case](base.get(case), point) for case, point in head.items())
        gaps = [*_one_sided(timeline, base, head), *_one_sided(timeline, head, base)]
        caveats = Caveats(known.errors, pending=known.pending + gaps)
        answer = Comparison.of({timeline: map(acknowledged.noted, filter(None, changes))}, caveats)
        document = {
            "state": [answer.state, answer.state.words],
            "headline": answer.headline,
            "remarks": [*answer.remarks, *gaps],
            "findings": [_finding(finding, numbers) for finding in answer.findings],
        }
        yield f"{first}-{last}", document


def _one_sided(
    timeline: Timeline, points: Mapping[Case, Point], others: Mapping[Case, Point]
) -> Iterator[str]:
    """Yield a sentence on the cases that ran on one version and were not tried on the other."""
    lone = (points[case] for case in points.keys() - others.keys() if not timeline.is_retired(case))
    if ran := [point for point in lone if point.outcome is not Outcome.SKIPPED]:
        yield f"Only {ran[0].revision.label} has results of {counted(len(ran), 'case')}."


def _finding(finding: Finding, numbers: Mapping[Case, int]) -> dict[str, Any]:
    """Its "group" is a section of the page, and each row starts with the number of its case."""
    timeline, lead = finding.timeline, finding.lead
    group: str = lead.verdict
    if finding.standing is Standing.RETIRED:
        group = "retired"
    elif finding.standing in (Standing.DOUBTFUL, Standing.UNMEASURED):
        group = "doubtful" if lead.verdict is Verdict.UNSURE else "unknown"
    rows = [[numbers[change.case], *_row(timeline, change)] for change in finding.changes]
    if lead.verdict is Verdict.SAME:
        return {"group": group, "rows": rows}
    return {
        "group": group,
        "rows": rows,
        "what": Entry(finding).what,
        "tone": tone_of(timeline, lead),
    }


def _row(timeline: Timeline, change: Change) -> list[object]:
    """Return the case's values and interval, and then any remarks."""
    shift = change.shift
    figures = (shift.before, shift.after, *(shift.interval or ())) if shift else ()
    moved = shift if change.verdict is not Verdict.SAME else None
    remarks = [
        change.over_budget and "over its budget",
        change.preexisting and "it was so before too",
        change.incomparable and "not comparable",
        rates(change),
        moved and moved.control and "corrected for the speed of the CPU",
        moved and is_confirmed(timeline, change) is False and "unconfirmed",
        moved and change.verdict is Verdict.UNSURE and moved.confounder,
        change.note and f"acknowledged: {change.note}",
    ]
    return [[float(f"{figure:.5g}") for figure in figures], *filter(None, remarks)]
