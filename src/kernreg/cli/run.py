"""`kernreg run`."""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext

from kernreg.cli.arguments import conclude, here, open_history, selection
from kernreg.config.library import Library
from kernreg.environment.machine import Machine
from kernreg.errors import Fault, KernregError
from kernreg.history.ranges import History
from kernreg.history.repository import Repository
from kernreg.jobs.planner import twins_among
from kernreg.jobs.ray.cluster import Cluster
from kernreg.jobs.sweep import NEW, Sweep
from kernreg.measure.session import Session
from kernreg.model.caveats import Caveats
from kernreg.model.record import Record
from kernreg.model.revision import Revision
from kernreg.model.series import check_name
from kernreg.patterns import matcher
from kernreg.publishing.workspace_site import build_site
from kernreg.report.formats.screen import Block
from kernreg.report.formats.terminal import print_report, run_blocks
from kernreg.report.report import Stored, history_report
from kernreg.report.summary import problems
from kernreg.system.terminal import Tracker, remark, say
from kernreg.text import counted, some


def run(args: argparse.Namespace) -> int:
    workspace = here()
    library, spec = selection(workspace, args)
    if args.machine is not None:
        check_name(args.machine)
    if args.dry_run and args.ray is not None:
        raise KernregError("--dry-run plans for this machine. Drop it, or drop --ray.")
    history = open_history(workspace, library)
    source = _tags_of(history, library) if args.tags else history
    named = [] if spec.upper() == NEW else source.select(spec)

    tracker = Tracker()
    joining = nullcontext() if args.ray is None else Cluster.connect(args.ray, tracker)
    with tracker, joining as cluster:
        machine = cluster.machine(args.machine) if cluster else Machine.detect(args.machine)
        session = Session(library, machine, tracker, args.bench, named)
        job = Sweep(session, history, tracker, cluster, force=args.force)
        revisions = named or job.since_last(source)
        revisions = revisions[:: -args.every][::-1]
        if args.dry_run:
            return _tell_plan(job, revisions)
        undone = Caveats(job.measure(revisions))
        if not args.no_confirm:
            undone.errors += job.confirm(revisions)

    printed = _report(job, revisions, undone, args.all)
    if not args.no_publish:
        with undone.collecting_errors():
            undone.errors += [e for e in build_site(workspace, after_run=True) if e not in printed]
    undone.raise_errors()
    return 2 if printed else 0


class _Tags(History):
    """The history that --tags selects from."""

    def unknown(self, name: str) -> KernregError:
        return KernregError(f"With --tags, name HEAD or a tag that is a version, not {name!r}.")


def _tags_of(history: History | Repository, library: Library) -> History:
    if not isinstance(history, Repository):
        raise KernregError(
            f"--tags goes with a repository. Add --repo, or name {library.commits().name}."
        )
    if not history.tags:
        raise KernregError(
            f"{history} has no tag that is a version. Fetch its tags, or drop --tags."
        )
    return _Tags(library.name, history.tags)


def _tell_plan(job: Sweep, revisions: Sequence[Revision]) -> int:
    library, catalog, due = job.session.library, job.session.catalog, job.due(revisions)
    total = counted(len(revisions), library.kind)
    what = f"{library.name} with {library.overrides}" if library.overrides else library.name
    twins = twins_among(job.session, revisions)
    say(f"{what} on {job.session.machine.name}: {len(due.keys() - twins)} of {total} to measure")
    for revision, cases in due.items():
        names = some(dict.fromkeys(case.workload for case in cases))
        plan = f"{counted(len(cases), 'case')} of {names or 'no workload yet'}"
        if revision in twins:
            plan = f"takes the results of {twins[revision].label}, which has the same files"
        say(f"  {revision.label}: {plan}")
    caveats = job.sink.store.caveats()
    if names := some(spec.name for spec in catalog.by_version):
        caveats.notes.append(f"Once installed, each version may list more cases of {names}.")
    caveats.notes += catalog.left_out
    caveats.add(Caveats(catalog.errors))
    return conclude(caveats)


def _report(job: Sweep, revisions: Sequence[Revision], undone: Caveats, in_full: bool) -> list[str]:
    """Print the report and return the errors in it. Add to `undone` what went unmeasured."""
    sink, catalog = job.sink, job.session.catalog
    if strays := job.strays(revisions):
        remark(
            f"The history and the site keep to {job.history.branch}, and leave out "
            f"{counted(len(strays), 'commit')} of this run. `kernreg compare` takes any commit."
        )
    stored = Stored(job.timelines(revisions), job.acknowledgements, sink.store.caveats())
    caveats = Caveats(notes=catalog.left_out)
    report = history_report([stored], caveats, matcher(job.patterns), revisions)
    results: list[Block] = []
    cases = catalog.select(job.patterns)
    told = {entry.lead.now.reason for answer in report.answers for entry in answer.listed}
    for series in sink.series:
        written = job.writable(revisions, series.machine_name)
        records = [sink.outcome(revision, series).only(cases) for revision in written]
        results += run_blocks(records, problems(records, told))
        undone.errors += _not_done(records)
    print_report(report, in_full=in_full, results=results, spare=4)
    return caveats.errors


def _not_done(records: Sequence[Record]) -> Iterator[str]:
    """Yield the errors of a run. A library's failure is one only if all of its release failed."""
    if broken := [str(record.revision) for record in records if record.broken]:
        yield f"Nothing could be measured of {', '.join(broken)}, for the reasons above."
    others = (record.measurements.values() for record in records if not record.broken)
    faults = Counter(result.fault for results in others for result in results)
    for fault in (Fault.WORKLOAD, Fault.MACHINE):
        if faults[fault]:
            count = counted(faults[fault], "case")
            yield f"{count} went unmeasured, by the {fault}'s fault. The next run tries again."
