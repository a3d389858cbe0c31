"""The one piece of advice on a history: which version to take, and which to avoid."""

import itertools
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from kernreg.model.revision import Revision
from kernreg.report.changes import title_of
from kernreg.text import some
from kernreg.verdict.changes import Verdict
from kernreg.verdict.cost import Severity
from kernreg.verdict.findings import Finding

_NONE_FREE = "No measured {} is free of every severe finding."


class Advice(NamedTuple):
    text: str = ""
    take: Revision | None = None
    avoid: Sequence[Revision] = ()


def advise(
    findings: Sequence[Finding], revisions: Sequence[Revision], failing: Set[Revision]
) -> Advice | None:
    """Heed the severe findings, the costliest first, as long as some version is free of them all.

    The version to take is free of every finding that is heeded, so it is never one to avoid.
    A `failing` version is taken only as a last resort. Return None if no finding is severe.
    """
    candidates, avoid, unheeded = list(revisions), set[Revision](), set[Revision]()
    titles: dict[str, None] = {}
    for finding in sorted(findings, key=lambda finding: finding.cost):
        if not (severe := set(_severe_in(finding))):
            continue
        good = _good_for(finding, findings)
        if good.isdisjoint(candidates):
            unheeded |= severe
            continue
        candidates = [revision for revision in candidates if revision in good]
        avoid |= severe
        titles[title_of(finding.timeline, finding.lead.case)] = None
    if not avoid:
        return Advice(_NONE_FREE.format(revisions[-1].kind)) if unheeded else None

    unheeded |= failing
    take = ([revision for revision in candidates if revision not in unheeded] or candidates)[-1]
    runs = (list(run) for bad, run in itertools.groupby(revisions, avoid.__contains__) if bad)
    spans = [" to ".join(dict.fromkeys((run[0].label, run[-1].label))) for run in runs]
    text = f"For {some(titles, 2)}, take {take.label} and avoid {some(reversed(spans), 4)}."
    if take in unheeded:
        text += f" {_NONE_FREE.format(take.kind)}"
    return Advice(text, take, [revision for revision in revisions if revision in avoid])


def _severe_in(finding: Finding) -> Iterator[Revision]:
    """Steps add up, so a finding can become severe in a later version than the one it came with."""
    order = finding.timeline.revisions
    for change in finding.changes:
        if change.is_held_against and not change.note:
            if change.verdict is Verdict.WRONG and change.open:  # Only a passed check ends it.
                yield from order[order.index(change.after) :]
            rated = ((Severity.of(finding.timeline, change, s), at) for at, s in change.lasts)
            for severity, run in itertools.groupby(rated, lambda pair: pair[0]):
                if severity is Severity.SEVERE:  # Unmeasured versions within the run count too.
                    revisions = [revision for _, revision in run]
                    yield from order[order.index(revisions[0]) : order.index(revisions[-1]) + 1]


def _good_for(finding: Finding, findings: Sequence[Finding]) -> set[Revision]:
    """Return the versions in which each of its cases has a value, and no regression or doubt.

    A case that never had a value, such as a shape that was wrong when it was added, is left out.
    """
    cases = {change.case for change in finding.changes}
    tracks = (finding.timeline.tracks[case] for case in cases)
    valued = [*filter(None, ({p.revision for p in track if p.samples} for track in tracks))]
    good = set.intersection(*valued) if valued else set()
    for other in findings:
        order = other.timeline.revisions
        for change in other.changes:
            if change.case in cases and change.lasts and not (change.note or change.retired):
                # The versions since the last good one are not known to be good either.
                first = order.index(change.before) + 1 if change.before else 0
                good -= set(order[first : order.index(change.lasts[-1][0]) + 1])
    return good
