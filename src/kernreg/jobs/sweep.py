"""Measuring all that is missing, on this machine."""

from collections.abc import Sequence

from kernreg.jobs.planner import Planner
from kernreg.model.measurement import Case
from kernreg.model.revision import Revision
from kernreg.system.terminal import Tracker
from kernreg.text import counted


def sweep(
    planner: Planner, revisions: Sequence[Revision], cases: Sequence[Case], tracker: Tracker
) -> None:
    session, series, sink = planner.session, planner.series, planner.sink
    sink.begin(series)
    due = planner.plan(revisions, cases)
    total = counted(len(revisions), session.library.kind)
    tracker.say(f"{session.library.name} on {series}: {len(due)} of {total} to measure")
    tracker.expect(len(due))
    for revision in due:
        with tracker.item(str(revision)), session.turn():
            # Another run may have measured some while this one waited for its turn.
            if left := planner.missing(revision, cases):
                planner.measure(revision, left)

    unrated = session.machine.gpu and series.machine_name not in sink.rated
    if unrated and session.catalog.can_run_any(cases) and (peak := session.peak_bandwidth()):
        sink.rate(series.machine_name, peak)
