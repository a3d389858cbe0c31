"""The report on a whole change of requirements."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from kernreg.model.caveats import Caveats
from kernreg.model.timeline import Timeline
from kernreg.report import blame
from kernreg.report.comparison import Comparison, Summary, in_brief
from kernreg.report.entry import Entry
from kernreg.report.report import Report
from kernreg.report.steps import step_lines
from kernreg.text import counted, some
from kernreg.verdict.changes import Change, Standing
from kernreg.verdict.findings import Finding, group, worst_first

PUBLISHED = (
    "kernreg's published results are in its repository, and `kernreg init` does not copy them. "
    "Run `kernreg export results.zip` in a clone of it, and `kernreg merge results.zip` here."
)
_MOST_NAMES = 6
_Changes = Mapping[Timeline, Sequence[Change]]


def upgrade_report(
    judged: _Changes, steps: _Changes, caveats: Caveats, unknown: Sequence[str], *, in_full: bool
) -> Report:
    """The `steps` of engines are shown even if they do not count, and so are not `judged`."""
    kernels = Report.comparing({t: own for t, own in judged.items() if t not in steps}, caveats)
    engines = (_steps(t, own, judged.get(t, ()), caveats, in_full) for t, own in steps.items())
    report = Report([*engines, *kernels.answers], caveats)
    whole = Comparison(list(judged), report.findings)
    return replace(report, headline=_verdict(whole, caveats, unknown))


def names_left_out(unknown: Sequence[str], untracked: Sequence[str]) -> Iterator[str]:
    for kind, names in (("Not known", unknown), ("Not tracked", untracked)):
        if names:
            yield f"{kind}: {some(names, _MOST_NAMES)}."


def of_kernels(findings: Sequence[Finding], *, selected: bool) -> Iterator[str]:
    """Name the worst of the kernel workloads beside an engine, which -b may have `selected`."""
    said = "Kernel workloads do not decide, since the engine may not launch them."
    if selected:
        said = "The selected kernel workloads do not decide, since -b selects a step too."
    if bad := [Entry(finding) for finding in findings if finding.standing is Standing.OPEN]:
        library, lead = bad[0].timeline.project, bad[0].lead
        versions = " ".join(end.name for end in (lead.before or lead.after, lead.after))
        yield f"{said} {_in_first_library(bad)} See `kernreg compare {library} {versions}`."
    elif selected:
        yield said


def _verdict(whole: Comparison, caveats: Caveats, unknown: Sequence[str]) -> str:
    doubts = whole.having(Standing.DOUBTFUL)
    if bad := whole.having(Standing.OPEN):
        _, *others = dict.fromkeys(entry.timeline.project for entry in bad)
        verdict = "is as bad as before" if all(e.lead.preexisting for e in bad) else "is worse"
        said = f"The upgrade {verdict}. {_in_first_library(bad)}"
        said += f" Also worse: {some(others, _MOST_NAMES)}." if others else ""
        return f"{said} Not ruled out: {in_brief(doubts)}." if doubts else said
    if doubts:
        return f"The upgrade may be worse: {in_brief(doubts)}."
    if caveats.errors or not whole.findings:
        return "There is no verdict on the upgrade."
    if unknown or caveats.pending:
        return f"Part of the upgrade is not known. The rest shows nothing worse{whole.exception}."
    return f"Nothing that is measured is shown to be worse after the upgrade{whole.exception}."


def _in_first_library(entries: Sequence[Entry]) -> str:
    library = entries[0].timeline.project
    return f"In {library}: {in_brief([e for e in entries if e.timeline.project == library])}."


def _steps(
    timeline: Timeline,
    changes: Sequence[Change],
    judged: Sequence[Change],
    caveats: Caveats,
    in_full: bool,
) -> Summary:
    """Give a line for each shape, what is to blame, and how the steps were measured."""
    shown = Comparison.of({timeline: changes}, caveats)
    lead, lines = shown.findings[0].lead, step_lines(timeline, changes)
    lines += list(blame.in_words(lead.blame))[:1] if lead.blame else []
    if slower := shown.slower_kernels:
        more = f" --all lists {counted(len(slower), 'slower kernel')}." if slower[1:] else ""
        lines.append(f"Within a step: {slower[0]}{more}")
    lines += [lead.remedy] if lead.shift and lead.in_doubt else []
    ends = (end.short_name for end in (shown.base, shown.newest) if end)
    return Summary(
        [timeline],
        worst_first(group(timeline, judged)),
        caveats,
        heading=f"{timeline.project} {' → '.join(dict.fromkeys(ends))} on {timeline.machine}",
        remarks=[*lines, *shown.scope.setting],
        in_full=in_full,
    )
