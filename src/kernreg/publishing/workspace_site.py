"""Building a workspace's site: kernreg's pages, and asv's graphs of each library."""

import sys
from collections.abc import Callable, Iterator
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
from kernreg.site.build import Site, write_site
from kernreg.site.project import FOLDER, Project
from kernreg.site.sources import library_project
from kernreg.site.tables import side_by_side
from kernreg.system.files import discard_folder, drafting, locked
from kernreg.system.terminal import remark, say


def build_site(workspace: Workspace, *, after_run: bool = False) -> list[str]:
    """Returns the doubts that its pages state.

    It keeps the pages of each library that has not changed. After a run it needs no results.
    """
    with locked(workspace.html):
        assets = cache(partial(_assets, workspace.kept / asv_pages.CACHE))
        pages = workspace.html / FOLDER
        if not (
            pages.exists() and stamps.holds(pages, now := stamps.of_whole(workspace, [*assets()]))
        ):
            return _build(workspace, assets, after_run)
        for note in () if after_run else stamps.notes_under(pages, now):
            remark(note)
        say(f"\nNothing has changed. {_where(workspace)}")
        return []


def _where(workspace: Workspace) -> str:
    page = workspace.html / "index.html"
    return f"The site is at {page}. Open it, or serve it with `kernreg preview`."


def _build(
    workspace: Workspace, fetch: Callable[[], dict[str, bytes]], after_run: bool
) -> list[str]:
    for name in workspace.history_names():
        with suppress(KernregError):  # which reading it will meet again
            Store(workspace.results / name, name).fold_journals()
    reader = ResultsReader(workspace, published_catalog)
    projects = {each.name: each for each in _projects(reader)}
    whole = Caveats()
    for project in projects.values():
        whole.add(project.caveats)
    for note in () if after_run else whole.notes + whole.pending:
        remark(note)
    measured = [name for name, project in projects.items() if project.timelines]
    # The last site must not stay to vouch for results that can no longer be read.
    if not (measured or ((whole.errors or whole.notes) and (workspace.html / FOLDER).exists())):
        if not after_run:
            whole.raise_errors()
            raise KernregError("There are no results to publish. `kernreg run` measures some.")
        return whole.errors
    if FOLDER in projects:
        raise KernregError(f"The site needs the name {FOLDER}. Rename benchmarks/{FOLDER}.")

    assets = fetch()
    tables, kept = side_by_side(reader, list(projects.values())), []
    for name in measured:
        stamp = stamps.of_library(
            workspace, projects[name], reader.peaks, bool(tables), list(assets)
        )
        project = replace(projects[name], stamp=stamp)
        # `asv publish` may have emptied the second folder since.
        if all(stamps.holds(workspace.html / each, stamp) for each in (project.folder, name)):
            kept.append(project := replace(project, has_graphs=True))
        projects[name] = project if project in kept else _with_graphs(workspace, project, assets)
    write_site(workspace.html, Site(list(projects.values()), tables, reader.peaks, kept))
    _stamp(workspace, [projects[name] for name in measured])
    sound = (not p.catalog.broken and p.has_graphs == bool(p.timelines) for p in projects.values())
    if not whole.errors and all(sound):  # or else it is tried again next time
        stamp = stamps.of_whole(workspace, list(assets))
        stamps.put(workspace.html / FOLDER, stamp, whole.notes + whole.pending)
    say(f"\n{_where(workspace)}")
    return whole.errors


def _stamp(workspace: Workspace, measured: list[Project]) -> None:
    """Mark their pages as current, and delete those of any other library."""
    for folder in stamps.stamped_in(workspace.html):
        if folder.name not in (*(project.name for project in measured), FOLDER):
            discard_folder(folder)
    for project in measured:
        for name in (project.folder, project.name) if project.has_graphs else ():
            stamps.put(workspace.html / name, project.stamp)


def _projects(reader: ResultsReader) -> Iterator[Project]:
    """A library that cannot be read gets a row that says so, and costs no other its pages."""
    workspace = reader.workspace
    for folder in workspace.library_names():
        names = [folder]
        with reader.caveats[folder].collecting_errors():
            names = [each.name for each in workspace.histories([workspace.library(folder)])]
        for name in names:
            project = Project(name, [], [], {})
            with reader.caveats[name].collecting_errors():
                project = library_project(reader, library := workspace.library(name))
                if library.of_commits:
                    reader.caveats[name].notes += Store.of(library).branch.strays()
            yield replace(project, caveats=reader.caveats[name])
    for name, note in orphans(workspace).items():
        yield Project(name, [], [], {}, caveats=Caveats(notes=[note]))


def _with_graphs(workspace: Workspace, project: Project, assets: dict[str, bytes]) -> Project:
    """If asv refuses one library, the rest of the site is still worth having."""
    library, folder = workspace.library(project.name), workspace.html / project.name
    asv_pages.require_replaceable(folder)
    with drafting(workspace.html) as draft:
        graphs = draft / project.name
        try:
            Store.of(library).prepare_for_asv()
            asv.publish(library, history_file(library), workspace.results_of(library), graphs)
        except KernregError as error:
            discard_folder(folder)
            cause = "They would pass over what cannot be read." if project.caveats.errors else error
            remark(f"asv's graphs of {project.name} are left out. {cause}")
            return project
        asv_pages.adapt(graphs, stored_history(library), assets, project)
        discard_folder(folder)
        graphs.rename(folder)
    return replace(project, has_graphs=True)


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
            f"The pages of {library.name} lack titles, budgets and tables, for its workloads do "
            f"not import here: {reason}"
        )
    return catalog_of(library, specs, problems)


def _assets(cache: Path) -> dict[str, bytes]:
    try:
        return asv_pages.fetch_assets(cache)
    except KernregError as error:
        remark(
            f"asv's graphs will load their scripts from CDNs, for no copies could be had: {error}. "
            f"Publish once where the npm registry is in reach, or copy {cache} from such a machine."
        )
        return {}
