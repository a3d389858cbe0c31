"""The judge's verdicts on pairs of versions, for the page that compares two."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from kernreg.errors import Fault
from kernreg.model.timeline import Timeline
from kernreg.report.answers import gravest_first, of_comparison
from kernreg.report.steps import rates
from kernreg.site.project import Project
from kernreg.verdict.acknowledgements import Acknowledged
from kernreg.verdict.changes import Change, Verdict
from kernreg.verdict.cost import Severity
from kernreg.verdict.findings import Finding, group, worst_first
from kernreg.verdict.judge import Judge

# Every pair of this many of the newest versions is published. An older version is held against its
# neighbours and the newest alone.
_ALL_PAIRS_OF = 24


def comparisons(project: Project, timeline: Timeline) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each pair's document, under the places of its two versions. compare.js reads them."""
    places = range(len(timeline.revisions))
    pairs = {*itertools.pairwise(places), *itertools.combinations(places[-_ALL_PAIRS_OF:], 2)}
    pairs |= {(place, places[-1]) for place in places[:-1]}
    acknowledged = Acknowledged(timeline, project.acknowledgements)
    numbers = {case: number for number, case in enumerate(timeline.tracks)}
    cases = [
        (Judge(timeline, case), {point.revision: point for point in track})
        for case, track in timeline.tracks.items()
    ]
    for first, last in sorted(pairs):
        base, head = timeline.revisions[first], timeline.revisions[last]
        judged = (
            judge(points.get(base), points[head]) for judge, points in cases if head in points
        )
        findings = worst_first(group(timeline, map(acknowledged.noted, filter(None, judged))))
        rows = [
            [numbers[change.case], *_row(timeline, change)]
            for finding in gravest_first(findings)
            for change in finding.changes
        ]
        answer = list(of_comparison(findings, project.title))
        yield f"{first}-{last}", {"tone": _tone(findings), "answer": answer, "rows": rows}


def _tone(findings: Sequence[Finding]) -> str:
    failing = [finding for finding in findings if finding.fails]
    for finding in gravest_first([f for f in failing if f.lead.fault is Fault.LIBRARY])[:1]:
        return f"{finding.lead.verdict} {Severity.of(finding.timeline, finding.lead).name.lower()}"
    return Verdict.UNSURE if failing or any(f.in_doubt for f in findings) else Verdict.SAME


def _row(timeline: Timeline, change: Change) -> list[object]:
    """Return its group on the page, its severity, its figures, and any remarks."""
    section: str = change.verdict
    is_open = change.may_be_worse or change.is_unknown_step
    if change.retired or is_open or change.fault is not Fault.LIBRARY:
        section = "retired" if change.retired else "doubtful" if change.shift else "unknown"
    shift = change.shift
    figures = (shift.before, shift.after, *(shift.interval or ())) if shift else ()
    moved = shift and change.verdict is not Verdict.SAME
    remarks = {
        "over its budget": change.over_budget,
        "it was so before too": change.preexisting,
        "not comparable, for other layers ran": change.incomparable,
        rates(change): rates(change),
        "corrected for the speed of the CPU": shift and moved and shift.control,
        "unconfirmed": shift and moved and not (shift.confirmed or timeline.plain),
        shift.doubt if shift else "": shift and shift.doubt and change.verdict is Verdict.UNSURE,
        f"acknowledged: {change.note}": change.note,
    }
    brief = [float(f"{figure:.5g}") for figure in figures]
    said = [remark for remark, applies in remarks.items() if applies]
    return [section, Severity.of(timeline, change).value, brief, *said]
