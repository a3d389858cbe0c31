"""Building a workspace's site: kernreg's pages, and asv's graphs of each library."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from kernreg.asv_plugin import commands as asv
from kernreg.asv_plugin import pages as asv_pages
from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.environment.installation import Installation
from kernreg.environment.remembered import remembered
from kernreg.errors import KernregError
from kernreg.measure.discovery import catalog_of, describe, suite_of
from kernreg.model.catalog import Catalog
from kernreg.model.caveats import Caveats
from kernreg.publishing import stamps
from kernreg.report.reader import ResultsReader
from kernreg.results.branch import history_file, stored_history
from kernreg.results.store import Store, orphans
from kernreg.site.addresses import site_url, slug
from kernreg.site.build import Site, write_site
from kernreg.site.project import FOLDER, Project, largest_first
from kernreg.site.sources import library_project
from kernreg.site.tables import rival_tables
from kernreg.system.files import discard_folder, drafting, locked
from kernreg.system.forking import run_forked
from kernreg.system.terminal import remark, say
from kernreg.system.threads import side_by_side


def build_site(workspace: Workspace, *, after_run: bool = False) -> list[str]:
    """Publish what has changed, and return the errors that the pages state.

    After a run it prints no notes, and it is no error that there are no results.
    """
    url, pages = site_url(), workspace.html / FOLDER
    assets = cache(partial(_assets, workspace.kept / asv_pages.CACHE))
    with locked(workspace.html):
        if pages.exists():
            file = stamps.stamp_file(pages, stamps.of_site(workspace, url, *assets()))
            if file.exists():
                for note in () if after_run else file.read_text("utf-8").splitlines():
                    remark(note)
                say(f"\nNothing has changed. {_where(workspace)}")
                return []

        reader = ResultsReader(workspace, published_catalog)
        projects, caveats = list(_projects(reader)), Caveats()
        for project in projects:
            caveats.add(project.caveats)
        for note in () if after_run else caveats.notes + caveats.pending:
            remark(note)
        # The last site must not stay to vouch for results that can no longer be read.
        is_outdated = (caveats.errors or caveats.notes) and pages.exists()
        if not (is_outdated or any(project.answers for project in projects)):
            if after_run:
                return caveats.errors
            caveats.raise_errors()
            raise KernregError("There are no results to publish. `kernreg run` measures some.")

        # Without this stamp, the next publication tries again what has failed in this one.
        if _publish(reader, projects, assets()) and not caveats.errors:
            stamp = stamps.of_site(workspace, url, *assets())
            stamps.put(pages, stamp, caveats.notes + caveats.pending)
        say(f"\n{_where(workspace)}")
        return caveats.errors


def _where(workspace: Workspace) -> str:
    page = workspace.html / "index.html"
    return f"The site is at {page}. Open it, or serve it with `kernreg preview`."


def _publish(reader: ResultsReader, projects: list[Project], assets: dict[str, bytes]) -> bool:
    """Write both sites. Return True if every library has all of its pages."""
    workspace, html = reader.workspace, reader.workspace.html
    if any(project.name == FOLDER for project in projects):
        raise KernregError(f"The site needs the name {FOLDER}. Rename benchmarks/{FOLDER}.")
    site = Site(projects, rival_tables(reader, projects), reader.peaks)
    shared = site.peaks, site.gpus, site.has_gpus, bool(site.tables), site_url(), *assets
    measured = [project for project in projects if project.answers]
    stamp_of = {project.name: stamps.of_library(workspace, project, shared) for project in measured}
    kept = [name for name, stamp in stamp_of.items() if _is_current(html, name, stamp)]
    changed = largest_first(project for project in measured if project.name not in kept)
    with drafting(html) as draft:
        publish_graphs = partial(_publish_graphs, workspace, assets=assets, draft=draft)
        run_forked([partial(publish_graphs, p) for p in changed])
    graphed = [name for name in stamp_of if (html / name).exists()]
    projects = [replace(project, has_graphs=project.name in graphed) for project in projects]
    write_site(html, replace(site, projects=projects), kept)

    for folder in stamps.stamped_folders(html):
        if folder.name not in (*stamp_of, FOLDER):
            discard_folder(folder)
    for name in graphed:
        for folder in _folders(html, name):
            stamps.put(folder, stamp_of[name])
    return len(graphed) == len(measured) and not any(project.catalog.broken for project in measured)


def _folders(html: Path, library: str) -> tuple[Path, Path]:
    """Return the folder of kernreg's pages, and that of asv's, which stock asv may rewrite."""
    return html / FOLDER / slug(library), html / library


def _is_current(html: Path, library: str, stamp: str) -> bool:
    return all(stamps.stamp_file(folder, stamp).exists() for folder in _folders(html, library))


def _projects(reader: ResultsReader) -> Iterator[Project]:
    """A library that cannot be read gets a row that says so, and costs no other its pages."""
    workspace = reader.workspace
    for name in workspace.history_names():
        with suppress(KernregError):  # Reading the results below meets the same error.
            Store(workspace.results / name, name).fold_journals()
    names = []
    for folder in workspace.library_names():
        own = [folder]
        with reader.caveats[folder].collecting_errors():
            own = [history.name for history in workspace.histories([workspace.library(folder)])]
        names += own

    def read_ahead(name: str) -> None:
        with suppress(KernregError, OSError):
            reader.stored(name)

    # One library's results are parsed while a worker imports another's workloads.
    side_by_side(read_ahead, names, 2)
    for name in names:
        project = Project(name, reader.caveats[name])
        with project.caveats.collecting_errors():
            project = library_project(reader, library := workspace.library(name))
            if library.of_commits:
                project.caveats.notes += Store.of(library).branch.strays()
        yield project
    for name, note in orphans(workspace).items():
        yield Project(name, Caveats(notes=[note]))


def _publish_graphs(
    workspace: Workspace, project: Project, assets: dict[str, bytes], draft: Path
) -> None:
    """If asv refuses the library, it gets no folder. The rest of the site is still worth having."""
    library, folder = workspace.library(project.name), workspace.html / project.name
    graphs = draft / project.name
    asv_pages.require_replaceable(folder)
    try:
        Store.of(library).prepare_for_asv()
        asv.publish(library, history_file(library), workspace.results_of(library), graphs)
    except KernregError as error:
        discard_folder(folder)
        cause = "They would pass over what cannot be read." if project.caveats.errors else error
        remark(f"asv's graphs of {project.name} are left out. {cause}")
        return
    asv_pages.adapt(graphs, stored_history(library), assets, project)
    discard_folder(folder)
    graphs.rename(folder)


def published_catalog(library: Library) -> Catalog:
    """Publishing installs nothing, so it does without workloads that do not import here."""
    suite, benchmarks = suite_of(library), Store.of(library).benchmarks.stored()
    unmeasured = (
        m for m in suite.modules[1:] if not any(b.startswith(f"{m}.") for b in benchmarks)
    )
    suite = replace(suite, optional=frozenset(unmeasured))
    specs, problems = describe(suite, None, Installation(Path(sys.executable)))
    if problems and (installed := remembered(Workspace.of(library).cache, library)):
        specs, problems = describe(suite, None, installed)
    for reason in dict.fromkeys(problem.reason for problem in problems.values() if problem.reason):
        remark(
            f"The pages of {library.name} lack titles, budgets and tables, because its workloads "
            f"do not import here: {reason}"
        )
    return catalog_of(library, specs, problems)


def _assets(cache: Path) -> dict[str, bytes]:
    try:
        return asv_pages.fetch_assets(cache)
    except KernregError as error:
        remark(
            f"asv's graphs will load their scripts from CDNs, because no copies could be had: "
            f"{error}. Publish once where the npm registry is in reach, or copy {cache} from such "
            "a machine."
        )
        return {}
