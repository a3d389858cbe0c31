"""`kernreg compare`."""

import argparse
import shlex
from collections.abc import Callable, Iterator, Sequence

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
from kernreg.errors import KernregError, Unreadable
from kernreg.history.commits import WORKTREE
from kernreg.history.ranges import Edition
from kernreg.history.repository import Repository
from kernreg.library import Library
from kernreg.measure.catalog import Catalog
from kernreg.measure.session import Session
from kernreg.patterns import matcher
from kernreg.progress import remark
from kernreg.records import Case, Outcome
from kernreg.report import coverage
from kernreg.report.findings import Report
from kernreg.report.terminal import Tracker
from kernreg.results.caveats import Caveats
from kernreg.results.histories import stored_timelines
from kernreg.results.record import Record
from kernreg.results.store import Store, stored_history
from kernreg.results.timeline import Timeline, repo_option
from kernreg.verdict.acknowledgements import Acknowledgement, read_acknowledgements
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

    caveats = Caveats()
    judged: _Judged = {}
    if args.measure:
        judged = _measured(workspace, library, editions, args)
    else:
        try:
            judged = _stored(workspace, library, editions, acknowledgements, args, caveats)
        except Unreadable as error:
            caveats.doubts.append(str(error))
    findings = worst_first(
        finding
        for timeline, changes in judged.items()
        for finding in group(timeline, changes, acknowledgements)
    )
    if not (args.measure or caveats.doubts or any(not each.lead.retired for each in findings)):
        both = f"both {editions[0]} and {editions[1]}"
        if not findings:
            raise KernregError(f"No case ran on {both}. Name other versions or cases.")
        caveats.doubts.append(f"Only retired shapes are stored for {both}. Add --measure.")
    report = Report(list(judged), findings, compares=True, caveats=caveats)
    return finish(report, args.format, every_case=args.all)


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
    workspace: Workspace,
    library: Library,
    editions: Sequence[Edition],
    acknowledgements: Sequence[Acknowledgement],
    args: argparse.Namespace,
    caveats: Caveats,
) -> _Judged:
    catalog = Catalog.discover(library, None, Environments(workspace.cache, Tracker()))
    store, wanted = Store.of(workspace, library, catalog.workloads), matcher(args.bench)
    words = [library.name, ",".join(each.label for each in editions), *repo_option(library)]
    run = f"`kernreg run {shlex.join(words)}`"
    timelines = stored_timelines(library, store)
    caveats.add(store.caveats())
    pairs, places = {}, []
    for timeline in on_machine(timelines, args.machine) if timelines else ():
        series = timeline.series
        if timeline.unclaimed:
            caveats.add(coverage.unclaimed([timeline.only(wanted)], acknowledgements, editions[1]))
        elif series and (not args.build or series.build is library.build):
            if not all(store.is_whole(each, series.machine_name) for each in editions):
                continue
            base, head = (_matching(store.get(each, series), wanted) for each in editions)
            places += [f"{r.edition.label} on {r.series}" for r in (base, head) if r.measurements]
            if base.measurements.keys() & head.measurements.keys():
                pairs[timeline] = shared = _comparable(timeline, base, head, run)
                caveats.notes += _left_out(timeline, base, head, shared[1], wanted, run)
    if not (pairs or caveats.doubts):
        raise KernregError(
            f"No case is stored for both {editions[0]} and {editions[1]} with one machine, timer, "
            f"build and stack, and kernreg does not compare across those. Stored: "
            f"{'; '.join(places) or 'neither'}. Add --measure, or run {run}."
        )

    tests = sum(len(head.measurements) for _, head in pairs.values())
    if pairs and not (tests or caveats.doubts):
        raise KernregError(" ".join([*caveats.notes, "Nothing is left to compare. Add --measure."]))
    return {t: Judge(t, catalog.workloads, tests).changes(*pair) for t, pair in pairs.items()}


def _matching(record: Record, wanted: Callable[[Case], bool]) -> Record:
    return record.only(filter(wanted, record.measurements))


def _comparable(timeline: Timeline, base: Record, head: Record, run: str) -> tuple[Record, Record]:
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
                f"{base.edition} and {head.edition} were measured with versions "
                f"{' and '.join(sides)} of {case.workload} on {base.series}, which cannot be "
                f"compared. Add --measure, run {run}, or leave it out with -b."
            )
    require_sound(base.only(shared))
    return base.only(shared), head.only(shared)


def _left_out(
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
        yield f"Cases on {base.series} that are new in {head.edition}, with no verdict: {new}."
    yield from coverage.retired(timeline, cases)
    if names := coverage.unmeasured(timeline, cases, wanted):
        yield f"Not measured on both versions of {timeline}: {names}. {run} adds them."
