"""A library of the workspace, or a plain asv project, as the site takes it."""

from dataclasses import replace

from kernreg.addresses import is_web_address
from kernreg.errors import KernregError
from kernreg.history.commits import Commit
from kernreg.history.ranges import Edition
from kernreg.library import ACKNOWLEDGED, Library
from kernreg.privacy import public_link
from kernreg.report.coverage import unclaimed
from kernreg.report.shelf import Shelf
from kernreg.results import stock
from kernreg.results.caveats import Caveats
from kernreg.results.store import stored_history
from kernreg.site.project import Project
from kernreg.site.tables import workload_sheets
from kernreg.verdict.acknowledgements import read_acknowledgements
from kernreg.verdict.findings import findings_in


def library_project(shelf: Shelf, library: Library) -> Project:
    acknowledgements = read_acknowledgements(library.acknowledged)
    shelf.caveats[library.name].add(unclaimed(shelf.stored(library.name), acknowledgements))
    if not (timelines := shelf.timelines(library.name)):
        return Project(library.name, [], [], {})
    workloads = shelf.workloads(library.name)
    editions = stored_history(shelf.workspace, library).editions
    links = (library.release_url, library.diff_url)
    if isinstance(newest := editions[-1], Commit):
        links = _commit_links(newest.home and f"{newest.home}/commit/")
    return Project(
        library.name,
        timelines,
        findings_in(timelines, workloads, acknowledgements),
        {each.name: _about(each) for each in editions},
        workloads,
        {
            (timeline, name): workload_sheets(shelf, timeline, spec)
            for timeline in timelines
            for name, spec in workloads.items()
        },
        *links,
    )


def stock_project(config: stock.AsvProject) -> Project:
    if not (timelines := stock.stock_timelines(config, caveats := Caveats())):
        caveats.require_none()
        raise KernregError(
            f"{config.config} has no results of its current benchmarks. `asv run` measures some."
        )
    # The pages' commands give no path of this machine.
    timelines = [replace(each, options=("--config", config.config.name)) for each in timelines]
    acknowledgements = read_acknowledgements(config.config.with_name(ACKNOWLEDGED))
    revision_url, diff_url = _commit_links(config.commit_url)
    return Project(
        config.name,
        timelines,
        findings_in(timelines, {}, acknowledgements),
        config.subjects(),
        revision_url=revision_url,
        diff_url=diff_url,
        caveats=caveats,
    )


def _about(edition: Edition) -> str:
    return edition.subject if isinstance(edition, Commit) else f"released {edition.date:%Y-%m-%d}"


def _commit_links(prefix: str) -> tuple[str, str]:
    """To a commit, and to a comparison: GitHub and GitLab have those side by side."""
    if not is_web_address(prefix):
        return "", ""
    prefix = public_link(prefix)
    beside = prefix.endswith("/commit/") and prefix.removesuffix("commit/")
    return f"{prefix}{{version}}", f"{beside}compare/{{before}}...{{after}}" if beside else ""
