"""`kernreg publish` and `kernreg preview`."""

import argparse
import contextlib
import functools
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from kernreg.asv_plugin import commands as asv
from kernreg.asv_plugin import pages as asv_pages
from kernreg.cli.arguments import Commands, add_command, here
from kernreg.environment.installation import Installation
from kernreg.errors import KernregError
from kernreg.files import locked
from kernreg.library import Library
from kernreg.measure.catalog import describe, suite_of
from kernreg.progress import remark
from kernreg.report.shelf import Shelf
from kernreg.report.terminal import say
from kernreg.results import stock
from kernreg.results.caveats import Caveats
from kernreg.results.definitions import Workloads
from kernreg.results.store import Store, history_file, orphans, stored_history
from kernreg.site.build import write_site
from kernreg.site.project import FOLDER, Project
from kernreg.site.sources import library_project, stock_project
from kernreg.site.tables import side_by_side
from kernreg.worker.messages import Problem
from kernreg.workspace import Workspace

_STOCK_HTML = "kernreg-html"


def register(commands: Commands) -> None:
    parser = add_command(commands, "publish", publish, "build the site in html/ from results/")
    parser.add_argument(
        "--config",
        type=Path,
        metavar="ASV_CONF",
        help=f"build it for any asv project, in {_STOCK_HTML}/ beside its config",
    )
    parser = add_command(commands, "preview", preview, "serve the site on loopback")
    parser.add_argument("-p", "--port", type=int, default=8080, help="0 takes any free port")


def publish(args: argparse.Namespace) -> int:
    config = args.config and stock.AsvProject.load(args.config)
    if config and not config.library:
        project = stock_project(config)
        for note in project.caveats.notes:
            remark(note)
        say(f"The site is at {write_site(args.config.with_name(_STOCK_HTML), [project])}.")
        doubts = project.caveats.doubts
    else:
        doubts = build_site(Workspace.of(config.library) if config and config.library else here())
    Caveats(doubts).require_none()
    return 0


def build_site(workspace: Workspace, *, required: bool = True) -> list[str]:
    """Returns the doubts that its pages state. With no results, it raises if `required`."""
    with locked(workspace.html):
        return _build(workspace, required)


def _build(workspace: Workspace, required: bool) -> list[str]:
    shelf = Shelf(workspace, _workloads)
    projects = {each.name: each for each in _projects(shelf)}
    whole = Caveats()
    for project in projects.values():
        whole.add(project.caveats)
    for note in whole.notes + whole.pending if required else ():
        remark(note)
    measured = [name for name, project in projects.items() if project.timelines]
    # The last site must not stay to vouch for results that can no longer be read.
    if not (measured or ((whole.doubts or whole.notes) and (workspace.html / FOLDER).exists())):
        if required:
            whole.require_none()
            raise KernregError("There are no results to publish. `kernreg run` measures some.")
        return whole.doubts
    if FOLDER in projects:
        raise KernregError(f"The site needs the name {FOLDER}. Rename benchmarks/{FOLDER}.")

    assets = _assets(workspace.cache / "npm")
    for name in measured:
        projects[name] = _with_graphs(workspace, projects[name], assets)
    tables = side_by_side(shelf, list(projects.values()))
    page = write_site(workspace.html, list(projects.values()), tables, shelf.peaks)
    say(f"\nThe site is at {page}. Open it, or serve it with `kernreg preview`.")
    return whole.doubts


def _projects(shelf: Shelf) -> Iterator[Project]:
    """A library that cannot be read gets a row that says so, and costs no other its pages."""
    workspace = shelf.workspace
    for folder in workspace.library_names():
        names = [folder]
        with shelf.caveats[folder].going_on():
            names = [each.name for each in workspace.histories([workspace.library(folder)])]
        for name in names:
            project = Project(name, [], [], {})
            with shelf.caveats[name].going_on():
                project = library_project(shelf, library := workspace.library(name))
                if library.of_commits:
                    shelf.caveats[name].notes += Store.of(workspace, library).strays()
            yield replace(project, caveats=shelf.caveats[name])
    for name, note in orphans(workspace).items():
        yield Project(name, [], [], {}, caveats=Caveats(notes=[note]))


def _with_graphs(workspace: Workspace, project: Project, assets: dict[str, bytes]) -> Project:
    """If asv refuses one library, the rest of the site is still worth having."""
    library, folder = workspace.library(project.name), workspace.html / project.name
    try:
        Store.of(workspace, library).require_whole()
        asv.publish(
            library, history_file(workspace, library), workspace.results_of(library), folder
        )
    except KernregError as error:
        shutil.rmtree(folder, ignore_errors=True)
        cause = "They would pass over what cannot be read." if project.caveats.doubts else error
        remark(f"asv's graphs of {project.name} are left out. {cause}")
        return project
    asv_pages.adapt(folder, project, stored_history(workspace, library), assets)
    return replace(project, has_graphs=True)


def _workloads(library: Library) -> Workloads:
    """Publishing installs nothing, so it does without workloads that do not import here."""
    answer = describe(suite_of(library), None, Installation(Path(sys.executable)))
    if isinstance(answer, Problem):
        remark(
            f"The pages of {library.name} lack titles, budgets and tables, for its workloads do "
            f"not import here: {answer.reason}"
        )
        return {}
    return {spec.name: spec for spec in answer}


def _assets(cache: Path) -> dict[str, bytes]:
    try:
        return asv_pages.fetch_assets(cache)
    except KernregError as error:
        remark(
            f"asv's graphs will load their scripts from CDNs, for no copies could be had: {error}. "
            f"Publish once where the npm registry is in reach, or copy {cache} from such a machine."
        )
        return {}


def preview(args: argparse.Namespace) -> int:
    workspace = here()
    if not (workspace.html / "index.html").exists():
        for doubt in build_site(workspace):
            remark(doubt)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=str(workspace.html))
    try:
        server = ThreadingHTTPServer(("127.0.0.1", args.port), handler)
    except (OSError, OverflowError) as error:
        raise KernregError(f"Cannot serve on port {args.port} ({error}). Try --port 0.") from None
    with server, contextlib.suppress(KeyboardInterrupt):
        print(f"Serving at http://127.0.0.1:{server.server_port}/ (Ctrl-C stops)", flush=True)
        server.serve_forever()
    return 0
