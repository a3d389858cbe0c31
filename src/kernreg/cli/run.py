"""`kernreg run`."""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext

from kernreg.cli.arguments import conclude, here, open_history, selection
from kernreg.cli.publishing import build_site
from kernreg.config.library import Library
from kernreg.environment.machine import Machine
from kernreg.errors import Fault, KernregError
from kernreg.history.ranges import History
from kernreg.history.repository import Repository
from kernreg.jobs.planner import Planner, twins_among
from kernreg.jobs.ray.cluster import Cluster
from kernreg.jobs.run import NEW, Run
from kernreg.jobs.sink import StoreSink
from kernreg.measure.session import Session
from kernreg.model.caveats import Caveats
from kernreg.model.record import Record
from kernreg.model.revision import Revision
from kernreg.model.series import check_name
from kernreg.patterns import matcher
from kernreg.report import outputs
from kernreg.report.coverage import notes_on, unclaimed
from kernreg.report.formats.terminal import print_answers, print_findings, print_results
from kernreg.report.report import Report
from kernreg.report.summary import problems
from kernreg.results.store import Store
from kernreg.results.timelines import stored_timelines
from kernreg.system.terminal import Tracker, remark, say
from kernreg.text import counted, some
from kernreg.verdict.findings import findings_in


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
    sink = StoreSink(Store.of(library), library, force=args.force)

    tracker = Tracker()
    joining = nullcontext() if args.ray is None else Cluster.connect(args.ray, tracker)
    with tracker, joining as cluster:
        machine = cluster.machine(args.machine) if cluster else Machine.detect(args.machine)
        session = Session(library, machine, tracker)
        session.named = named
        job = Run(Planner(session, sink, tracker.say), history, args.bench)
        revisions = named or job.since_last(source, here=not cluster)
        revisions = revisions[:: -args.every][::-1]
        if args.dry_run:
            return _tell_plan(job, revisions)
        ending = Caveats(job.measure(revisions, cluster, tracker))

    doubts = _report(job, revisions, ending)
    if not args.no_publish:
        with ending.going_on():
            ending.doubts += [d for d in build_site(workspace, after_run=True) if d not in doubts]
    ending.require_none()
    return 2 if doubts else 0


class _Tags(History):
    def unknown(self, name: str) -> KernregError:
        return KernregError(
            f"With --tags, name a tag that is a version, or HEAD, and not {name!r}."
        )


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


def _tell_plan(job: Run, revisions: Sequence[Revision]) -> int:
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
    caveats.add(Caveats(catalog.doubts))
    return conclude(caveats)


def _report(job: Run, revisions: Sequence[Revision], ending: Caveats) -> list[str]:
    """Returns the doubts that it has printed. `ending` gains what the run has left undone."""
    sink, catalog, wanted = job.sink, job.session.catalog, matcher(job.patterns)
    stored = stored_timelines(job.session.library, sink.store, _commits_to(job, revisions))
    timelines = [timeline.only(wanted) for timeline in stored if timeline.series in sink.series]
    history = findings_in(timelines, catalog.workloads, job.acknowledgements)
    findings = [finding for finding in history if finding.concerns(revisions)]
    cases, told = catalog.select(job.patterns), {each.lead.now.reason for each in findings}
    caveats = sink.store.caveats()
    caveats.add(unclaimed(timelines, job.acknowledgements))
    caveats.notes += (*catalog.left_out, *notes_on(timelines, wanted))
    caveats.notes += (note for each in timelines for note in outputs.over_history(each, revisions))
    print_answers(report := Report(timelines, findings, caveats=caveats, history=history))
    for series in sink.series:
        whole = job.open(revisions, series.machine_name)
        asked = [sink.outcome(revision, series).only(cases) for revision in whole]
        print_results(asked, problems(asked, told))
        ending.doubts += _not_done(asked)
    print_findings(report, every_case=True)
    return caveats.doubts


def _commits_to(job: Run, revisions: Sequence[Revision]) -> list[Revision] | None:
    """None for the tracked branch, unless this run has left it."""
    listed = set(job.sink.store.branch.commits())
    strays = [each for each in revisions if each not in listed and not each.tag]
    if not (strays and isinstance(job.history, Repository)):
        return None
    remark(
        f"The history and the site keep to {job.history.branch}, and leave out "
        f"{counted(len(strays), 'commit')} of this run. `kernreg compare` takes any."
    )
    return job.history.branch_commits(strays[-1].commit)


def _not_done(asked: Sequence[Record]) -> Iterator[str]:
    """A failure of the library's is a result, unless nothing else came of its release."""
    if broken := [str(record.revision) for record in asked if record.broken]:
        yield f"Nothing could be measured of {', '.join(broken)}, for the reasons above."
    faults = Counter(
        each.fault for record in asked if not record.broken for each in record.measurements.values()
    )
    for fault in (Fault.WORKLOAD, Fault.MACHINE):
        if faults[fault]:
            count = counted(faults[fault], "case")
            yield f"{count} went unmeasured, by the {fault}'s fault. The next run tries again."
