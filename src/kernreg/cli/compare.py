"""`kernreg compare`."""

import argparse
import shlex
from collections.abc import Callable, Sequence

from kernreg.addresses import is_remote
from kernreg.cli.arguments import (
    ROUNDS,
    Commands,
    add_command,
    add_rounds,
    add_source,
    chosen_library,
    here,
    open_history,
)
from kernreg.cli.verdicts import add_report_options, finish, on_machine
from kernreg.environment.installs import Environments
from kernreg.environment.machine import Machine
from kernreg.errors import KernregError
from kernreg.history.commits import WORKTREE
from kernreg.history.ranges import Edition
from kernreg.history.repository import Repository
from kernreg.library import Library
from kernreg.measure.catalog import Catalog, matcher
from kernreg.measure.session import Session
from kernreg.progress import remark
from kernreg.records import Case, Outcome
from kernreg.report.findings import Report
from kernreg.report.terminal import Tracker
from kernreg.results.record import Record
from kernreg.results.store import Store, stored_history
from kernreg.results.timeline import Timeline, repo_option, stored_timelines
from kernreg.verdict.acknowledgements import read_acknowledgements
from kernreg.verdict.changes import Change
from kernreg.verdict.compare import Judge
from kernreg.verdict.findings import group, worst_first
from kernreg.verdict.pairs import Pairs, require_sound
from kernreg.workspace import Workspace

_Judged = dict[Timeline, list[Change]]


def register(commands: Commands) -> None:
    summary = "give a verdict on each case between two versions or commits"
    parser = add_command(commands, "compare", compare, summary)
    parser.add_argument("library")
    parser.add_argument("base", help="a version, or a name such as HEAD~1")
    parser.add_argument("head", nargs="?", help="default: a checkout's files as they are now")
    parser.add_argument("--measure", action="store_true", help="run both now, interleaved")
    add_rounds(parser, "with --measure: sample an unsure case up to this often", default=None)
    add_source(parser)
    add_report_options(parser)
    parser.add_argument("--all", action="store_true", help="list every case, however many")


def compare(args: argparse.Namespace) -> int:
    if args.rounds and not args.measure:
        raise KernregError("--rounds goes with --measure. Add that, or drop it.")
    workspace = here()
    library = chosen_library(workspace, args.library, args)
    editions = _editions(workspace, library, args)
    acknowledgements = read_acknowledgements(library.acknowledged)

    judged = (_measured if args.measure else _stored)(workspace, library, editions, args)
    findings = worst_first(
        finding
        for timeline, changes in judged.items()
        for finding in group(timeline, changes, acknowledgements)
    )
    if not findings and not args.measure:
        raise KernregError(
            f"No case ran on both {editions[0]} and {editions[1]}. Name other versions or cases."
        )
    return finish(Report(list(judged), findings, compares=True), args.format, every_case=args.all)


def _editions(workspace: Workspace, library: Library, args: argparse.Namespace) -> list[Edition]:
    """Stored commits are compared without their repository, unless that is at hand."""
    at_hand = args.measure or (library.location and not is_remote(library.location)) or args.repo
    history = open_history(workspace, library) if at_hand else stored_history(workspace, library)
    if not (args.measure and isinstance(history, Repository) and history.is_checkout):
        if args.head is None or WORKTREE in (args.base.upper(), args.head.upper()):
            raise KernregError(
                "Name a second version or commit. Uncommitted changes take --measure, and a "
                "checkout as --repo."
            )
        return [history.resolve(args.base), history.resolve(args.head)]
    head = args.head or (WORKTREE if history.has_changes else "HEAD")
    if head.upper() == "HEAD" and history.has_changes:
        remark("Uncommitted changes are not measured. To take them in, leave out HEAD.")
    return [history.resolve(args.base), history.resolve(head)]


def _measured(
    workspace: Workspace, library: Library, editions: Sequence[Edition], args: argparse.Namespace
) -> _Judged:
    machine, (base, head) = Machine.detect(), editions
    if args.machine and args.machine.lower() != machine.name.lower():
        raise KernregError(f"--measure runs on this machine, {machine.name}. Drop --machine.")
    with Tracker() as tracker:
        session = Session(library, machine, workspace.cache, tracker)
        pairs = Pairs(session, args.bench, args.rounds or ROUNDS, tracker.say)
        changes = pairs.judge(base, head, pairs.cases, budgets=True)
        if base != head and session.content(base) == session.content(head):
            tracker.say(f"{base} and {head} differ in no file that their build takes.")
        return {pairs.timeline: changes}


def _stored(
    workspace: Workspace, library: Library, editions: Sequence[Edition], args: argparse.Namespace
) -> _Judged:
    store, wanted = Store.of(workspace, library), matcher(args.bench)
    words = [library.name, ",".join(each.label for each in editions), *repo_option(library)]
    run = f"`kernreg run {shlex.join(words)}`"
    timelines = stored_timelines(library, store)
    pairs, places = {}, []
    for timeline in on_machine(timelines, args.machine) if timelines else ():
        if timeline.series and (not args.build or timeline.series.build is library.build):
            base, head = (_matching(store.get(e, timeline.series), wanted) for e in editions)
            places += [f"{r.edition.label} on {r.series}" for r in (base, head) if r.measurements]
            if base.measurements.keys() & head.measurements.keys():
                pairs[timeline] = _comparable(timeline, base, head, run)
    if not pairs:
        raise KernregError(
            f"No case is stored for both {editions[0]} and {editions[1]} with one machine, timer "
            f"and build, and kernreg does not compare across those. Stored: "
            f"{'; '.join(places) or 'neither'}. Add --measure, or run {run}."
        )

    catalog = Catalog.discover(library, None, Environments(workspace.cache, Tracker()))
    tests = sum(len(head.measurements) for _, head in pairs.values())
    return {t: Judge(t, catalog.workloads, tests).changes(*pair) for t, pair in pairs.items()}


def _matching(record: Record, wanted: Callable[[Case], bool]) -> Record:
    return record.only(filter(wanted, record.measurements))


def _comparable(timeline: Timeline, base: Record, head: Record, run: str) -> tuple[Record, Record]:
    """Just the cases that both have."""
    then, now = base.measurements, head.measurements
    definitions = timeline.definitions
    shared = [
        case
        for case in now
        if case in then and case.benchmark in definitions
        if definitions[case.benchmark].covers(case.params, version=None)
    ]
    for case in shared:
        if then[case].version != now[case].version:
            raise KernregError(
                f"{base.edition} and {head.edition} were measured with versions "
                f"{then[case].version} and {now[case].version} of {case.workload} on "
                f"{base.series}, which cannot be compared. Add --measure, run {run}, or leave it "
                "out with -b."
            )
    if lone := len(then.keys() ^ now.keys()):
        remark(f"Cases on {base.series} stored for one version only: {lone}. {run} adds them.")
    outcomes = [(then[case].outcome, now[case].outcome) for case in shared]
    if new := outcomes.count((Outcome.SKIPPED, Outcome.OK)):
        remark(f"Cases on {base.series} that are new in {head.edition}, with no verdict: {new}.")
    require_sound(base.only(shared))
    return base.only(shared), head.only(shared)
