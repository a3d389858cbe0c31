"""A library of the workspace, or a plain asv project, as the site takes it."""

from collections.abc import Callable
from dataclasses import replace

from kernreg.errors import KernregError
from kernreg.history.ranges import History
from kernreg.library import ACKNOWLEDGED, Library
from kernreg.report.shelf import Shelf
from kernreg.results import stock
from kernreg.site.project import Project
from kernreg.site.tables import workload_sheets
from kernreg.text import is_web_address
from kernreg.verdict.acknowledgements import read_acknowledgements
from kernreg.verdict.findings import findings_in


def library_project(shelf: Shelf, library: Library) -> Project:
    if not (timelines := shelf.timelines(library.name)):
        return Project(library.name, [], [], {})
    workloads = shelf.workloads(library.name)
    releases = History.read(library.release_list, library.name).releases
    return Project(
        library.name,
        timelines,
        findings_in(timelines, workloads, read_acknowledgements(library.acknowledged)),
        {str(each.version): f"released {each.uploaded:%Y-%m-%d}" for each in releases},
        workloads,
        {
            (timeline, name): workload_sheets(shelf, timeline, spec)
            for timeline in timelines
            for name, spec in workloads.items()
        },
        library.release_url,
        library.diff_url,
    )


def stock_project(config: stock.Project, remark: Callable[[str], None]) -> Project:
    if not (timelines := stock.stock_timelines(config, remark)):
        raise KernregError(
            f"{config.config} has no results of its current benchmarks. `asv run` measures some."
        )
    # The pages' commands give no path of this machine.
    timelines = [replace(each, options=("--config", config.config.name)) for each in timelines]
    acknowledgements = read_acknowledgements(config.config.with_name(ACKNOWLEDGED))
    prefix = config.commit_url if is_web_address(config.commit_url) else ""
    # GitHub and GitLab have a project's comparisons beside its commits.
    beside = prefix.endswith("/commit/") and prefix.removesuffix("commit/")
    return Project(
        config.name,
        timelines,
        findings_in(timelines, {}, acknowledgements),
        config.subjects(),
        revision_url=prefix and f"{prefix}{{version}}",
        diff_url=f"{beside}compare/{{before}}...{{after}}" if beside else "",
    )
