"""`kernreg show`."""

import argparse
import itertools
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernreg.cli.arguments import here, open_history
from kernreg.cli.shaping import shaped
from kernreg.config.acknowledgements import read_acknowledgements
from kernreg.environment.overrides import overrides_of
from kernreg.errors import Fault, KernregError
from kernreg.jobs.sources import described
from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Outcome
from kernreg.model.record import Record
from kernreg.model.revision import Revision
from kernreg.model.specs import Workloads
from kernreg.patterns import matcher
from kernreg.report import details, summary
from kernreg.report.coverage import unclaimed
from kernreg.report.details import Results
from kernreg.report.formats.results import results_json, tables_markdown
from kernreg.report.formats.terminal import print_tables
from kernreg.report.reader import ResultsReader
from kernreg.report.stacks import setting
from kernreg.report.table import Table
from kernreg.results.branch import stored_history
from kernreg.system.terminal import remark


def show(args: argparse.Namespace) -> int:
    workspace, doubts = here(), Caveats()
    library = shaped(workspace.library(args.library), args)
    library = library.commits(args.repo) if args.repo else library
    reader = ResultsReader(
        workspace,
        lambda each: described(library if each.name == library.name else each, doubts, args.bench),
    )
    store = reader.store(library.name)
    catalog, overrides = store.catalog, overrides_of(args.overrides)
    chosen = {c.workload: catalog.workloads[c.workload] for c in catalog.select(args.bench)}
    stored = [
        record.only(filter(catalog.concerns, record.measurements))
        for record in store.records()
        if args.machine in (None, record.series.machine_name)
        if not overrides or record.series.overrides == overrides
    ]
    revision = None
    if args.version:
        revision = _hashed(args.version, stored)
        history = open_history(workspace, library) if args.repo else None
        revision = revision or (history or stored_history(library)).resolve(args.version)
        stored = [record for record in stored if record.revision == revision]
    newest = {each.series: each for each in stored if _made_by(chosen, each).measurements}

    timelines = (t for t in reader.stored(library.name) if args.machine in (None, t.machine))
    wanted, acknowledgements = matcher(args.bench), read_acknowledgements(library.acknowledged)
    caveats = reader.caveats[library.name]
    caveats.add(unclaimed((each.only(wanted) for each in timelines), acknowledgements, revision))
    for note in catalog.left_out + caveats.notes + caveats.pending:
        remark(note)
    if not newest:
        Caveats(doubts.errors + caveats.errors).raise_errors()
        run = ["kernreg", "run", library.name, *overrides.options(), *library.shaping.options]
        raise KernregError(
            f"No such results of {library.name} are stored. `kernreg list {library.name}` shows "
            f"the machines that have any, and `{shlex.join(run)}` measures some."
        )

    shown = [[reader.results(spec, each) for spec in chosen.values()] for each in newest.values()]
    if args.format == "json":
        print(results_json(itertools.chain(*shown)))
    else:
        for results in shown:
            _print(results, reader, markdown=args.format == "markdown")
    for each in reader.caveats.values():
        doubts.add(each)
    doubts.raise_errors()
    return caveats.status({fault for each in itertools.chain(*shown) for fault in _faults(each)})


def _print(results: Sequence[Results], reader: ResultsReader, *, markdown: bool) -> None:
    """Of one record."""
    record = _made_by({each.spec.name: each.spec for each in results}, results[0].record)
    revision, series = record.revision, record.series
    tables = [table for each in results for table in _tables(each, reader)]
    over = (line for each in results for line in summary.over_budget(each))
    remarks = [*summary.build_logs(record), *summary.problems([record]), *over]
    remarks += summary.tracebacks(record.measurements)
    heading = " ".join([f"{series}.", *setting(series, {revision: record.measurements})])
    if markdown:
        print(tables_markdown(heading, tables, remarks))
    else:
        print_tables(heading, tables, remarks)


def _tables(results: Results, reader: ResultsReader) -> list[Table]:
    """Return a workload's tables, with its description beside the title of the first."""
    tables = details.tables(results, reader.baseline(results))
    if tables and results.spec.summary:
        words = filter(None, (tables[0].remark, results.spec.summary))
        tables[0] = replace(tables[0], remark="; ".join(words))
    return tables


def _faults(results: Results) -> Iterator[Fault]:
    if any(summary.over_budget(results)):
        yield Fault.LIBRARY
    for shape, metrics in results.shapes.items():
        if results.spec.has(shape):
            yield from (each.fault for each in metrics.values() if each.outcome is not Outcome.OK)


def _made_by(workloads: Workloads, record: Record) -> Record:
    results = (each for each in record.measurements.items() if each[0].workload in workloads)
    return record.only(
        case for case, each in results if workloads[case.workload].is_current(case, each)
    )


def _hashed(name: str, records: Sequence[Record]) -> Revision | None:
    """A commit may be off the tracked branch, and so in no list."""
    revisions = (record.revision for record in records if len(name) > 6)
    return next((each for each in revisions if each.commit.startswith(name)), None)
