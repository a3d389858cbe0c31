"""A library of the workspace, or a plain asv project, as the site takes it."""

import itertools
from dataclasses import replace
from pathlib import Path

from kernreg.addresses import is_web_address
from kernreg.config.acknowledgements import read_acknowledgements
from kernreg.config.library import ACKNOWLEDGED, Library
from kernreg.errors import KernregError
from kernreg.model.caveats import Caveats
from kernreg.model.revision import Revision
from kernreg.privacy import public_link
from kernreg.report.coverage import awaiting, unclaimed, unmatched
from kernreg.report.reader import ResultsReader
from kernreg.report.table import Table
from kernreg.results import compiled, plain_asv
from kernreg.results.branch import stored_history
from kernreg.site.code import code_tables
from kernreg.site.project import Project
from kernreg.site.tables import workload_tables
from kernreg.verdict.findings import findings_in


def library_project(reader: ResultsReader, library: Library) -> Project:
    acknowledgements = read_acknowledgements(library.acknowledged)
    reader.caveats[library.name].add(unclaimed(reader.stored(library.name), acknowledgements))
    if not (timelines := reader.timelines(library.name)):
        return Project(library.name, [], [], {})
    catalog = reader.store(library.name).catalog
    workloads = catalog.workloads
    revisions = stored_history(library).revisions
    links = (library.release_url, library.diff_url)
    if (newest := revisions[-1]).is_commit:
        links = _commit_links(newest.home and f"{newest.home}/commit/")
    findings = findings_in(timelines, acknowledgements)
    kind, file = library.of_commits if library.has_releases else None, library.acknowledged
    file = file.relative_to(reader.workspace.root)
    reader.caveats[library.name].notes += unmatched(file, acknowledgements, timelines, kind)
    known = {each.name: _about(each) for each in revisions}
    pairs = itertools.product(timelines, workloads.values())
    tables = {(t, spec.name): workload_tables(reader, t, spec) for t, spec in pairs}
    reader.caveats[library.name].notes += (
        n for t in timelines for n in awaiting(t, acknowledgements)
    )
    project = Project(library.name, timelines, findings, known, links, catalog, tables)
    code: dict[str, list[Table]] = {}
    with reader.caveats[library.name].collecting_errors():
        code = code_tables(library.name, compiled.read(reader.store(library.name).folder), known)
    return replace(project, acknowledgements=acknowledgements, code=code)


def plain_asv_project(config: plain_asv.AsvProject) -> Project:
    if not (timelines := plain_asv.plain_asv_timelines(config, caveats := Caveats())):
        caveats.raise_errors()
        raise KernregError(
            f"{config.config} has no results of its current benchmarks. `asv run` measures some."
        )
    # The pages' commands give no path of this machine.
    timelines = [replace(each, options=("--config", config.config.name)) for each in timelines]
    acknowledgements = read_acknowledgements(config.config.with_name(ACKNOWLEDGED))
    findings, links = findings_in(timelines, acknowledgements), _commit_links(config.commit_url)
    caveats.notes += unmatched(Path(ACKNOWLEDGED), acknowledgements, timelines, None)
    project = Project(config.name, timelines, findings, config.subjects(), links, caveats=caveats)
    return replace(project, acknowledgements=acknowledgements)


def _about(revision: Revision) -> str:
    return revision.subject if revision.is_commit else revision.day and f"released {revision.day}"


def _commit_links(prefix: str) -> tuple[str, str]:
    """To a commit, and to a comparison: GitHub and GitLab have those side by side."""
    if not is_web_address(prefix):
        return "", ""
    prefix = public_link(prefix)
    beside = prefix.endswith("/commit/") and prefix.removesuffix("commit/")
    return f"{prefix}{{version}}", f"{beside}compare/{{before}}...{{after}}" if beside else ""
