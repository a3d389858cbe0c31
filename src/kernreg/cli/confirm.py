"""`kernreg confirm`."""

import argparse
from collections.abc import Iterator

from kernreg.cli.arguments import here, named_or_all, open_history
from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.environment.machine import Machine
from kernreg.errors import KernregError
from kernreg.jobs.sweep import Sweep
from kernreg.measure.session import Session
from kernreg.model.caveats import Caveats
from kernreg.model.series import Series
from kernreg.patterns import matcher
from kernreg.publishing.workspace_site import build_site
from kernreg.report.formats.terminal import print_report
from kernreg.report.report import Stored, history_report
from kernreg.results.store import Store
from kernreg.system.terminal import Tracker
from kernreg.text import counted


def confirm(args: argparse.Namespace) -> int:
    workspace, caveats, machine = here(), Caveats(), Machine.detect(args.machine)
    libraries: dict[str, Stored] = {}
    measured = False
    for library, series in _stored_series(workspace, args, machine, caveats):
        timelines, _, own = libraries.setdefault(library.name, Stored([], [], Caveats()))
        with own.collecting_errors(), Tracker() as tracker:
            session = Session(library, machine, tracker, args.bench)
            job = Sweep(session, open_history(workspace, library), tracker)
            job.sink.begin(series)
            suspects = job.suspects()
            tracker.say(f"{library.name} on {series}: {counted(len(suspects), 'suspect')}")
            if suspects and not args.dry_run:
                if job.planner.series != series:
                    raise KernregError(
                        f"The suspects of {library.name} on {series} cannot be confirmed, since "
                        f"this host now measures as {job.planner.series}. Use the Python and the "
                        "stack that measured them."
                    )
                own.errors += job.confirm()
                measured = True
            timelines = [*timelines, *(t for t in job.timelines() if t.tracks)]
            libraries[library.name] = Stored(timelines, job.acknowledgements, own)
            own.add(job.sink.store.caveats())
            own.add(Caveats(job.session.catalog.errors))
    report = history_report(libraries.values(), caveats, matcher(args.bench))
    if not (any(stored.timelines for stored in libraries.values()) or caveats.errors):
        raise KernregError(
            f"No such results are stored for this machine, {machine.name}, and a suspect is "
            "confirmed where it was measured. `kernreg list` shows the machines that have results."
        )
    print_report(report, in_full=args.all, spare=2)
    if measured and not args.no_publish:
        Caveats(build_site(workspace, after_run=True)).raise_errors()
    return report.status


def _stored_series(
    workspace: Workspace, args: argparse.Namespace, machine: Machine, caveats: Caveats
) -> Iterator[tuple[Library, Series]]:
    """Yield each series of this machine, with its library as that series was built."""
    if args.repo and not args.library:
        raise KernregError("--repo goes with a library. Name one, or drop --repo.")
    libraries = named_or_all(workspace, args, caveats)
    named = [libraries[0].commits(args.repo)] if args.repo else workspace.histories(libraries)
    for library in named:
        store = Store.of(library)
        records = (store.read(path) for path in store.paths() if path.parent.name == machine.name)
        for series in dict.fromkeys(record.series for record in records if record):
            yield library.built_from(series.build).overridden(series.overrides), series
