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
    chosen = dict.fromkeys(case.workload for case in catalog.select(args.bench))
    store, caveats = Store.of(workspace, library, catalog.workloads), shelf.caveats[library.name]

    def claimed(record: Record) -> Record:
        results = record.measurements.items()
        made = (
            c
            for c, m in results
            if c.workload in chosen and catalog.workloads[c.workload].made(c, m)
        )
        return record.only(made)

    stored = [r for r in store.records() if args.machine in (None, r.series.machine_name)]
    records = [record for record in stored if claimed(record).measurements]
    edition = None
    if args.version:
        edition = _hashed(args.version, stored)
        edition = edition or stored_history(workspace, library).resolve(args.version)
        records = [record for record in records if record.edition.commit == edition.commit]
    wanted, known = matcher(args.bench), read_acknowledgements(library.acknowledged)
    timelines = [each.only(wanted) for each in shelf.stored(library.name)]
    caveats.add(
        unclaimed((t for t in timelines if args.machine in (None, t.machine)), known, edition)
    )
    for note in caveats.notes + caveats.pending:
        remark(note)
    newest = {record.series: record for record in records}
    if not newest:
        caveats.require_none()
        raise KernregError(
            f"No such results of {library.name} are stored. `kernreg list {library.name}` shows "
            f"the machines that have any, and `kernreg run {library.name}` measures some."
        )

    faults = set()
    for series, whole in newest.items():
        record = claimed(whole)
        sheets = []
        for name in chosen:
            spec = catalog.workloads[name]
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
            if catalog.workloads[case.workload].has(case.params)
        }
    Caveats([doubt for each in shelf.caveats.values() for doubt in each.doubts]).require_none()
    return 1 if Fault.LIBRARY in faults else 2 if faults or caveats.pending else 0


def _hashed(name: str, records: Sequence[Record]) -> Edition | None:
    """A commit may be off the tracked branch, and so in no list."""
    editions = (record.edition for record in records if len(name) > 6)
    return next((each for each in editions if each.commit.startswith(name)), None)
