"""The answers on pairs of versions, which compare.js shows."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Case
from kernreg.model.timeline import Timeline
from kernreg.report.comparison import Comparison
from kernreg.report.entry import Entry
from kernreg.report.shared_cases import SharedCases
from kernreg.report.steps import rates
from kernreg.site.project import Project
from kernreg.site.tones import is_confirmed, tone_of
from kernreg.verdict.acknowledgements import Acknowledged
from kernreg.verdict.changes import Change, Standing, Verdict
from kernreg.verdict.findings import Finding

# Every pair among this many of the newest versions is published. An older version is compared only
# with its neighbours and with the newest.
_ALL_PAIRS_OF = 24


def comparisons(project: Project, timeline: Timeline) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the document of each pair, under the places of its two versions, such as "3-5"."""
    places = range(len(timeline.revisions))
    pairs = {*itertools.pairwise(places), *itertools.combinations(places[-_ALL_PAIRS_OF:], 2)}
    pairs |= {(place, places[-1]) for place in places[:-1]}
    numbers = {case: number for number, case in enumerate(timeline.tracks)}
    history = project.answers[timeline.machine]
    others = [other for other in history.timelines if _is_judged_with(other, timeline)]
    acknowledged = {own: Acknowledged(own, project.acknowledgements) for own in (timeline, *others)}
    for first, last in sorted(pairs):
        base, head = timeline.revisions[first], timeline.revisions[last]
        shared = SharedCases(list(acknowledged), base, head, lambda _: True)
        gaps = list(shared.one_sided())
        caveats = Caveats(history.caveats.errors, pending=history.caveats.pending + gaps)
        answer = Comparison.of(shared.verdicts(acknowledged), caveats)
        elsewhere = (
            f"This answer also rests on the series {other.environment}, which lists its own cases."
            for other in answer.timelines
            if other is not timeline
        )
        document = {
            "state": [answer.state, answer.state.words],
            "headline": answer.headline,
            "remarks": [*answer.remarks, *gaps, *elsewhere],
            "findings": [_finding(f, numbers) for f in answer.findings if f.timeline is timeline],
        }
        yield f"{first}-{last}", document


def _is_judged_with(other: Timeline, timeline: Timeline) -> bool:
    """`kernreg compare` judges a GPU's series together, unless their --with differs."""
    same_pins = len({own.series and own.series.overrides for own in (other, timeline)}) == 1
    return other is not timeline and other.of_tags == timeline.of_tags and same_pins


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
