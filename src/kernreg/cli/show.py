"""`kernreg show`."""

import argparse
from collections.abc import Sequence

from kernreg.cli.arguments import Commands, add_bench, add_command, here
from kernreg.environment.installs import Environments
from kernreg.errors import KernregError
from kernreg.history.ranges import Edition
from kernreg.measure.catalog import Catalog
from kernreg.patterns import matcher
from kernreg.progress import remark
from kernreg.records import Fault, Outcome
from kernreg.report import details, summary
from kernreg.report.coverage import unclaimed
from kernreg.report.shelf import Shelf
from kernreg.report.terminal import Tracker, print_sheets
from kernreg.results.caveats import Caveats
from kernreg.results.definitions import Workloads
from kernreg.results.record import Record
from kernreg.results.store import Store, stored_history
from kernreg.results.timeline import Revision
from kernreg.verdict.acknowledgements import read_acknowledgements


def register(commands: Commands) -> None:
    parser = add_command(commands, "show", show, "show the stored results of one release or commit")
    parser.add_argument("library")
    parser.add_argument(
        "version", nargs="?", help="or a hash (default: the newest that is measured)"
    )
    add_bench(parser, "only the workloads with a case whose name matches")
    parser.add_argument("--machine", help="default: each that has results")


def show(args: argparse.Namespace) -> int:
    workspace = here()
    environments = Environments(workspace.cache, Tracker())
    shelf = Shelf(workspace, lambda each: Catalog.discover(each, None, environments).workloads)
    library = workspace.library(args.library)
    catalog = Catalog(library, dict(shelf.workloads(library.name)))
    chosen = {
        case.workload: catalog.workloads[case.workload] for case in catalog.select(args.bench)
    }
    stored = Store.of(workspace, library, catalog.workloads).records()
    stored = [record for record in stored if args.machine in (None, record.series.machine_name)]
    edition = None
    if args.version:
        edition = _hashed(args.version, stored)
        edition = edition or stored_history(workspace, library).resolve(args.version)
        stored = [record for record in stored if record.edition.commit == edition.commit]
    newest = {each.series: each for each in stored if _made_by(chosen, each).measurements}

    timelines = (t for t in shelf.stored(library.name) if args.machine in (None, t.machine))
    wanted, acknowledgements = matcher(args.bench), read_acknowledgements(library.acknowledged)
    caveats = shelf.caveats[library.name]
    caveats.add(unclaimed((each.only(wanted) for each in timelines), acknowledgements, edition))
    for note in caveats.notes + caveats.pending:
        remark(note)
    if not newest:
        caveats.require_none()
        raise KernregError(
            f"No such results of {library.name} are stored. `kernreg list {library.name}` shows "
            f"the machines that have any, and `kernreg run {library.name}` measures some."
        )

    faults = set()
    for series, whole in newest.items():
        record = _made_by(chosen, whole)
        sheets = []
        for spec in chosen.values():
            results = shelf.results(spec, library.name, series, Revision.of(whole))
            sheets += details.sheets(results, shelf.baseline(results))
        over = summary.over_budget(record, catalog.workloads)
        print_sheets(
            str(series), sheets, [*summary.build_logs(record), *summary.problems([record]), *over]
        )
        faults |= {Fault.LIBRARY} if over else set()
        faults |= {
            each.fault
            for case, each in record.measurements.items()
            if each.outcome in (Outcome.WRONG, Outcome.FAILED)
            if chosen[case.workload].has(case.params)
        }
    Caveats([doubt for each in shelf.caveats.values() for doubt in each.doubts]).require_none()
    return caveats.status(faults)


def _made_by(workloads: Workloads, record: Record) -> Record:
    results = (each for each in record.measurements.items() if each[0].workload in workloads)
    return record.only(case for case, each in results if workloads[case.workload].made(case, each))


def _hashed(name: str, records: Sequence[Record]) -> Edition | None:
    """A commit may be off the tracked branch, and so in no list."""
    editions = (record.edition for record in records if len(name) > 6)
    return next((each for each in editions if each.commit.startswith(name)), None)
