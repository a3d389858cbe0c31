"""`kernreg run`."""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext

from kernreg.cli.arguments import (
    Commands,
    add_command,
    add_selection,
    add_source,
    here,
    open_history,
    selection,
)
from kernreg.cli.site import build_site
from kernreg.environment.installs import Environments
from kernreg.environment.machine import Machine, check_name
from kernreg.environment.turns import turn
from kernreg.history.commits import Commit
from kernreg.history.ranges import Edition
from kernreg.history.repository import Repository
from kernreg.library import Library
from kernreg.measure.catalog import Catalog
from kernreg.measure.session import Session
from kernreg.patterns import matcher
from kernreg.progress import remark
from kernreg.records import Case, Fault
from kernreg.report.coverage import notes_on, unclaimed
from kernreg.report.findings import Report
from kernreg.report.formats.table import print_table
from kernreg.report.summary import problems
from kernreg.report.terminal import Tracker, print_results
from kernreg.results.caveats import Caveats
from kernreg.results.histories import stored_timelines
from kernreg.results.record import Record, Series
from kernreg.results.store import Store
from kernreg.sweep.cluster import LOCAL, Cluster
from kernreg.sweep.job import Job
from kernreg.sweep.ledger import StoreLedger
from kernreg.sweep.local import sweep
from kernreg.sweep.node import Order
from kernreg.text import counted
from kernreg.verdict.acknowledgements import read_acknowledgements
from kernreg.verdict.causes import reason_of
from kernreg.verdict.findings import findings_in
from kernreg.workspace import Workspace

_NEW = "NEW"
# The workloads, the editions that were asked for, and why any of them could not be done.
_Swept = tuple[Catalog, Sequence[Edition], list[str]]


def register(commands: Commands) -> None:
    summary = "measure what is not measured yet, print what changed, and publish"
    parser = add_command(commands, "run", run, summary)
    add_selection(parser, f"such as 0.5.13,0.5.20..HEAD, or {_NEW} for all since the last run")
    add_source(parser)
    parser.add_argument("--force", action="store_true", help="measure stored cases again")
    parser.add_argument("--machine", help="store under this name (default: the GPU's or CPU's)")
    parser.add_argument(
        "--ray",
        metavar="ADDRESS",
        help=f"share the workloads among the GPUs of a Ray cluster; {LOCAL} for this machine's",
    )


def run(args: argparse.Namespace) -> int:
    workspace = here()
    library, spec = selection(workspace, args)
    if args.machine is not None:
        check_name(args.machine)
    history, store = open_history(workspace, library), Store.of(workspace, library)
    named = [] if spec.upper() == _NEW else history.select(spec)
    job = Job(history, named, store, StoreLedger(store, library, force=args.force))
    acknowledgements = read_acknowledgements(library.acknowledged)

    with Tracker() as tracker:
        how = _on_this_machine if args.ray is None else _on_cluster
        catalog, editions, failures = how(job, library, args, tracker)
    cases, caveats = catalog.select(args.bench), Caveats()
    failures += filter(None, [catalog.refusal(cases)])

    line = _line_to(history, store, editions) if isinstance(history, Repository) else None
    wanted = matcher(args.bench)
    timelines = [
        timeline.only(wanted)
        for timeline in stored_timelines(library, store, line)
        if timeline.series in job.ledger.series
    ]
    findings = findings_in(timelines, catalog.workloads, acknowledgements)
    findings = [finding for finding in findings if finding.concerns(editions)]
    told = {reason_of(each.lead) for each in findings}
    for series in job.ledger.series:
        whole = job.open_to(series.machine_name, editions)
        asked = [job.ledger.outcome(edition, series).only(cases) for edition in whole]
        print_results(asked, problems(asked, told))
        failures += _not_done(asked)
    caveats.add(store.caveats())
    caveats.add(unclaimed(timelines, acknowledgements))
    caveats.notes += notes_on(timelines, wanted)
    print_table(Report(timelines, findings, caveats=caveats))

    ending = Caveats(failures)
    with ending.going_on():
        ending.doubts += [
            d for d in build_site(workspace, required=False) if d not in caveats.doubts
        ]
    ending.require_none()
    return 2 if caveats.doubts else 0


def _not_done(asked: Sequence[Record]) -> Iterator[str]:
    """A failure of the library's is a result, unless nothing else came of its release."""
    if broken := [str(record.edition) for record in asked if record.broken]:
        yield f"Nothing could be measured of {', '.join(broken)}, for the reasons above."
    faults = Counter(
        each.fault for record in asked if not record.broken for each in record.measurements.values()
    )
    for fault in (Fault.WORKLOAD, Fault.MACHINE):
        if faults[fault]:
            count = counted(faults[fault], "case")
            yield f"{count} went unmeasured, by the {fault}'s fault. The next run tries again."


def _on_this_machine(
    job: Job, library: Library, args: argparse.Namespace, tracker: Tracker
) -> _Swept:
    session = Session(library, Machine.detect(args.machine), Workspace.of(library).cache, tracker)
    cases = _cases(session.catalog, session.machine, args.bench)
    own = Series.of(session).on(session.stack, job.ledger.stacks)
    editions = job.begin(session.catalog, cases, lambda series: series == own)
    sweep(session, job.open_to(own.machine_name, editions), cases, job.ledger, tracker)
    return session.catalog, editions, []


def _on_cluster(job: Job, library: Library, args: argparse.Namespace, tracker: Tracker) -> _Swept:
    def counts(series: Series) -> bool:
        return (series.machine, series.build) == (machine.asv_fields(), library.build)

    workspace, local = Workspace.of(library), args.ray == LOCAL
    with Cluster.connect(args.ray) as cluster:
        tracker("waiting for a node")
        machine = cluster.machine(args.machine)
        catalog = Catalog.discover(library, machine.gpu, Environments(workspace.cache, tracker))
        cases = _cases(catalog, machine, args.bench)
        # A task takes its turn on a GPU. It knows nothing of the workspace, where CPUs take turns.
        with turn(machine, tracker, workspace.root) if local and not machine.gpu else nullcontext():
            editions = job.begin(catalog, cases, counts)
            order = Order.of(
                library, job.open_to(machine.name, editions), args.machine, local=local
            )
            return catalog, editions, cluster.sweep(order, cases, job.ledger, tracker.say)


def _cases(catalog: Catalog, machine: Machine, patterns: Sequence[str]) -> list[Case]:
    cases = catalog.select(patterns)
    if not machine.gpu:  # of a GPU it is worth storing that it will not do
        catalog.require_runnable(cases)
    return cases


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
