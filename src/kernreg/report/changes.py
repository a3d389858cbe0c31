"""One change in words, and the command that measures it again."""

import math
import re
import shlex
from collections.abc import Iterable, Iterator

from packaging.utils import canonicalize_name

from kernreg.errors import Fault
from kernreg.model.measurement import STEP_TIME, Case, Checked, Count, Frame
from kernreg.model.metrics import info_of
from kernreg.model.revision import Revision
from kernreg.model.timeline import Timeline
from kernreg.report import blame, kernels, programs, steps
from kernreg.report.units import direction, duration, factor, quantity, token_rate
from kernreg.text import printable, some
from kernreg.verdict.causes import Cause, Place, other_reference, same_output
from kernreg.verdict.changes import UNPROVEN, Change, Shift, Verdict

# What is left of a change is mentioned if it differs from the change itself by this much.
_FAR, _FAR_FOR_A_STEP = 0.1, 0.02
_MOST_KERNELS = 3
CASE_HEADINGS = ("verdict", "case", "before", "after", "ratio", "interval")


def case_row(timeline: Timeline, change: Change) -> tuple[str, str, str, str, str, str]:
    """Return the change's cells under CASE_HEADINGS."""
    unit, shift = timeline.definitions[change.case.benchmark].unit, change.shift
    before = quantity(shift.before, unit) if shift else ""
    value = shift.after if shift else change.over_budget[0] if change.over_budget else None
    after = "" if value is None else quantity(value, unit)
    if rates := steps.throughputs(change):
        before += f" ({token_rate(rates[0])} tokens/s)"
        after += f" ({token_rate(rates[1])} tokens/s)"
    return (
        f"{change.verdict} (retired)" if change.retired else change.verdict,
        printable(str(change.case)),
        printable(before),
        printable(after),
        factor(shift.ratio) if shift and shift.ratio is not None else "",
        " to ".join(map(factor, shift.interval)) if shift and shift.interval else "",
    )


def explain(timeline: Timeline, change: Change, cause: Cause) -> list[str]:
    """Return sentences on what happened to one case, why, and what would settle it."""
    if change.verdict is Verdict.SAME:
        return []
    lines = (
        *_circumstances(timeline, change),
        *_movement(timeline, change, cause),
        *_output(timeline, change, cause),
        *_other_causes(change, cause),
        change.remedy,
    )
    return list(filter(None, lines))


def _circumstances(timeline: Timeline, change: Change) -> Iterator[str]:
    yield change.now.reason
    before = change.before and change.before.label
    if change.over_budget:
        unit = timeline.definitions[change.case.benchmark].unit
        yield f"Its budget is {quantity(change.over_budget[1], unit)}."
    if change.fault is Fault.LIBRARY and change.now.fault is Fault.WORKLOAD:
        yield f"The same workload ran in {before}, so it is the library that changed."
    if change.retired:
        yield "It is retired: no workload has this case at this version now."
    last = timeline.tracks.get(change.case, [change.now])[-1]
    is_unproven = last.samples and not last.fixes(change.now)
    if change.verdict is Verdict.WRONG and change.open and is_unproven:
        yield f"Its later results are unchecked, so none shows a fix. {UNPROVEN}"
    if change.preexisting:
        yield f"It was so in {before} too."


def _movement(timeline: Timeline, change: Change, cause: Cause) -> Iterator[str]:
    yield from steps.step_lines(timeline, [change]) if change.shift else ()
    if cause.attribution and change.verdict is not Verdict.UNSURE:
        wall = "the wall time" if change.now.is_program else "the step"
        whole = wall if change.case.is_wall_time else "the device time"
        yield from steps.attribution_lines(cause.attribution, whole)
    elif change.shift and change.verdict is not Verdict.UNSURE:
        yield from _where(change, cause)
        if change.shift.uncorrected:
            times = " → ".join(map(duration, change.shift.uncorrected))
            yield f"Times are corrected for the speed of the CPU. The clock read {times}."
    yield " ".join(programs.scope(change))
    before = change.before and change.before.label
    if change.gradual:
        yield f"This is the total since {before}. No single {change.after.kind} shows a step."
    if left := what_is_left(timeline, change):
        yield f"In {change.lasts[-1][0].label} it is {left} worse than in {before}."
    yield from grown_counts(cause)


def _where(change: Change, cause: Cause) -> Iterator[str]:
    if cause.places:
        times = (f"{at} {duration(a)} → {duration(b)}" for at, (a, b) in cause.times.items())
        yield f"The change is on the {' and on the '.join(cause.places)} ({', '.join(times)})."
    yield from map(kernels.in_words, cause.kernels[:_MOST_KERNELS])
    if rest := cause.kernels[_MOST_KERNELS:]:
        yield f"Other kernels that changed: {len(rest)}."
    # Results with neither machine code nor digests were never meant to have them.
    has_digests = any(side and side.digests for side in (change.then, change.now))
    if len(cause.without_code) == 1 or (cause.without_code and has_digests):
        labels = " and ".join(revision.label for revision in cause.without_code)
        yield f"The machine code of {labels} is not recorded, or not all of it."


