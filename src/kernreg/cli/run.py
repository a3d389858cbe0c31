"""`kernreg run`."""

import argparse
from collections.abc import Sequence

from packaging.version import Version

from kernreg.cli.arguments import Commands, add_command, add_selection, here, selection
from kernreg.cli.site import build_site
from kernreg.environment.machine import Machine
from kernreg.errors import KernregError
from kernreg.history.releases import Release
from kernreg.measure.catalog import Catalog
from kernreg.measure.session import Session
from kernreg.records import Case
from kernreg.report.findings import Report
from kernreg.report.formats.table import print_table
from kernreg.report.summary import problems
from kernreg.report.terminal import Tracker, print_results
from kernreg.results.peaks import add_peaks, read_peaks
from kernreg.results.record import Record, Series
from kernreg.results.store import Store
from kernreg.results.timeline import stored_timelines
from kernreg.verdict.acknowledgements import read_acknowledgements
from kernreg.verdict.causes import reason_of
from kernreg.verdict.findings import Finding, findings_in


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
    acknowledgements = read_acknowledgements(library.acknowledged)
    peaks = read_peaks(workspace.peaks)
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
        unrated = session.machine.gpu and series.machine_name not in peaks
        if unrated and session.catalog.can_run_any(cases) and (peak := session.peak_bandwidth()):
            add_peaks(workspace.peaks, {series.machine_name: peak})

    # A provisional failure replaces no stored result, but this run must still report it.
    asked = [store.get(r, series).with_failures(fresh.get(r, {})).only(cases) for r in releases]
    timelines = [
        timeline.only(set(cases).__contains__)
        for timeline in stored_timelines(library, store)
        if timeline.series == series
    ]
    findings = findings_in(timelines, session.catalog.workloads, acknowledgements)
    findings = [finding for finding in findings if _concerns(finding, releases)]
    print_results(asked, problems(asked, told={reason_of(each.lead) for each in findings}))
    build_site(workspace)
    print_table(Report(timelines, findings))
    session.catalog.require_runnable(cases)
    if broken := [str(record.release) for record in asked if record.broken]:
        raise KernregError(
            f"Nothing could be measured of {', '.join(broken)}, for the reasons above."
        )
    return 0


def _concerns(finding: Finding, releases: Sequence[Release]) -> bool:
    """It came or went with one of these releases, or is still open at the last of them."""
    lead, versions = finding.lead, [release.version for release in releases]
    came, went = Version(lead.after.name), lead.fixed_in and Version(lead.fixed_in.name)
    return came in versions or went in versions or (finding.fails and came < versions[-1])


def _missing(stored: Record, cases: Sequence[Case], catalog: Catalog) -> list[Case]:
    def done(case: Case) -> bool:
        each, spec = stored.measurements.get(case), catalog.workloads[case.workload]
        return each is not None and not each.provisional and spec.made(case, each)

    return [case for case in cases if not done(case)]
