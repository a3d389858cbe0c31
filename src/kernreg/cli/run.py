"""`kernreg run`."""

import argparse
from collections.abc import Sequence

from kernreg.cli.arguments import Commands, add_command, add_selection, here, selection
from kernreg.cli.site import build_site
from kernreg.environment.machine import Machine
from kernreg.errors import KernregError
from kernreg.measure.catalog import Catalog
from kernreg.measure.session import Session
from kernreg.records import Case
from kernreg.report.terminal import Tracker, print_summary
from kernreg.results.record import Record, Series
from kernreg.results.store import Store


def register(commands: Commands) -> None:
    summary = "measure what is not measured yet, print what changed, and publish"
    parser = add_command(commands, "run", run, summary)
    add_selection(parser)
    parser.add_argument("--force", action="store_true", help="measure stored cases again")
    parser.add_argument("--machine", help="store under this name (default: the GPU's or CPU's)")


def run(args: argparse.Namespace) -> int:
    workspace = here()
    library, releases = selection(workspace, args)
    store = Store(workspace.results / library.name)
    with Tracker() as tracker:
        session = Session(library, Machine.detect(args.machine), workspace.cache, tracker)
        cases = session.catalog.select(args.bench)
        if not session.machine.gpu:  # of a GPU it is worth storing that it will not do
            session.catalog.require_runnable(cases)
        series = Series.of(session)

        plan = {}
        for release in releases:
            stored = Record(release, series, {}) if args.force else store.get(release, series)
            if missing := _missing(stored, cases, session.catalog):
                plan[release] = missing
        store.define(session.catalog)
        tracker.say(
            f"{library.name} on {series}: {len(plan)} of {len(releases)} releases to measure"
        )
        tracker.expect(len(plan))
        session.expect(plan)
        fresh = {}
        for release, missing in plan.items():
            with tracker.item(str(release)):
                fresh[release] = session.measure(release, missing)
                store.add(Record(release, series, fresh[release]))

    # A provisional failure replaces no stored result, but this run must still report it.
    asked = [store.get(r, series).with_failures(fresh.get(r, {})).only(cases) for r in releases]
    history = [each.only(cases) for each in store.records() if each.series == series]
    print_summary(history, asked, session.catalog.workloads)
    build_site(workspace)
    session.catalog.require_runnable(cases)
    if broken := [str(record.release) for record in asked if record.broken]:
        raise KernregError(
            f"Nothing could be measured of {', '.join(broken)}, for the reasons above."
        )
    return 0


def _missing(stored: Record, cases: Sequence[Case], catalog: Catalog) -> list[Case]:
    def done(case: Case) -> bool:
        each, spec = stored.measurements.get(case), catalog.workloads[case.workload]
        return each is not None and not each.provisional and spec.made(case, each)

    return [case for case in cases if not done(case)]
