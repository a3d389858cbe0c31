"""The sentences that a report or a page leads with."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from kernreg.errors import Fault
from kernreg.model.caveats import Caveats
from kernreg.model.timeline import Timeline
from kernreg.report.changes import worth_telling
from kernreg.report.sentences import Sentences
from kernreg.text import counted, some
from kernreg.verdict.advice import Avoided, good_revisions, to_avoid
from kernreg.verdict.changes import Verdict
from kernreg.verdict.cost import Severity
from kernreg.verdict.findings import Finding

_Title = Callable[[str], str]
_MOST_AVOIDED, _MOST_NAMES = 5, 6
PUBLISHED = (
    "kernreg's published results are in its repository, and `kernreg init` does not copy them. "
    "Run `kernreg export results.zip` in a clone of it, and `kernreg merge results.zip` here."
)


def of_comparison(findings: Sequence[Finding], title: _Title = str) -> Iterator[str]:
    """Of one pair of revisions."""
    if not (judged := [each for each in findings if not each.lead.retired]):
        return
    base = next((f.lead.before.label for f in judged if f.lead.before), "the base")
    head = judged[0].lead.after.label
    bad = _bad(judged)
    if new := [each for each in bad if not each.lead.preexisting]:
        yield f"{head} is worse than {base}: {_foremost(new, title)}."
    elif bad:
        yield f"{head} is as bad as {base}: {_foremost(bad, title)}."
    elif doubts := _doubts(judged):
        yield f"{head} may be worse than {base}: {_foremost(doubts, title)}."
    elif all(each.lead.verdict in (Verdict.SAME, Verdict.BETTER) for each in judged):
        yield f"Nothing is worse in {head} than in {base}."
    else:
        yield f"Nothing is shown to be worse in {head} than in {base}{_but(judged)}."
    if bad and (doubts := _doubts(judged)):
        yield f"Not ruled out: {_foremost(doubts, title)}."
    if better := _better(judged):
        yield f"Better: {_foremost(better, title)}."


def of_upgrade(
    findings: Sequence[Finding], caveats: Caveats, unknown: Sequence[str], untracked: Sequence[str]
) -> str:
    """Of the comparisons of several libraries."""
    doubts = _doubts(findings)
    if bad := _bad(findings):
        library, *others = dict.fromkeys(each.timeline.project for each in gravest_first(bad))
        own = [each for each in bad if each.timeline.project == library]
        verdict = "is as bad as before" if all(f.lead.preexisting for f in bad) else "is worse"
        said = f"The upgrade {verdict}. In {library}: {_foremost(own)}."
        said += f" Also worse: {', '.join(others)}." * bool(others)
        said += f" Not ruled out: {_foremost(doubts)}." if doubts else ""
    elif doubts:
        said = f"The upgrade may be worse: {_foremost(doubts)}."
    elif caveats.errors or not findings:
        said = "There is no verdict on the upgrade."
    elif unknown or caveats.pending:
        said = f"Part of the upgrade is not known. The rest shows nothing worse{_but(findings)}."
    else:
        said = f"Nothing that is measured is shown to be worse after the upgrade{_but(findings)}."
    lists = {"Not known": some(unknown, _MOST_NAMES), "Not tracked": some(untracked, _MOST_NAMES)}
    return " ".join([said, *(f"{kind}: {names}." for kind, names in lists.items() if names)])


def of_kernels(findings: Sequence[Finding], *, selected: bool) -> Iterator[str]:
    """Name the worst of the kernel workloads beside an engine, which -b may have `selected`."""
    said = "Kernel workloads do not decide, since the engine may not launch them."
    if selected:
        said = "The selected kernel workloads do not decide, since -b selects a step too."
    if bad := gravest_first(_bad(findings)):
        project, lead = bad[0].timeline.project, bad[0].lead
        versions = " ".join(end.name for end in (lead.before or lead.after, lead.after))
        yield (
            f"{said} In {project}: "
            f"{_foremost([f for f in bad if f.timeline.project == project])}. "
            f"See `kernreg compare {project} {versions}`."
        )
    elif selected:
        yield said


def of_history(timeline: Timeline, findings: Sequence[Finding]) -> Iterator[str]:
    if not timeline.revisions or timeline.unclaimed:
        return
    if bad := _bad(findings):
        yield f"Open: {_foremost(bad, since=True)}."
    if doubts := _doubts(findings):
        yield f"Not ruled out: {_foremost(doubts, since=True)}."
    elif not bad and any(
        sum(bool(p.samples) for p in track) > 1 for track in timeline.tracks.values()
    ):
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
        each = max(own, key=lambda each: (_begins(each), _size_left(each)))
        nearest = " or ".join(revision.label for revision in each.nearest)
        what, lead = Sentences(each.finding).what(title), each.finding.lead
        what += "" if _begins(each) else f" {'by' if lead.gradual else 'in'} {lead.after.label}"
        if each.left and (since := worth_telling(timeline, lead, each.left)):
            what += f", and {since} by {each.revisions[-1].label}"
        what += f"; {counted(len(own) - 1, 'more finding')}" * bool(own[1:])
        yield f"Avoid {span}: {what}. Nearest without that: {nearest}."
    if rest := list(spans)[_MOST_AVOIDED:]:
        yield f"For other findings, avoid {', '.join(rest)}."
    if avoided[1:]:
        good = good_revisions(timeline, (each.finding for each in avoided), findings)
        yield (
            f"The newest that is measured free of all these is {good[-1].label}."
            if good
            else f"No {timeline.revisions[-1].kind} is measured free of all these."
        )
    if avoided and timeline.pinned_by:
        engines = " or ".join(timeline.pinned_by)
        yield (
            f"Under {engines}, the engine pins {timeline.project}: choose among the engine's "
            "releases with `kernreg upgrade`."
        )


def gravest_first(findings: Sequence[Finding]) -> list[Finding]:
    """Sort by what is left of each. The sort is stable, and a call's time leads other metrics."""

    def rank(finding: Finding) -> tuple[int, bool]:
        timeline, lead = finding.timeline, finding.lead
        aside = bool(lead.shift) and not (timeline.plain or lead.case.is_call_time)
        return -Severity.of(timeline, lead, lead.latest), aside

    return sorted(findings, key=rank)


