"""`kernreg regressions`."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernreg.cli.arguments import Commands, add_command, here, named_or_all
from kernreg.cli.verdicts import add_report_options, finish, on_machine
from kernreg.environment.installs import Environments
from kernreg.errors import KernregError
from kernreg.library import ACKNOWLEDGED, Library
from kernreg.measure.catalog import Catalog, matcher
from kernreg.progress import remark
from kernreg.report.findings import Report
from kernreg.report.terminal import Tracker
from kernreg.results.stock import AsvProject, stock_timelines
from kernreg.results.store import Store
from kernreg.results.timeline import Timeline, stored_timelines
from kernreg.verdict.acknowledgements import read_acknowledgements
from kernreg.verdict.findings import Finding, findings_in, worst_first
from kernreg.worker.messages import WorkloadSpec
from kernreg.workspace import Workspace


def register(commands: Commands) -> None:
    summary = "find every change in a history, and say why it happened"
    parser = add_command(commands, "regressions", regressions, summary)
    parser.add_argument("library", nargs="?", help="default: each that has results")
    parser.add_argument("--config", type=Path, metavar="ASV_CONF", help="of any asv project")
    add_report_options(parser)


@dataclass(frozen=True)
class _Source:
    timelines: Sequence[Timeline]
    acknowledged: Path
    workloads: Mapping[str, WorkloadSpec] = field(default_factory=dict)
    """For their budgets."""
    of_commits: bool | None = None
    """Which acknowledgements are meant for it, if it shares their file with another history."""


def regressions(args: argparse.Namespace) -> int:
    if args.config and args.library:
        raise KernregError("Name a library or give --config, and not both.")
    wanted = matcher(args.bench)
    if args.config:
        sources = [_of_config(args.config)]
    else:
        workspace = here()
        histories = workspace.histories(named_or_all(workspace, args.library))
        sources = [_of_library(each, workspace.results_of(each)) for each in histories]
    stored = [timeline for source in sources for timeline in source.timelines]
    if not stored:
        raise KernregError(
            f"{args.config or args.library or 'This workspace'} has no results of its current "
            f"benchmarks. `{'asv' if args.config else 'kernreg'} run` measures some."
        )

    chosen = on_machine(stored, args.machine)
    timelines, findings = [], []
    for source in sources:
        own = [t.only(wanted) for t in source.timelines if t in chosen]
        timelines += [timeline for timeline in own if timeline.tracks]
        findings += _findings(source, own, whole=not (args.bench or args.machine))
    if not timelines:
        raise KernregError(f"No stored case matches {' or '.join(args.bench)}. Widen -b.")
    return finish(Report(timelines, worst_first(findings)), args.format)


def _findings(source: _Source, timelines: Sequence[Timeline], *, whole: bool) -> list[Finding]:
    acknowledgements = read_acknowledgements(source.acknowledged)
    findings = findings_in(timelines, source.workloads, acknowledgements)
    for each in acknowledgements if whole else ():
        used = any(each.covers(c, f.timeline.machine) for f in findings for c in f.changes)
        if not used and source.of_commits in (None, each.is_commit):
            remark(
                f"{source.acknowledged}: no finding at {each.after} matches {each.bench.pattern}"
            )
    return findings


def _of_config(config: Path) -> _Source:
    project = AsvProject.load(config)
    if project.library:
        return _of_library(project.library, project.results)
    return _Source(stock_timelines(project, remark), config.with_name(ACKNOWLEDGED))


def _of_library(library: Library, results: Path) -> _Source:
    store, kind = Store(results, library.name), library.of_commits if library.has_releases else None
    timelines = [each for each in stored_timelines(library, store) if each.tracks]
    if library.of_commits:
        store.name_strays()
    if not timelines:
        return _Source([], library.acknowledged, {}, kind)
    environments = Environments(Workspace.of(library).cache, Tracker())
    workloads = Catalog.discover(library, None, environments).workloads
    return _Source(timelines, library.acknowledged, workloads, kind)
