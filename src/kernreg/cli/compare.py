"""`kernreg compare`."""

import argparse
import itertools
from collections.abc import Callable, Sequence

from kernreg.cli.arguments import Commands, add_build, add_command, here
from kernreg.cli.verdicts import add_report_options, finish, on_machine, remark
from kernreg.environment.machine import Machine
from kernreg.environment.virtualenvs import Environments
from kernreg.errors import KernregError
from kernreg.history.ranges import History
from kernreg.history.releases import Release
from kernreg.library import Library
from kernreg.measure.catalog import Catalog, matcher
from kernreg.measure.session import Session
from kernreg.records import Case, Outcome
from kernreg.report.findings import Report
from kernreg.report.summary import problems
from kernreg.report.terminal import Tracker
from kernreg.results.definitions import definitions_of, parse_definitions
from kernreg.results.record import Record, Series
from kernreg.results.store import Store
from kernreg.results.timeline import Timeline, stored_timelines
from kernreg.verdict.acknowledgements import read_acknowledgements
from kernreg.verdict.changes import Change
from kernreg.verdict.compare import Judge, settle
from kernreg.verdict.findings import group, worst_first
from kernreg.workspace import Workspace

ROUNDS = 3
_Judged = dict[Timeline, list[Change]]


def register(commands: Commands) -> None:
    summary = "give a verdict on each case between two versions"
    parser = add_command(commands, "compare", compare, summary)
    parser.add_argument("library")
    parser.add_argument("base", help="a version, or a name such as HEAD~1")
    parser.add_argument("head")
    parser.add_argument("--measure", action="store_true", help="run both now, interleaved")
    parser.add_argument(
        "--rounds",
        type=int,
        metavar="N",
        help=f"with --measure: sample an unsure case up to this often (default: {ROUNDS})",
    )
    add_build(parser)
    add_report_options(parser)
    parser.add_argument("--all", action="store_true", help="list every case, however many")


def compare(args: argparse.Namespace) -> int:
    if args.rounds is not None and (args.rounds < 1 or not args.measure):
        raise KernregError("--rounds goes with --measure, and takes a number from 1 on.")
    workspace = here()
    library = workspace.library(args.library).built_from(args.build)
    history = History.read(library.release_list, library.name)
    releases = history.resolve(args.base), history.resolve(args.head)
    acknowledgements = read_acknowledgements(library.acknowledged)

    judged = (_measured if args.measure else _stored)(workspace, library, releases, args)
    findings = worst_first(
        finding
        for timeline, changes in judged.items()
        for finding in group(timeline, changes, acknowledgements)
    )
    if not findings:
        raise KernregError(
            f"No case ran on both {releases[0]} and {releases[1]}. Name other versions or cases."
        )
    return finish(Report(list(judged), findings, compares=True), args.format, every_case=args.all)


def _measured(
    workspace: Workspace, library: Library, releases: Sequence[Release], args: argparse.Namespace
) -> _Judged:
    machine = Machine.detect()
    if args.machine and args.machine.lower() != machine.name.lower():
        raise KernregError(f"--measure runs on this machine, {machine.name}. Drop --machine.")
    with Tracker() as tracker:
        session = Session(library, machine, workspace.cache, tracker)
        catalog = session.catalog
        asked = catalog.select(args.bench)
        catalog.require_runnable(asked)
        cases = [case for case in asked if not catalog.obstacle(case)]
        series = Series.of(session)
        ways = itertools.cycle((1, -1))  # the versions take turns to go first

        def measure(cases: Sequence[Case]) -> list[Record]:
            tracker.say(f"Measuring {len(cases)} cases of {releases[0]} and {releases[1]}")
            way = next(ways)
            taken = zip(releases, session.interleave(releases[::way], cases)[::way], strict=True)
            records = [Record(release, series, measurements) for release, measurements in taken]
            _require_sound(records[0])
            return records

        timeline = Timeline.of(library, series, parse_definitions(definitions_of(catalog)))
        judge = Judge(timeline, catalog.workloads, len(cases))
        return {timeline: settle(measure, cases, judge, args.rounds or ROUNDS)}


def _stored(
    workspace: Workspace, library: Library, releases: Sequence[Release], args: argparse.Namespace
) -> _Judged:
    store, wanted = Store(workspace.results / library.name), matcher(args.bench)
    run = f"`kernreg run {library.name} {releases[0].version},{releases[1].version}`"
    timelines = stored_timelines(library, store)
    pairs, places = {}, []
    for timeline in on_machine(timelines, args.machine) if timelines else ():
        if timeline.series and (not args.build or timeline.series.build is library.build):
            base, head = (_matching(store.get(r, timeline.series), wanted) for r in releases)
            places += [f"{r.release.version} on {r.series}" for r in (base, head) if r.measurements]
            if base.measurements.keys() & head.measurements.keys():
                pairs[timeline] = _comparable(timeline, base, head, run)
    if not pairs:
        raise KernregError(
            f"No case is stored for both {releases[0]} and {releases[1]} with one machine, timer "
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
                f"{base.release} and {head.release} were measured with versions "
                f"{then[case].version} and {now[case].version} of {case.workload} on "
                f"{base.series}, which cannot be compared. Add --measure, run {run}, or leave it "
                "out with -b."
            )
    if lone := len(then.keys() ^ now.keys()):
        remark(f"Cases on {base.series} stored for one version only: {lone}. {run} adds them.")
    outcomes = [(then[case].outcome, now[case].outcome) for case in shared]
    if new := outcomes.count((Outcome.SKIPPED, Outcome.OK)):
        remark(f"Cases on {base.series} that are new in {head.release}, with no verdict: {new}.")
    _require_sound(base.only(shared))
    return base.only(shared), head.only(shared)


def _require_sound(base: Record) -> None:
    if base.broken and all(
        each.provisional for each in base.measurements.values() if each.outcome is Outcome.FAILED
    ):
        raise KernregError(
            f"There is nothing to compare with, for no kernel of {base.release} ran. Mend that or "
            f"name another base. {' '.join(problems([base]))}"
        )
