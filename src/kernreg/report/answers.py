"""The sentences that a report or a page leads with. What may be noise never gets into them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from kernreg.errors import Fault
from kernreg.model.caveats import Caveats
from kernreg.model.timeline import Timeline
from kernreg.report.changes import amount
from kernreg.report.sentences import Sentences
from kernreg.text import counted, some
from kernreg.verdict.changes import Verdict
from kernreg.verdict.findings import Finding
from kernreg.verdict.troubles import Avoided, Gravity, newest_clear, to_avoid

_Title = Callable[[str], str]
_MOST_AVOIDED, _MOST_NAMES = 5, 6


def of_comparison(findings: Sequence[Finding]) -> Iterator[str]:
    """Of one pair of revisions."""
    if not (judged := [each for each in findings if not each.lead.retired]):
        return
    lead = judged[0].lead
    base, head = lead.before and lead.before.label, lead.after.label
    bad = _bad(judged)
    if new := [each for each in bad if not each.lead.standing]:
        yield f"{head} is worse than {base}: {_foremost(new)}."
    elif bad:
        yield f"{head} is as bad as {base}: {_foremost(bad)}."
    elif all(each.lead.verdict in (Verdict.SAME, Verdict.BETTER) for each in judged):
        yield f"Nothing is worse in {head} than in {base}."
    else:
        yield f"Nothing is shown to be worse in {head} than in {base}{_but(judged)}."
    if better := _better(judged):
        yield f"Better: {_foremost(better)}."


def of_upgrade(
    findings: Sequence[Finding], caveats: Caveats, unknown: Sequence[str], untracked: Sequence[str]
) -> str:
    """Of the comparisons of several libraries."""
    if bad := _bad(findings):
        library, *others = dict.fromkeys(each.timeline.project for each in gravest_first(bad))
        own = [each for each in bad if each.timeline.project == library]
        said = f"The upgrade is worse. In {library}: {_foremost(own)}."
        said += f" Also worse: {', '.join(others)}." * bool(others)
    elif caveats.doubts or not findings:
        said = "There is no verdict on the upgrade."
    elif unknown:
        said = f"Part of the upgrade is not known. The rest shows nothing worse{_but(findings)}."
    else:
        said = f"Nothing that is measured is shown to be worse after the upgrade{_but(findings)}."
    lists = {"Not known": some(unknown, _MOST_NAMES), "Not tracked": some(untracked, _MOST_NAMES)}
    return " ".join([said, *(f"{kind}: {names}." for kind, names in lists.items() if names)])


def of_history(timeline: Timeline, findings: Sequence[Finding]) -> Iterator[str]:
    if not timeline.revisions or timeline.unclaimed:
        return
    if bad := _bad(findings):
        yield f"Open: {_foremost(bad, since=True)}."
    elif any(sum(bool(p.samples) for p in track) > 1 for track in timeline.tracks.values()):
        yield f"No regression is shown to be open{_but(findings)}."
    yield from advice(timeline, findings)
    if better := _better(findings):
        yield f"Better: {_foremost(better, since=True)}."


def advice(timeline: Timeline, findings: Sequence[Finding], title: _Title = str) -> Iterator[str]:
    """The revisions to avoid, and those to take."""
    avoided = to_avoid(timeline, findings)
    spans: dict[str, list[Avoided]] = defaultdict(list)
    for each in avoided:
        spans[_span(each)].append(each)
    for span, own in list(spans.items())[:_MOST_AVOIDED]:
        each = max(own, key=lambda each: (_begins(each), each.left or math.inf))  # or a breakage
        nearest = " or ".join(revision.label for revision in each.nearest)
        what, lead = Sentences(each.finding).what(title), each.finding.lead
        what += "" if _begins(each) else f" in {lead.after.label}"
        if (
            lead.shift
            and lead.shift.ratio
            and Gravity.of(timeline, lead, abs(lead.size - each.left))
        ):
            what += f", and {amount(math.exp(min(each.left, 99)))} by {each.revisions[-1].label}"
        what += f"; {counted(len(own) - 1, 'more finding')}" * bool(own[1:])
        yield f"Avoid {span}: {what}. Nearest without that: {nearest}."
    if rest := list(spans)[_MOST_AVOIDED:]:
        yield f"For other findings, avoid {', '.join(rest)}."
    if avoided[1:]:
        clear = newest_clear(timeline, avoided)
        yield (
            f"The newest that is measured free of all these is {clear.label}."
            if clear
            else f"No {timeline.revisions[-1].kind} is measured free of all these."
        )


def gravest_first(findings: Sequence[Finding]) -> list[Finding]:
    """Stable, so a wrong output stays ahead of a slowdown. A call's time leads other metrics."""

    def rank(finding: Finding) -> tuple[int, bool]:
        timeline, lead = finding.timeline, finding.lead
        aside = bool(lead.shift) and not (timeline.plain or lead.case.is_call_time)
        return -Gravity.of(timeline, lead), aside

    return sorted(findings, key=rank)


def _begins(avoided: Avoided) -> bool:
    """Otherwise its step came earlier, and later ones have made it severe."""
    return avoided.finding.lead.after == avoided.revisions[0]


def _span(avoided: Avoided) -> str:
    ends = avoided.revisions[0], avoided.revisions[-1]
    return " to ".join(dict.fromkeys(each.label for each in ends))


def _bad(findings: Sequence[Finding]) -> list[Finding]:
    return [each for each in findings if each.fails and each.lead.fault is Fault.LIBRARY]


def _better(findings: Sequence[Finding]) -> list[Finding]:
    leads = ((each, each.lead) for each in findings)
    return [f for f, c in leads if c.verdict is Verdict.BETTER and not (c.restores or c.retired)]


def _but(findings: Sequence[Finding]) -> str:
    if any(each.fails for each in findings):
        return ", but some cases could not be measured"
    known = sum(each.lead.open for each in findings)
    return f", but for {counted(known, 'acknowledged finding')}" if known else ""


def _foremost(findings: Sequence[Finding], *, since: bool = False) -> str:
    first, *others = gravest_first(findings)
    said = Sentences(first)
    when = f" ({said.revisions})" * since
    more = f", and {counted(len(others), 'more finding')}" if others else ""
    return f"{said.what(str)}{when}{more}"
