"""`kernreg regressions`."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kernreg.cli.arguments import described, here, named_or_all
from kernreg.cli.verdicts import finish, on_machine
from kernreg.config.acknowledgements import read_acknowledgements
from kernreg.config.library import ACKNOWLEDGED, Library
from kernreg.errors import KernregError
from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Outcome
from kernreg.model.specs import Workloads
from kernreg.model.timeline import Timeline
from kernreg.patterns import matcher
from kernreg.report import outputs
from kernreg.report.coverage import notes_on, unclaimed, unmatched
from kernreg.report.report import Report
from kernreg.results.plain_asv import AsvProject, plain_asv_timelines
from kernreg.results.store import Store
from kernreg.results.timelines import stored_timelines
from kernreg.system.terminal import remark
from kernreg.verdict.findings import Finding, findings_in, worst_first


class _Source(NamedTuple):
    timelines: Sequence[Timeline]
    acknowledged: Path
    workloads: Workloads
    """For their budgets."""
    of_commits: bool | None = None
    """Which acknowledgements are meant for it, if it shares their file with another history."""


def regressions(args: argparse.Namespace) -> int:
    if args.config and args.library:
        raise KernregError("Name a library or give --config, and not both.")
    if args.config and (args.model or args.tp or args.params):
        raise KernregError("--model and --param go with a library. Name one in place of --config.")
    wanted, caveats = matcher(args.bench), Caveats()
    sources = _sources(args, caveats)
    stored = [timeline for source in sources for timeline in source.timelines]
    if not (stored or caveats.doubts):
        raise KernregError(
            f"{args.config or args.library or 'This workspace'} has no results of its current "
            f"benchmarks. `{'asv' if args.config else 'kernreg'} run` measures some."
        )

    chosen = on_machine(stored, args.machine) if stored else []
    timelines, findings = [], []
    for source in sources:
        own = [t.only(wanted) for t in source.timelines if t in chosen]
        with caveats.going_on():
            findings += _findings(source, own, caveats, whole=not (args.bench or args.machine))
            timelines += [timeline for timeline in own if timeline.tracks]
    if not (timelines or caveats.doubts):
        raise KernregError(f"No stored case matches {' or '.join(args.bench)}. Widen -b.")
    caveats.notes += notes_on(timelines, wanted)
    caveats.notes += (note for each in timelines for note in outputs.over_history(each))
    if not (caveats.doubts or caveats.pending or any(map(_has_run, timelines))):
        caveats.doubts.append(
            "Nothing is known, for each of these cases was skipped or is retired. Measure what "
            "the workloads have now, on a machine that can run them."
        )
    report = Report(timelines, worst_first(findings), caveats=caveats)
    return finish(report, args.format, every_case=args.all)


def _has_run(timeline: Timeline) -> bool:
    tracks = (track for case, track in timeline.tracks.items() if not timeline.retires(case))
    return any(point.outcome is not Outcome.SKIPPED for track in tracks for point in track)


def _findings(
    source: _Source, timelines: Sequence[Timeline], caveats: Caveats, *, whole: bool
) -> list[Finding]:
    acknowledgements = []
    with caveats.going_on():
        acknowledgements = read_acknowledgements(source.acknowledged)
    caveats.add(unclaimed(timelines, acknowledgements))
    findings = findings_in(timelines, source.workloads, acknowledgements)
    for note in (
        unmatched(source.acknowledged, acknowledgements, findings, source.of_commits)
        if whole
        else ()
    ):
        remark(note)
    return findings


def _sources(args: argparse.Namespace, caveats: Caveats) -> list[_Source]:
    if not args.config:
        workspace = here()
        libraries = workspace.histories(named_or_all(workspace, args, caveats))
        histories = [(each, workspace.results_of(each)) for each in libraries]
    elif (project := AsvProject.load(args.config)).library:
        histories = [(project.library, project.results)]
    else:
        acknowledged = args.config.with_name(ACKNOWLEDGED)
        return [_Source(plain_asv_timelines(project, caveats), acknowledged, {})]
    sources = []
    for library, results in histories:
        with caveats.going_on():
            sources.append(_of_library(library, results, caveats, args.bench))
    return sources


def _of_library(
    library: Library, results: Path, caveats: Caveats, patterns: Sequence[str]
) -> _Source:
    store, kind = Store(results, library.name), library.of_commits if library.has_releases else None
    if store.paths():
        store.claim(described(library, caveats, patterns))
    timelines = [each for each in stored_timelines(library, store) if each.tracks]
    caveats.add(store.caveats())
    caveats.notes += store.branch.strays() if library.of_commits else []
    return _Source(timelines, library.acknowledged, store.catalog.workloads, kind)
