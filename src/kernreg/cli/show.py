"""`kernreg show`."""

import argparse
import shlex
from collections.abc import Iterator, Sequence

from kernreg.cli.arguments import conclude, here, open_history
from kernreg.cli.shaping import shaped
from kernreg.config.acknowledgements import read_acknowledgements
from kernreg.config.library import Library
from kernreg.environment.overrides import overrides_of
from kernreg.errors import KernregError
from kernreg.jobs.sources import described
from kernreg.model.caveats import Caveats
from kernreg.model.record import Record
from kernreg.model.revision import Revision
from kernreg.patterns import matcher
from kernreg.report.coverage import unclaimed
from kernreg.report.formats.results import results_json, sheet_markdown
from kernreg.report.formats.terminal import print_sheets
from kernreg.report.reader import ResultsReader
from kernreg.report.sheet import Sheet
from kernreg.results.branch import stored_history

# A shorter name is a version, and not the start of a hash.
_SHORTEST_HASH = 7


def show(args: argparse.Namespace) -> int:
    workspace, caveats = here(), Caveats()
    library = shaped(workspace.library(args.library), args)
    library = library.commits(args.repo) if args.repo else library
    reader = ResultsReader(
        workspace,
        lambda own: described(library if own.name == library.name else own, caveats, args.bench),
    )
    store, overrides = reader.store(library.name), overrides_of(args.overrides)
    records = [
        record.only(filter(store.catalog.concerns, record.measurements))
        for record in store.records()
        if args.machine in (None, record.series.machine_name)
        if not overrides or record.series.overrides == overrides
    ]
    revision = _revision(reader, library, args, records) if args.version else None
    sheets = list(
        _sheets(reader, library, args, [r for r in records if revision in (None, r.revision)])
    )

    wanted, acknowledgements = matcher(args.bench), read_acknowledgements(library.acknowledged)
    timelines = (t for t in reader.stored(library.name) if args.machine in (None, t.machine))
    caveats.add(unclaimed((t.only(wanted) for t in timelines), acknowledgements, revision))
    for own in reader.caveats.values():
        caveats.add(own)
    if not sheets:
        conclude(caveats)
        run = ["kernreg", "run", library.name, *overrides.options(), *library.shaping.options]
        raise KernregError(
            f"No such results of {library.name} are stored. `kernreg list {library.name}` shows "
            f"the machines that have any, and `{shlex.join(run)}` measures some."
        )

    if args.format == "table":
        print_sheets(sheets, caveats, in_full=args.all)
    else:
        is_json = args.format == "json"
        print(results_json(sheets) if is_json else "\n".join(map(sheet_markdown, sheets)))
        conclude(caveats)
    return caveats.status({fault for sheet in sheets for fault in sheet.faults()})


def _sheets(
    reader: ResultsReader, library: Library, args: argparse.Namespace, records: Sequence[Record]
) -> Iterator[Sheet]:
    """Yield the newest record of each series that has results of the chosen workloads."""
    catalog = reader.store(library.name).catalog
    chosen = {c.workload: catalog.workloads[c.workload] for c in catalog.select(args.bench)}
    newest = {}
    for record in records:
        results = (item for item in record.measurements.items() if item[0].workload in chosen)
        if cases := [c for c, result in results if chosen[c.workload].is_current(c, result)]:
            newest[record.series] = record, cases
    for record, cases in newest.values():
        workloads = [reader.results(spec, record) for spec in chosen.values()]
        yield Sheet(record.only(cases), [(own, reader.baseline(own)) for own in workloads])


def _revision(
    reader: ResultsReader, library: Library, args: argparse.Namespace, records: Sequence[Record]
) -> Revision:
    """A measured commit may be off the tracked branch, and so in no history."""
    for record in records:
        if len(args.version) >= _SHORTEST_HASH and record.revision.commit.startswith(args.version):
            return record.revision
    history = open_history(reader.workspace, library) if args.repo else stored_history(library)
    return history.resolve(args.version)
