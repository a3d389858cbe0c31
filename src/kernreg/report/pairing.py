"""The cases that two stored records can be compared in, and notes on the rest."""

from collections.abc import Callable, Iterator

from kernreg.errors import KernregError
from kernreg.model.measurement import Case, Outcome
from kernreg.model.record import Record
from kernreg.model.timeline import Timeline
from kernreg.report import coverage
from kernreg.verdict.compare import require_sound


def comparable(timeline: Timeline, base: Record, head: Record, run: str) -> tuple[Record, Record]:
    """Just the cases that both have, and that a workload claims."""
    then, now = base.measurements, head.measurements
    shared = []
    for case in filter(then.__contains__, now):
        definition = timeline.definitions.get(case.benchmark)
        sides = (then[case].version, now[case].version)
        claimed = [bool(definition and definition.covers(case.params, each)) for each in sides]
        if all(claimed):
            shared.append(case)
        elif any(claimed):
            raise KernregError(
                f"{base.revision} and {head.revision} were measured with versions "
                f"{' and '.join(sides)} of {case.workload} on {base.series}, which cannot be "
                f"compared. Add --measure, run {run}, or leave it out with -b."
            )
    require_sound(base.only(shared))
    return base.only(shared), head.only(shared)


def left_out(
    timeline: Timeline,
    base: Record,
    head: Record,
    shared: Record,
    wanted: Callable[[Case], bool],
    run: str,
) -> Iterator[str]:
    then, now, cases = base.measurements, head.measurements, shared.measurements
    if lone := len(then.keys() ^ now.keys()):
        yield f"Cases on {base.series} stored for one version only: {lone}. {run} adds them."
    outcomes = [(then[case].outcome, now[case].outcome) for case in cases]
    if new := outcomes.count((Outcome.SKIPPED, Outcome.OK)):
        yield f"Cases on {base.series} that are new in {head.revision}, with no verdict: {new}."
    yield from coverage.retired(timeline, cases)
    if names := coverage.unmeasured(timeline, cases, wanted):
        yield f"Not measured on both versions of {timeline}: {names}. {run} adds them."
