"""The report on a program that has run on two sides."""

from collections.abc import Iterator, Mapping, Sequence

from kernreg.errors import Fault
from kernreg.model.caveats import Caveats
from kernreg.model.measurement import STACK, Measurement, Metric, Outcome
from kernreg.model.programs import ProgramResult
from kernreg.model.timeline import Point, Timeline
from kernreg.report import blame, programs
from kernreg.report.comparison import Summary
from kernreg.report.report import Report
from kernreg.report.steps import accounts, attribution_lines, capitalised, percent
from kernreg.report.units import duration
from kernreg.text import counted, some
from kernreg.verdict.attribution import attribute
from kernreg.verdict.changes import Change, Verdict
from kernreg.verdict.findings import group, worst_first
from kernreg.verdict.shifts import deciding
from kernreg.verdict.traces import attribution_of, kernel_verdicts, slower_among
from kernreg.verdict.work import has_grown_elsewhere

_MOST_PACKAGES = 8


def program_report(
    timeline: Timeline, changes: Sequence[Change], *, in_full: bool = False
) -> Report:
    """Return a report with one answer, whose lines give the program's times and kernels."""
    changes = sorted(changes, key=lambda change: change.case.is_wall_time)
    wall = changes[-1]
    assert wall.then
    heading = f"{wall.then.revision} → {wall.after.label} on {timeline.machine}: {timeline.program}"
    if failures := _failures(wall):
        lines = [line for side, result in failures for line in _failure(side, result, in_full)]
        sides = " and in ".join(dict.fromkeys(side.revision.label for side, _ in failures))
        headline, closing = f"The program failed in {sides}.", []
    else:
        lines, headline = list(_times(changes, in_full)), " ".join(_verdict(changes))
        closing = [" ".join([*programs.scope(wall), *_method(wall)])]
    lines += _packages(wall.then.details()[wall.case], wall.now.details()[wall.case], in_full)
    lines += (line for c in changes if c.blame for line in blame.in_words(c.blame, even_one=True))
    findings = worst_first(group(timeline, changes))
    lines += closing
    answer = Summary([timeline], findings, heading=heading, headline=headline, remarks=lines)
    return Report([answer], Caveats())


def differing_packages(old: Measurement, new: Measurement) -> Mapping[str, tuple[str | None, ...]]:
    """Return both versions of each package that differs, with torch and triton first."""
    sides = old.conditions.versions, new.conditions.versions
    names = sorted({*sides[0], *sides[1]} if all(sides) else (), key=lambda n: (n not in STACK, n))
    versions = {name: tuple(side.get(name) for side in sides) for name in names}
    return {name: both for name, both in versions.items() if both[0] != both[1]}


def _failures(change: Change) -> list[tuple[Point, Measurement]]:
    sides = (side for side in (change.then, change.now) if side and side.outcome is Outcome.FAILED)
    return list({side.revision: (side, side.details()[change.case]) for side in sides}.values())


def _failure(side: Point, result: Measurement, in_full: bool) -> Iterator[str]:
    yield f"failed in {side.revision.label}: {result.reason}"
    output = ProgramResult.of(result).output or result.conditions.build_log
    yield from (f"  | {line}" for line in output.splitlines()[-20 if in_full else -12 :])


def _verdict(changes: Sequence[Change]) -> Iterator[str]:
    """Yield the headline's sentences. The change of device time comes first in `changes`."""
    sides = f"in {changes[0].after.label} than in {changes[0].before and changes[0].before.label}"

    def figures(verdict: Verdict) -> str:
        shifts = ((_name(c), c.shift) for c in changes if c.verdict is verdict)
        return ", ".join(f"{n} {percent(s.ratio - 1)}" for n, s in shifts if s and s.ratio)

    if worse := figures(Verdict.WORSE):
        yield f"The program is worse {sides}: {worse}."
    elif any(change.verdict is Verdict.LOST for change in changes):
        yield f"The program is worse {sides}: it no longer uses the GPU."
    elif any(change.in_doubt or change.fault is not Fault.LIBRARY for change in changes):
        yield f"It is not known whether the program is slower {sides}."
    elif better := figures(Verdict.BETTER):
        yield f"The program is faster {sides}: {better}."
    else:
        hints = (c.shift for c in changes if c.verdict is Verdict.UNSURE)
        sure = all(shift and shift.size < 0 for shift in hints)
        yield f"The program is {'no' if sure else 'not shown to be'} slower {sides}."
    lead = next((c for c in changes if c.verdict in (Verdict.WORSE, Verdict.BETTER)), None)
    if lead and (whole := attribution_of(lead)):
        yield from (f"{capitalised(clause)}." for clause in accounts(whole))
    if not worse and (slower := slower_among(changes)):
        verdicts = kernel_verdicts(slower[0].change)
        names = some((programs.name_among(kernel.group, verdicts) for kernel in slower), 2)
        yield f"{counted(len(slower), 'kernel')} got slower, which does not decide: {names}."


def _times(changes: Sequence[Change], in_full: bool) -> Iterator[str]:
    for change in changes:
        said = programs.moved(change.shift) if change.shift else change.now.reason
        sentences = filter(None, [said and f"{said}.", change.remedy if change.in_doubt else ""])
        yield f"{change.verdict}  {_name(change)}: {' '.join(sentences)}"
    device, wall = changes[0], changes[-1]
    if not (device.case.metric == Metric.GPU_TIME and (whole := attribution_of(device))):
        return
    if device.shift and wall.shift and wall is not device:  # A bisection judges one time alone.
        idle = wall.shift.before - device.shift.before, wall.shift.after - device.shift.after
        yield f"Idle time between kernels: {' → '.join(duration(max(0, own)) for own in idle)}."
    if device.verdict in (Verdict.WORSE, Verdict.BETTER):
        yield programs.by_kind(whole)
    verdicts = kernel_verdicts(device)
    yield from programs.kernel_lines(verdicts, in_full=in_full)
    yield from programs.lone_lines(whole, in_full=in_full)
    yield programs.code_line(verdicts)
    if device.then and has_grown_elsewhere(*deciding(device.then, device.now)[:2]):
        results = (side.details()[device.case] for side in (device.then, device.now))
        old, new = (ProgramResult.of(result).left_out for result in results)
        yield from attribution_lines(attribute(old, new), "the kernels outside the counted part")


def _name(change: Change) -> str:
    return "wall time" if change.case.is_wall_time else "device time"


def _packages(old: Measurement, new: Measurement, in_full: bool) -> Iterator[str]:
    differing = differing_packages(old, new).items()
    said = [f"{name} {then or 'none'} → {now or 'none'}" for name, (then, now) in differing]
    if said:
        yield f"Packages that differ: {some(said, len(said) if in_full else _MOST_PACKAGES)}."
    elif old.conditions.versions:
        yield "Both sides have the same versions of all packages."


def _method(wall: Change) -> Iterator[str]:
    assert wall.then
    base, head, _ = deciding(wall.then, wall.now)
    if not (base.kernels or head.kernels):
        yield "No kernel was traced on an NVIDIA GPU, so the verdict is on wall time alone."
    yield f"The verdict rests on {counted(len(head.samples), 'run')} of each side, in turns."
    if disturbances := base.disturbances | head.disturbances:
        yield f"The runs were disturbed by {' and '.join(sorted(disturbances))}."
    yield "The program's output is unchecked."
