"""`kernreg show`."""

import argparse
from collections.abc import Sequence
from functools import cache

from kernreg.cli.arguments import Commands, add_bench, add_command, here
from kernreg.environment.virtualenvs import Environments
from kernreg.errors import KernregError, did_you_mean
from kernreg.history.ranges import History
from kernreg.measure.catalog import Catalog
from kernreg.records import Outcome
from kernreg.report import details, summary
from kernreg.report.terminal import Tracker, print_sheets
from kernreg.results.record import Record
from kernreg.results.store import Store
from kernreg.workspace import Workspace


def register(commands: Commands) -> None:
    parser = add_command(commands, "show", show, "show one release's stored results in full")
    parser.add_argument("library")
    parser.add_argument("version", nargs="?", help="default: the highest that is measured")
    add_bench(parser, "only the workloads with a case whose name matches")
    parser.add_argument("--machine", help="default: each that has results")


def show(args: argparse.Namespace) -> int:
    shelf = _Shelf(here())
    catalog = shelf.catalog(args.library)
    library = catalog.library
    chosen = dict.fromkeys(case.workload for case in catalog.select(args.bench))
    records = [
        record.only(case for case in record.measurements if case.workload in chosen)
        for record in shelf.records(library.name)
        if args.machine in (None, record.series.machine_name)
    ]
    if args.version:
        release = History.read(library.release_list, library.name).resolve(args.version)
        records = [record for record in records if record.release.version == release.version]
    newest = {record.series: record for record in records if record.measurements}
    if not newest:
        raise KernregError(
            f"No such results of {library.name} are stored. `kernreg list {library.name}` shows "
            f"the machines that have any, and `kernreg run {library.name}` measures some."
        )

    failed = False
    for series, record in newest.items():
        sheets = []
        for name in chosen:
            results = details.Results(catalog.workloads[name], record)
            sheets += details.own_sheets(results)
            if baseline := shelf.baseline(results):
                sheets += details.against(results, baseline)
        over = summary.over_budget(record, catalog.workloads)
        print_sheets(str(series), sheets, [*summary.problems([record]), *over])
        outcomes = {each.outcome for each in record.measurements.values()}
        failed |= bool(over or outcomes & {Outcome.WRONG, Outcome.FAILED})
    return int(failed)


class _Shelf:
    """A workspace's workloads and results, each read when it is first needed."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.catalog = cache(self._catalog)
        self.records = cache(self._records)

    def baseline(self, results: details.Results) -> details.Results | None:
        """On the same release, or on another library's highest that has it; on this machine."""
        record = results.record
        library, _, name = results.spec.baseline.rpartition(":")
        if not name or (library and library not in self._workspace.library_names()):
            return None
        workloads = self.catalog(library or record.release.library).workloads
        if name not in workloads:
            raise KernregError(
                f"Fix the baseline of {results.spec.name}: there is no workload {name!r}."
                f"{did_you_mean(name, workloads)}"
            )
        candidates = (
            details.Results(workloads[name], each)
            for each in reversed(self.records(library or record.release.library))
            if each.series.times_like(record.series)
            and (library or (each.release, each.series) == (record.release, record.series))
        )
        return next((each for each in candidates if each.shapes), None)

    def _catalog(self, name: str) -> Catalog:
        environments = Environments(self._workspace.cache, Tracker())
        return Catalog.discover(self._workspace.library(name), None, environments)

    def _records(self, name: str) -> Sequence[Record]:
        return Store(self._workspace.results / name).records()
