"""Verdicts on two versions, from stored results or measured now, for `compare` and `explain`."""

import argparse
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace

from kernreg.addresses import is_remote
from kernreg.cli.arguments import described, open_history
from kernreg.cli.parser import ROUNDS
from kernreg.cli.verdicts import on_machine
from kernreg.config.acknowledgements import read_acknowledgements
from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.environment.machine import Machine
from kernreg.environment.overrides import overrides_of
from kernreg.errors import KernregError
from kernreg.history.repository import Repository
from kernreg.jobs.blame import Blamer
from kernreg.jobs.pairs import Pairs
from kernreg.measure.session import Session
from kernreg.model.catalog import Catalog
from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Case
from kernreg.model.record import Record
from kernreg.model.revision import WORKTREE, Revision
from kernreg.model.timeline import Timeline
from kernreg.patterns import matcher
from kernreg.report import coverage, outputs
from kernreg.report.coverage import comparable, left_out
from kernreg.results.branch import stored_history
from kernreg.results.store import Store
from kernreg.results.timelines import repo_option, stored_timelines
from kernreg.system.terminal import Tracker, remark
from kernreg.verdict.changes import Change
from kernreg.verdict.compare import Judge, unsure_cases
from kernreg.verdict.findings import Finding, group, worst_first

Judged = dict[Timeline, list[Change]]


class NotStored(KernregError):
    """The two versions have no stored case in common."""


def findings_of(library: Library, judged: Judged, caveats: Caveats) -> list[Finding]:
    acknowledgements = read_acknowledgements(library.acknowledged)
    for timeline, changes in judged.items():
        caveats.add(Caveats(notes=list(outputs.between_versions(timeline, changes))))
    return worst_first(
        finding
        for timeline, changes in judged.items()
        for finding in group(timeline, changes, acknowledgements)
    )


def revisions_of(
    workspace: Workspace, library: Library, args: argparse.Namespace
) -> list[Revision]:
    sides = list(map(overrides_of, (args.base_with, args.head_with)))
    for each in sides:
        library.overridden(each)  # which refuses the library itself
    named = _named(workspace, library, args)
    return [replace(each, overrides=own) for each, own in zip(named, sides, strict=True)]


def _named(workspace: Workspace, library: Library, args: argparse.Namespace) -> list[Revision]:
    """Stored commits are compared without their repository, unless that is at hand."""
    at_hand = args.measure or (library.location and not is_remote(library.location)) or args.repo
    history = open_history(workspace, library) if at_hand else stored_history(library)
    if not (args.measure and isinstance(history, Repository) and history.is_checkout):
        head = args.head or (args.base if args.base_with or args.head_with else None)
        if head is None or WORKTREE in (args.base.upper(), head.upper()):
            raise KernregError(
                "Name a second version or commit. Uncommitted changes take --measure, and a "
                "checkout as --repo."
            )
        return [history.resolve(args.base), history.resolve(head)]
    head = args.head or (WORKTREE if history.has_changes else "HEAD")
    if head.upper() == "HEAD" and history.has_changes:
        remark("Uncommitted changes are not measured. To take them in, leave out HEAD.")
    return [history.resolve(args.base), history.resolve(head)]


def measured(
    library: Library, revisions: Sequence[Revision], args: argparse.Namespace, caveats: Caveats
) -> Judged:
    machine, (base, head) = Machine.detect(), revisions
    if args.machine and args.machine.lower() != machine.name.lower():
        raise KernregError(f"--measure runs on this machine, {machine.name}. Drop --machine.")
    with Tracker() as tracker:
        session = Session(library, machine, tracker)
        pairs = Pairs(session, revisions, args.bench, args.rounds or ROUNDS)
        pairs.budgeted = session.catalog.workloads
        caveats.doubts += session.catalog.doubts
        caveats.notes += session.catalog.left_out
        changes = pairs.judge(base, head, pairs.cases, unsure_cases)
        changes = Blamer(pairs, base, head).blamed(changes)
        if base.name != head.name and session.content(base) == session.content(head):
            tracker.say(f"{base} and {head} differ in no file that their build takes.")
        return {pairs.timeline: changes}


def stored(
    library: Library, revisions: Sequence[Revision], args: argparse.Namespace, caveats: Caveats
) -> Judged:
    store, wanted = Store.of(library), matcher(args.bench)
    catalog = store.claim(described(library, caveats, args.bench))

    def run(options: Sequence[str]) -> str:
        words = [library.name, ",".join(each.label for each in revisions), *options]
        return f"`kernreg run {shlex.join(words)}`"

    timelines = stored_timelines(library, store)
    caveats.add(store.caveats())
    pairs, places, acknowledgements = {}, [], read_acknowledgements(library.acknowledged)
    for timeline in on_machine(timelines, args.machine) if timelines else ():
        series = timeline.series
        if timeline.unclaimed:
            caveats.add(coverage.unclaimed([timeline.only(wanted)], acknowledgements, revisions[1]))
        elif series and (not args.build or series.build is library.build):
            if timeline is not _best_for(revisions, timeline, timelines):
                continue
            if not all(all(store.all_of(each, series.machine_name)) for each in revisions):
                continue
            base, head = (_matching(store.get(r, series), wanted, catalog) for r in revisions)
            places += [f"{r.revision.label} on {series}" for r in (base, head) if r.measurements]
            if (
                series.overrides == library.overrides
                and base.measurements.keys() & head.measurements.keys()
            ):
                pairs[timeline] = comparable(timeline, base, head, run(timeline.options))
                caveats.notes += left_out(timeline, base, head, wanted, run(timeline.options))
    if not (pairs or caveats.doubts):
        others = any(t.series and t.series.overrides != library.overrides for t in timelines)
        hint = " --with chooses among the stored stacks." * others
        asked = (*repo_option(library), *library.overrides.options(), *library.shaping.options)
        raise NotStored(
            f"No case is stored for both {revisions[0]} and {revisions[1]} with one machine, "
            f"timer, build and stack, and kernreg does not compare across those. Stored: "
            f"{'; '.join(places) or 'neither'}. Add --measure, or run {run(asked)}.{hint}"
        )

    tests = sum(len(head.measurements) for _, head in pairs.values())
    if pairs and not (tests or caveats.doubts):
        raise KernregError(" ".join([*caveats.notes, "Nothing is left to compare. Add --measure."]))
    return {t: Judge(t, catalog.workloads, tests).changes(*pair) for t, pair in pairs.items()}


def _best_for(revisions: Sequence[Revision], one: Timeline, all_: Sequence[Timeline]) -> Timeline:
    """Of a series' branch and its tags, that which holds more of the two."""
    kin = (each for each in all_ if each.series == one.series and not each.unclaimed)
    return max(kin, key=lambda each: sum(r in each.details for r in revisions))


def _matching(record: Record, wanted: Callable[[Case], bool], catalog: Catalog) -> Record:
    return record.only(c for c in record.measurements if wanted(c) and catalog.concerns(c))
