"""Reading a library of the workspace, or a plain asv project, into a `Project`."""

from dataclasses import replace
from pathlib import Path

from kernreg.addresses import is_web_address
from kernreg.config.acknowledgements import read_acknowledgements
from kernreg.config.library import ACKNOWLEDGED, Library
from kernreg.errors import KernregError
from kernreg.model.caveats import Caveats
from kernreg.model.revision import Revision
from kernreg.privacy import public_link
from kernreg.report.answer import by_gpu
from kernreg.report.coverage import unclaimed, unmatched
from kernreg.report.history import histories
from kernreg.report.reader import ResultsReader
from kernreg.results import compiled, plain_asv
from kernreg.results.branch import stored_history
from kernreg.site.code import code_tables
from kernreg.site.project import Project
from kernreg.site.tables import workload_tables


def library_project(reader: ResultsReader, library: Library) -> Project:
    name, caveats = library.name, reader.caveats[library.name]
    acknowledgements = read_acknowledgements(library.acknowledged)
    caveats.add(unclaimed(reader.stored(name), acknowledgements))
    if not (timelines := reader.timelines(name)):
        return Project(name, caveats)

    store, revisions = reader.store(name), stored_history(library).revisions
    file = library.acknowledged.relative_to(reader.workspace.root)
    of_commits = library.of_commits if library.has_releases else None
    caveats.notes += unmatched(file, acknowledgements, timelines, of_commits)
    answers = {}
    for series in by_gpu(timelines):
        stored = (t for t in reader.stored(name) if t.machine == series[0].machine)
        pending = unclaimed(stored, acknowledgements).pending
        # Workloads that do not import fail no publication, but their budgets go unchecked.
        own = Caveats(caveats.errors + store.catalog.errors, pending=pending)
        (answers[series[0].machine],) = histories(series, acknowledgements, own)
    versions = {revision.name: _about(revision) for revision in revisions}
    links = {"revision": library.release_url, "diff": library.diff_url}
    if (newest := revisions[-1]).is_commit:
        links = _commit_links(newest.home and f"{newest.home}/commit/")
    tables = {
        (timeline, spec.name): workload_tables(reader, timeline, spec)
        for timeline in timelines
        for spec in store.catalog.workloads.values()
    }
    project = Project(
        name, caveats, answers, acknowledgements, versions, links, store.catalog, tables
    )
    with caveats.collecting_errors():
        return replace(project, code=code_tables(name, compiled.read(store.folder), versions))
    return project


def plain_asv_project(config: plain_asv.AsvProject) -> Project:
    if not (timelines := plain_asv.plain_asv_timelines(config, caveats := Caveats())):
        caveats.raise_errors()
        raise KernregError(
            f"{config.config} has no results of its current benchmarks. `asv run` measures some."
        )
    # The commands on the pages must not give away a path of this machine.
    timelines = [replace(series, options=("--config", config.config.name)) for series in timelines]
    acknowledgements = read_acknowledgements(config.config.with_name(ACKNOWLEDGED))
    caveats.notes += unmatched(Path(ACKNOWLEDGED), acknowledgements, timelines, None)
    answers = {answer.machine: answer for answer in histories(timelines, acknowledgements, caveats)}
    links = _commit_links(config.commit_url)
    return Project(config.name, caveats, answers, acknowledgements, config.subjects(), links)


def _about(revision: Revision) -> str:
    return revision.subject if revision.is_commit else revision.day and f"released {revision.day}"


def _commit_links(prefix: str) -> dict[str, str]:
    """GitHub and GitLab have their pages of diffs beside those of commits."""
    if not is_web_address(prefix):
        return {}
    links = {"revision": f"{(prefix := public_link(prefix))}{{version}}"}
    if prefix.endswith("/commit/"):
        links["diff"] = f"{prefix.removesuffix('commit/')}compare/{{before}}...{{after}}"
    return links
