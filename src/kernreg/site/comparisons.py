"""The answers on pairs of versions, which compare.js shows."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Case
from kernreg.model.revision import Revision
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


def comparisons(project: Project) -> Iterator[tuple[Timeline, str, dict[str, Any]]]:
    """Yield each series' document of each pair, under the places of the versions, such as "3-5".

    Like `kernreg compare`, this judges a GPU's series together, unless their --with differs.
    """
    groups = defaultdict(list)
    for timeline in project.timelines:
        overrides = timeline.series and timeline.series.overrides
        groups[timeline.machine, overrides, timeline.of_tags].append(timeline)
    for timelines in groups.values():
        yield from _compared_together(project, timelines)


def _compared_together(
    project: Project, timelines: Sequence[Timeline]
) -> Iterator[tuple[Timeline, str, dict[str, Any]]]:
    known = project.answers[timelines[0].machine].caveats
    acknowledged = {own: Acknowledged(own, project.acknowledgements) for own in timelines}
    numbers = {own: dict(zip(own.tracks, itertools.count())) for own in timelines}
    for (base, head), keys in _pairs(timelines).items():
        shared = SharedCases(timelines, base, head, lambda _: True)
        gaps = list(shared.one_sided())
        caveats = Caveats(known.errors, pending=known.pending + gaps)
        answer = Comparison.of(shared.verdicts(acknowledged), caveats)
        for timeline, key in keys.items():
            elsewhere = (
                f"This answer also rests on the series {name}, which lists its own cases."
                for name in (own.environment for own in answer.timelines if own is not timeline)
            )
            findings = (finding for finding in answer.findings if finding.timeline is timeline)
            document = {
                "state": [answer.state, answer.state.words],
                "headline": answer.headline,
                "remarks": [*answer.remarks, *gaps, *elsewhere],
                "findings": [_finding(finding, numbers[timeline]) for finding in findings],
            }
            yield timeline, key, document


def _pairs(timelines: Sequence[Timeline]) -> dict[tuple[Revision, Revision], dict[Timeline, str]]:
    """Return the pairs to publish, each with its key in every series that shows it."""
    keys: dict[tuple[Revision, Revision], dict[Timeline, str]] = defaultdict(dict)
    for timeline in timelines:
        places = range(len(revisions := timeline.revisions))
        pairs = {*itertools.pairwise(places), *itertools.combinations(places[-_ALL_PAIRS_OF:], 2)}
        pairs |= {(place, places[-1]) for place in places[:-1]}
        for first, last in sorted(pairs):
            keys[revisions[first], revisions[last]][timeline] = f"{first}-{last}"
    return keys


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
