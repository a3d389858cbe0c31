"""Adding the results of another workspace to this one's."""

from dataclasses import dataclass, replace
from pathlib import Path

from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.environment.installs import Environments
from kernreg.errors import KernregError
from kernreg.history import commits, tags
from kernreg.measure.discovery import discover
from kernreg.model.record import Record
from kernreg.results.peaks import add_peaks
from kernreg.results.store import Store, host_stacks
from kernreg.results.transfer import read_archive
from kernreg.system.terminal import Progress


@dataclass
class Merged:
    """What a merge did for one library."""

    changed: int = 0
    """The number of records that are new or have changed."""
    outdated: int = 0
    """The results of another version of their workload, which are kept but not judged."""


def merge_results(workspace: Workspace, source: Path, progress: Progress) -> dict[str, Merged]:
    """Add an exported file's results. All are checked first: a refused file changes nothing."""
    records, lists, peaks = read_archive(source)
    arrivals, environments = {}, Environments(workspace.cache, progress)
    for name in dict.fromkeys(record.revision.library for record in records):
        library, theirs = (
            workspace.library(name),
            [r for r in records if r.revision.library == name],
        )
        store = Store.of(library)
        catalog = store.use_catalog(discover(library, None, environments))
        store.use_catalog(
            catalog.including(case for record in theirs for case in record.measurements)
        )
        if branch := lists.get((name, commits.FILE_NAME)):
            store.branch.require_related(branch, source)
        arrivals[name] = store, _admitted(theirs, library, store, source)

    for name, (store, _) in arrivals.items():
        store.write_benchmark_list()
        if branch := lists.get((name, commits.FILE_NAME)):
            store.branch.extend(branch)
        store.branch.add_tags(tags.with_tags_split_off(lists.get((name, tags.FILE_NAME), [])))
    add_peaks(workspace.peaks, peaks)
    return {name: _add(theirs, store) for name, (store, theirs) in arrivals.items()}


def _admitted(records: list[Record], library: Library, store: Store, source: Path) -> list[Record]:
    """Place each record in its series here. The other workspace may have begun on another stack."""
    stored, placed = store.stacks(library), []
    for record in records:
        if record.revision.kind is not library.kind:
            raise KernregError(
                f"{source} has {record.revision}, but that name has the other kind of history "
                "here. Give its library.toml the same `releases` in both workspaces."
            )
        stacks = host_stacks(record, library)
        series = record.series.on(stacks[0], stored) if stacks else record.series
        store.get(record.revision, series)  # This raises if the stored file is damaged.
        placed.append(replace(record, series=series))
    for series in {record.series for record in placed}:
        store.check_machine(series)
    store.benchmarks.check()
    return placed


def _add(records: list[Record], store: Store) -> Merged:
    versions = {spec.name: spec.version for spec in store.catalog.workloads.values()}
    results = (result for record in records for result in record.measurements.items())
    outdated = sum(versions.get(case.workload, r.version) != r.version for case, r in results)
    return Merged(sum(map(store.add, records)), outdated)
