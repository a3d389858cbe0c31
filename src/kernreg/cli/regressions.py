"""`kernreg regressions`."""

import argparse

from kernreg.cli.arguments import here, named_or_all
from kernreg.cli.verdicts import finish
from kernreg.config.acknowledgements import read_acknowledgements
from kernreg.errors import KernregError
from kernreg.jobs.sources import Source, library_source, on_machine, project_source
from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Outcome
from kernreg.model.timeline import Timeline
from kernreg.patterns import matcher
from kernreg.report.coverage import unmatched
from kernreg.report.report import Stored, history_report
from kernreg.results.plain_asv import AsvProject


def regressions(args: argparse.Namespace) -> int:
    if args.config and args.library:
        raise KernregError("Name a library or give --config, and not both.")
    if args.config and (args.model or args.tp or args.params):
        raise KernregError("--model and --param go with a library. Name one in place of --config.")
    wanted, caveats = matcher(args.bench), Caveats()
    sources = _sources(args, caveats)
    stored = [timeline for source, _ in sources for timeline in source.timelines]
    chosen, libraries = on_machine(stored, args.machine), []
    for source, own in sources:
        entries, timelines = [], []
        with own.collecting_errors():
            entries = read_acknowledgements(source.acknowledged)
        with own.collecting_errors():
            notes = [*unmatched(source.acknowledged, entries, source.timelines, source.of_commits)]
            own.notes += () if args.bench or args.machine else notes
            # A GPU keeps all of its series, so that -b cannot change which version is its newest.
            narrowed = [t.only(wanted) for t in source.timelines if t in chosen]
            machines = {timeline.machine for timeline in narrowed if timeline.tracks}
            timelines = [timeline for timeline in narrowed if timeline.machine in machines]
        libraries.append(Stored(timelines, entries, own))

    report = history_report(libraries, caveats, wanted)
    matching = [timeline for library in libraries for timeline in library.timelines]
    if not (stored or caveats.errors):
        raise KernregError(
            f"{args.config or args.library or 'This workspace'} has no results of its current "
            f"benchmarks. `{'asv' if args.config else 'kernreg'} run` measures some."
        )
    if not (matching or caveats.errors):
        raise KernregError(f"No stored case matches {' or '.join(args.bench)}. Widen -b.")
    if not (caveats.errors or caveats.pending or any(map(_has_run, matching))):
        caveats.errors.append(
            "Nothing is known, because every case was skipped or is retired. Measure the present "
            "workloads on a machine that can run them."
        )
    return finish(report, args)


def _has_run(timeline: Timeline) -> bool:
    tracks = (track for case, track in timeline.tracks.items() if not timeline.is_retired(case))
    return any(point.outcome is not Outcome.SKIPPED for track in tracks for point in track)


def _sources(args: argparse.Namespace, caveats: Caveats) -> list[tuple[Source, Caveats]]:
    """Return each history with its own caveats. If it is unreadable, say so in `caveats`."""
    if args.config:
        return [(project_source(AsvProject.load(args.config), own := Caveats(), args.bench), own)]
    workspace, sources = here(), []
    for library in workspace.histories(named_or_all(workspace, args, caveats)):
        with caveats.collecting_errors():
            sources.append((library_source(library, own := Caveats(), args.bench), own))
    return sources