def _output(timeline: Timeline, change: Change, cause: Cause) -> Iterator[str]:
    if change.verdict is Verdict.WRONG and change.now.readings:
        yield "Two runs disagree: the other one found this output right."
        yield "If the check was at fault, raise the workload's `version`."
    if same_output(change.then, change.now) is False:
        yield "The bits of its output changed too, on equal inputs."
    elif "torch" in (timeline.project, *cause.conditions) and other_reference(change):
        yield "Its reference changed with torch, so its inputs may have."
    is_said = timeline.plain or (timeline.is_step(change.case) and change.case.is_call_time)
    if change.shift and change.now.checked is Checked.NO and not is_said:
        yield "Its output is unchecked."


def _other_causes(change: Change, cause: Cause) -> Iterator[str]:
    yield from blame.in_words(change.blame) if change.blame else ()
    tried = [part.difference.distribution for part in change.blame.parts] if change.blame else []
    others = [
        f"{name} {old or 'unset'} → {new or 'unset'}"
        for name, (old, new) in cause.suspects.items()
        if canonicalize_name(name) not in tried
    ]
    if others:
        role = "can change machine code" if cause.has_new_code else "may be the cause"
        yield f"These changed too, and {role}: {', '.join(others)}."
    if cause.disturbances:
        yield f"Disturbed by {' and '.join(cause.disturbances)}."


def traceback_of(change: Change) -> tuple[Frame, ...]:
    stored = change.verdict is Verdict.FAILED and change.now.details().get(change.case)
    return stored.traceback if stored else ()


def briefly(change: Change, cause: Cause) -> Iterator[str]:
    """Yield the main cause in a few words."""
    yield change.now.reason
    if change.verdict is Verdict.UNSURE:
        yield change.remedy
    elif cause.attribution:
        yield from steps.accounts(cause.attribution)
    elif cause.kernels:
        yield kernels.briefly(cause.kernels)
    elif cause.counts:
        yield f"more {counts_in_words(cause)}"
    elif cause.places == (Place.HOST,):
        yield "the change is on the host"
    if cause.suspects:
        yield f"{some(cause.suspects, 2)} changed too"


def in_words(timeline: Timeline, case: Case, shift: Shift) -> str:
    """Return, for example, "7.0% slower". Any metric but a call's time is named."""
    words = [amount(max(ratio, 1 / ratio))] if (ratio := shift.ratio) else []
    words.append(direction(timeline.definitions[case.benchmark].unit, rose=shift.rose))
    if not (timeline.plain or case.is_call_time or case.standalone):
        words.append(f"({metric_name(timeline, case)})")
    return " ".join(words)


def metric_name(timeline: Timeline, case: Case) -> str:
    if case.is_wall_time and case.metric != STEP_TIME:
        return "time" if timeline.plain else "wall time"
    if case.standalone:
        return "value"
    return printable(info_of(case.metric).title)


def title_of(timeline: Timeline, case: Case) -> str:
    spec = timeline.workloads.get(case.workload)
    return spec.title if spec else timeline.subject_of(case)


def what_is_left(timeline: Timeline, change: Change) -> str:
    """Return the size of an open change in the newest version, if that is far from its own."""
    least = _FAR_FOR_A_STEP if timeline.is_step(change.case) else _FAR
    if not ((later := change.latest) and later.ratio and later.size > 0):
        return ""
    return amount(math.exp(min(later.size, 99))) if abs(later.size - change.size) >= least else ""


def grown_counts(cause: Cause) -> list[str]:
    return [f"One call makes more {counts_in_words(cause)}."] if cause.counts else []


def counts_in_words(cause: Cause) -> str:
    return ", ".join(f"{count_name(n)} ({a:,} → {b:,})" for n, (a, b) in cause.counts.items())


def count_name(count: str) -> str:
    return "Python calls" if count == Count.PYTHON_CALLS else printable(count)


def amount(ratio: float) -> str:
    return f"{ratio - 1:.1%}" if ratio < 1.1 else factor(ratio)


def reproduce(timeline: Timeline, change: Change, names: Iterable[str] = ()) -> str:
    """Return the command that measures these workloads again, by default the change's own."""
    before, after = change.before, change.after
    names = names or [change.case.benchmark]
    words = measuring(timeline, before.short_name if before else "", after.short_name, names)
    words += before.overrides.options("--base-with") if before else ()
    words += after.overrides.options("--head-with")
    if timeline.is_retired(change.case) and not (timeline.plain or timeline.unclaimed):
        words += (f"--param={n}={value}" for n, value in timeline.params_of(change.case).items())
    return printable(shlex.join([*words, *timeline.program_words]))


def bisecting(timeline: Timeline, before: Revision, change: Change) -> str:
    ends, pattern = (before.short_name, change.after.short_name), pattern_of(change.case.benchmark)
    return shlex.join(
        ["kernreg", "bisect", timeline.project, *ends, "-b", pattern, *timeline.options]
    )


def pattern_of(name: str) -> str:
    return rf"^{re.escape(name)}\b"


def measuring(timeline: Timeline, before: str, after: str, names: Iterable[str]) -> list[str]:
    """Return the words of a command that measures both versions, or `after` alone."""
    patterns = dict.fromkeys(map(pattern_of, names))
    if timeline.program:
        words = ["compare", timeline.project, "--measure"] if timeline.project else ["upgrade"]
        return ["kernreg", *words, before, after, *timeline.options]
    if timeline.plain:
        words = ["asv", "continuous", before, after] if before else ["asv", "run", f"{after}^!"]
    elif before:
        words = ["kernreg", "compare", timeline.project, before, after, "--measure"]
    else:
        words = ["kernreg", "run", timeline.project, after, "--force"]
    return [*words, *(word for pattern in patterns for word in ("-b", pattern)), *timeline.options]
