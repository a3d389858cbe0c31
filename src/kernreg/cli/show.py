"""`kernreg show`."""

import argparse
import shlex
from collections.abc import Sequence

from kernreg.cli.arguments import described, here
from kernreg.config.acknowledgements import read_acknowledgements
from kernreg.environment.overrides import overrides_of
from kernreg.errors import Fault, KernregError
from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Outcome
from kernreg.model.record import Record
from kernreg.model.revision import Revision
from kernreg.model.specs import Workloads
from kernreg.patterns import matcher
from kernreg.report import details, summary
from kernreg.report.coverage import unclaimed
from kernreg.report.formats.terminal import print_tables
from kernreg.report.reader import ResultsReader
from kernreg.report.stacks import stack_line, stack_of
from kernreg.results.branch import stored_history
from kernreg.system.terminal import remark


def show(args: argparse.Namespace) -> int:
    workspace, doubts = here(), Caveats()
    reader = ResultsReader(workspace, lambda each: described(each, doubts))
    store = reader.store((library := workspace.library(args.library)).name)
    workloads = store.catalog.workloads
    chosen = {case.workload: workloads[case.workload] for case in store.catalog.select(args.bench)}
    stored = store.records()
    stored = [record for record in stored if args.machine in (None, record.series.machine_name)]
    if overrides := overrides_of(args.overrides):
        stored = [record for record in stored if record.series.overrides == overrides]
    revision = None
    if args.version:
        revision = _hashed(args.version, stored)
        revision = revision or stored_history(library).resolve(args.version)
        stored = [record for record in stored if record.revision == revision]
    newest = {each.series: each for each in stored if _made_by(chosen, each).measurements}

    timelines = (t for t in reader.stored(library.name) if args.machine in (None, t.machine))
    wanted, acknowledgements = matcher(args.bench), read_acknowledgements(library.acknowledged)
    caveats = reader.caveats[library.name]
    caveats.add(unclaimed((each.only(wanted) for each in timelines), acknowledgements, revision))
    for note in caveats.notes + caveats.pending:
        remark(note)
    if not newest:
        Caveats(doubts.doubts + caveats.doubts).require_none()
        run = shlex.join(["kernreg", "run", library.name, *overrides.options()])
        raise KernregError(
            f"No such results of {library.name} are stored. `kernreg list {library.name}` shows "
            f"the machines that have any, and `{run}` measures some."
        )

    faults = set()
    for series, whole in newest.items():
        record = _made_by(chosen, whole)
        results = [reader.results(spec, whole) for spec in chosen.values()]
        tables = [t for each in results for t in details.tables(each, reader.baseline(each))]
        over = [line for each in results for line in summary.over_budget(each)]
        remarks = [*summary.build_logs(record), *summary.problems([record]), *over]
        stack = stack_line({whole.revision: stack_of(whole.revision, series, record.measurements)})
        print_tables(f"{series}. {stack}" if stack else str(series), tables, remarks)
        faults |= {Fault.LIBRARY} if over else set()
        faults |= {
            each.fault
            for case, each in record.measurements.items()
            if each.outcome in (Outcome.WRONG, Outcome.FAILED)
            if chosen[case.workload].has(case.params)
        }
    for each in reader.caveats.values():
        doubts.add(each)
    doubts.require_none()
    return caveats.status(faults)


def _made_by(workloads: Workloads, record: Record) -> Record:
    results = (each for each in record.measurements.items() if each[0].workload in workloads)
    return record.only(case for case, each in results if workloads[case.workload].made(case, each))


def _hashed(name: str, records: Sequence[Record]) -> Revision | None:
    """A commit may be off the tracked branch, and so in no list."""
    revisions = (record.revision for record in records if len(name) > 6)
    return next((each for each in revisions if each.commit.startswith(name)), None)
