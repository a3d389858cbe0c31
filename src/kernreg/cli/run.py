"""`kernreg run`."""

import argparse
from collections.abc import Sequence

from kernreg.cli.arguments import (
    DEFAULT_RANGE,
    Commands,
    add_command,
    add_selection,
    add_source,
    here,
    open_history,
    remark,
    selection,
)
from kernreg.cli.site import build_site
from kernreg.environment.machine import Machine
from kernreg.errors import KernregError
from kernreg.history.commits import Commit
from kernreg.history.ranges import Edition, History
from kernreg.history.repository import Repository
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
from kernreg.text import counted
from kernreg.verdict.acknowledgements import read_acknowledgements
from kernreg.verdict.causes import reason_of
from kernreg.verdict.findings import Finding, findings_in

_NEW = "NEW"


def register(commands: Commands) -> None:
    summary = "measure what is not measured yet, print what changed, and publish"
    parser = add_command(commands, "run", run, summary)
    add_selection(parser, f"such as 0.5.13,0.5.20..HEAD, or {_NEW} for all since the last run")
    add_source(parser)
    parser.add_argument("--force", action="store_true", help="measure stored cases again")
    parser.add_argument("--machine", help="store under this name (default: the GPU's or CPU's)")


def run(args: argparse.Namespace) -> int:
    workspace = here()
    library, spec = selection(workspace, args)
    history = open_history(workspace, library)
    named = [] if spec.upper() == _NEW else history.select(spec)
    store = Store(workspace.results_of(library))
    acknowledgements = read_acknowledgements(library.acknowledged)
    peaks = read_peaks(workspace.peaks)
    with Tracker() as tracker:
        session = Session(library, Machine.detect(args.machine), workspace.cache, tracker)
        cases = session.catalog.select(args.bench)
        if not session.machine.gpu:  # of a GPU it is worth storing that it will not do
            session.catalog.require_runnable(cases)
        series = Series.of(session)
        editions = named or _new(history, store, series, cases, session.catalog)

        plan = {}
        for edition in editions:
            stored = Record(edition, series, {}) if args.force else store.get(edition, series)
            if missing := _missing(stored, cases, session.catalog):
                plan[edition] = missing
        store.define(session.catalog)
        if isinstance(history, Repository):
            store.follow(history)
        total = counted(len(editions), "commit" if library.of_commits else "release")
        tracker.say(f"{library.name} on {series}: {len(plan)} of {total} to measure")
        tracker.expect(len(plan))
        session.expect(plan)
        fresh = {}
        for edition, missing in plan.items():
            with tracker.item(str(edition)):
                fresh[edition] = session.measure(edition, missing)
                store.add(Record(edition, series, fresh[edition]))
        unrated = session.machine.gpu and series.machine_name not in peaks
        if unrated and session.catalog.can_run_any(cases) and (peak := session.peak_bandwidth()):
            add_peaks(workspace.peaks, {series.machine_name: peak})

    # A provisional failure replaces no stored result, but this run must still report it.
    asked = [store.get(e, series).with_failures(fresh.get(e, {})).only(cases) for e in editions]
    line = _line_to(history, store, editions) if isinstance(history, Repository) else None
    timelines = [
        timeline.only(set(cases).__contains__)
        for timeline in stored_timelines(library, store, line)
        if timeline.series == series
    ]
    findings = findings_in(timelines, session.catalog.workloads, acknowledgements)
    findings = [finding for finding in findings if _concerns(finding, editions)]
    print_results(asked, problems(asked, told={reason_of(each.lead) for each in findings}))
    build_site(workspace, required=False)
    print_table(Report(timelines, findings))
    session.catalog.require_runnable(cases)
    if broken := [str(record.edition) for record in asked if record.broken]:
        raise KernregError(
            f"Nothing could be measured of {', '.join(broken)}, for the reasons above."
        )
    return 0


def _new(
    history: History | Repository,
    store: Store,
    series: Series,
    cases: Sequence[Case],
    catalog: Catalog,
) -> list[Edition]:
    """The last that ran here, and all after it. Where none has, the default range."""
    tip = history.branch if isinstance(history, Repository) else "HEAD"
    line = history.line(tip) if isinstance(history, Repository) else history.editions
    for at in reversed(range(len(line))):
        stored = store.get(line[at], series).only(cases)
        if not stored.broken and len(_missing(stored, cases, catalog)) < len(cases):
            return list(line[at:])
    return history.select(DEFAULT_RANGE.replace("HEAD", tip))


def _line_to(repository: Repository, store: Store, commits: Sequence[Edition]) -> list[Commit]:
    """The tracked branch, unless this run has left it."""
    tracked = store.line()
    listed = set(tracked)
    if strays := [each for each in commits if each not in listed]:
        remark(
            f"The history and the site keep to {repository.branch}, and leave out "
            f"{counted(len(strays), 'commit')} of this run. `kernreg compare` takes any."
        )
    return repository.line(strays[-1].commit) if strays else tracked


def _concerns(finding: Finding, editions: Sequence[Edition]) -> bool:
    """It came or went with one of these, or is still open at the last of them."""
    lead, names = finding.lead, [each.name for each in editions]
    order = [revision.name for revision in finding.timeline.revisions]
    earlier = names[-1] not in order[: order.index(lead.after.name)]
    went = lead.fixed_in and lead.fixed_in.name
    return lead.after.name in names or went in names or (finding.fails and earlier)


def _missing(stored: Record, cases: Sequence[Case], catalog: Catalog) -> list[Case]:
    def done(case: Case) -> bool:
        each, spec = stored.measurements.get(case), catalog.workloads[case.workload]
        return each is not None and not each.provisional and spec.made(case, each)

    return [case for case in cases if not done(case)]