def _begins(avoided: Avoided) -> bool:
    """Otherwise its step came earlier, and later ones have made it severe."""
    return avoided.finding.lead.after == avoided.revisions[0]


def _size_left(avoided: Avoided) -> float:
    """A breakage outranks any slowdown."""
    return avoided.left.size if avoided.left else math.inf


def _span(avoided: Avoided) -> str:
    ends = avoided.revisions[0], avoided.revisions[-1]
    return " to ".join(dict.fromkeys(each.label for each in ends))


def _bad(findings: Sequence[Finding]) -> list[Finding]:
    return [each for each in findings if each.fails and each.lead.fault is Fault.LIBRARY]


def _doubts(findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.in_doubt]


def _better(findings: Sequence[Finding]) -> list[Finding]:
    leads = ((each, each.lead) for each in findings)
    return [f for f, c in leads if c.verdict is Verdict.BETTER and not (c.restores or c.retired)]


def _but(findings: Sequence[Finding]) -> str:
    if any(each.fails for each in findings):
        return ", but some cases could not be measured"
    unsure = (c.shift for f in findings for c in f.changes if c.verdict is Verdict.UNSURE)
    suspects = [shift for shift in unsure if shift and shift.suspect and not shift.confirmed]
    if slower := sum(shift.size > 0 or bool(shift.doubt) for shift in suspects):
        return f", but {counted(slower, 'suspected slowdown')} would need --measure"
    known = sum(each.lead.open for each in findings)
    return f", but for {counted(known, 'acknowledged finding')}" if known else ""


def _foremost(findings: Sequence[Finding], title: _Title = str, *, since: bool = False) -> str:
    first, *others = gravest_first(findings)
    said = Sentences(first)
    when = f" ({said.revisions})" if since else ""
    if (latest := first.lead.latest) and (
        left := worth_telling(first.timeline, first.lead, latest)
    ):
        when += f", and now {left}"
    more = f", and {counted(len(others), 'more finding')}" if others else ""
    return f"{said.what(title)}{when}{more}"
