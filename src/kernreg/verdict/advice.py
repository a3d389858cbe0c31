"""How severe a change is, and so which revisions to avoid and which to take."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kernreg.errors import Fault
from kernreg.model.revision import Revision
from kernreg.model.timeline import Timeline
from kernreg.verdict.changes import Change, Shift
from kernreg.verdict.cost import Severity
from kernreg.verdict.findings import Finding


@dataclass(frozen=True)
class Avoided:
    """The measured revisions in which a finding is severe, and the nearest good ones."""

    finding: Finding
    revisions: Sequence[Revision]
    nearest: Sequence[Revision]
    left: Shift | None
    """What is left of it in the last of those revisions."""


def held_against(changes: Iterable[Change]) -> list[Change]:
    """Return those of the changes that count against the revisions in which they last."""
    return [c for c in changes if c.verdict.bad and c.fault is Fault.LIBRARY and not c.retired]


def to_avoid(timeline: Timeline, findings: Sequence[Finding]) -> list[Avoided]:
    """The newest comes first. What is acknowledged, or was never otherwise, cannot be avoided."""
    places = {revision: at for at, revision in enumerate(timeline.revisions)}
    avoided = []
    for finding in (finding for finding in findings if not finding.lead.note):
        severe: dict[Revision, list[Shift]] = defaultdict(list)
        for change in held_against(finding.changes):
            for revision, shift in change.lasts:
                if Severity.of(timeline, change, shift) is Severity.SEVERE:
                    severe[revision] += filter(None, [shift])
        if not (span := sorted(severe, key=places.__getitem__)):
            continue
        good = good_revisions(timeline, [finding], findings)
        earlier = [revision for revision in good if places[revision] < places[span[0]]]
        later = [revision for revision in good if places[revision] > places[span[-1]]]
        if earlier or later:
            left = max(severe[span[-1]], key=lambda shift: shift.size, default=None)
            avoided.append(Avoided(finding, span, earlier[-1:] + later[:1], left))
    return sorted(avoided, key=lambda advice: -places[advice.revisions[-1]])


def good_revisions(
    timeline: Timeline, about: Iterable[Finding], findings: Sequence[Finding]
) -> list[Revision]:
    """Return the revisions on which every case that these are about was measured and found good."""
    cases = {change.case for finding in about for change in finding.changes}
    good = list(timeline.revisions)
    for case in cases:
        measured = {point.revision for point in timeline.tracks[case] if point.samples}
        good = [revision for revision in good if revision in measured]
    places = {revision: at for at, revision in enumerate(timeline.revisions)}
    for change in (change for finding in findings for change in finding.changes):
        if change.case in cases and change.lasts and not change.note:
            # A gradual change was under way before the revision at which it is reported.
            first = places[change.before] + 1 if change.before else places[change.after]
            last = places[change.lasts[-1][0]]
            good = [revision for revision in good if not first <= places[revision] <= last]
    return good
