"""The progress and the conclusion of a bisection, in words."""

import math
import re
import shlex
from collections.abc import Iterator, Mapping

from kernreg.history.ranges import History
from kernreg.history.repository import Repository
from kernreg.model.revision import Revision
from kernreg.model.timeline import Timeline
from kernreg.report.units import factor
from kernreg.text import counted, printable
from kernreg.verdict.bisection import BisectStep, Conclusion, Mark, Symptom, bounds

_MOST_CANDIDATES = 40
# A commit explains a slowdown unless it surely brings less than this share of it.
_EXPLAINED_SHARE = 0.8
MISLED = (
    "The last timing disagrees, so the commits that were marked by their machine code are timed"
)


def opening(symptom: Symptom, bad: Revision) -> str:
    amount = f" by {_factor(symptom.size)}" if symptom.size else ""
    return f"{symptom.case} is {symptom.verdict}{amount} in {bad}"


def progress(number: int, steps: Mapping[int, BisectStep], revision: Revision, at: int) -> str:
    step, (low, high) = steps[at], bounds(steps)
    timing = _factor(step.size) if step.half_width else ""
    detail = step.why or (timing if step.timed else "by its machine code")
    said = f"{revision} is {step.mark} ({detail})" if detail else f"{revision} is {step.mark}"
    return printable(f"Step {number}: {said}; {high - low} left")


def remarks(symptom: Symptom, answer: Conclusion) -> Iterator[str]:
    for case in {case.workload: case for case in reversed(answer.unexplained)}.values():
        pattern = shlex.quote(f"^{re.escape(str(case))}$")
        yield f"{case} went bad elsewhere between the ends. To bisect that, give -b {pattern}"
    shift = answer.confirmed and answer.confirmed.shift
    if shift and shift.size + shift.half_width < _EXPLAINED_SHARE * symptom.size:
        part, whole = _factor(shift.size), _factor(symptom.size)
        yield f"This is {part} of the {whole} between the ends. Bisect either side for the rest."


def conclusion(
    history: History | Repository, timeline: Timeline, steps: int, answer: Conclusion
) -> Iterator[str]:
    (first, _), *others = answer.candidates
    kind = first.kind
    if answer.confirmed and not others:
        parents = history.parents(first) if isinstance(history, Repository) else []
        for merged in parents[1:]:
            words = ["kernreg", "bisect", first.library, parents[0].label, merged.label]
            command = shlex.join([*words, *timeline.options, *timeline.program_words])
            yield f"It is a merge. To search the branch that it brings in: {command}"
        yield f"Found in {counted(steps, 'step')}."
        yield f"First bad {kind}: {_named(first)}"
        return

    if answer.confirmed:
        yield f"After {counted(steps, 'step')}, the first bad {kind} is one of these:"
    else:
        yield (
            f"After {counted(steps, 'step')}, no single {kind} shows the change when it is "
            "measured again. It comes and goes, or builds up over these:"
        )
    for revision, step in answer.candidates[:_MOST_CANDIDATES]:
        why = f" ({step.why})" if step and step.mark is Mark.SKIPPED else ""
        yield f"  {_named(revision)}{why}"
    if rest := answer.candidates[_MOST_CANDIDATES:]:
        yield f"  and {len(rest)} more, up to {_named(rest[-1][0])}"


def _factor(size: float) -> str:
    return factor(math.exp(size))


def _named(revision: Revision) -> str:
    return f"{revision.name} {revision.subject}".rstrip()
