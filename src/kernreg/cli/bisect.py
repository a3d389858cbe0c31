"""`kernreg bisect`."""

import argparse
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from kernreg.cli.arguments import chosen_library, here, open_history
from kernreg.cli.programs import for_a_program, program_of
from kernreg.config.library import ACKNOWLEDGED, Library
from kernreg.environment.machine import Machine
from kernreg.errors import KernregError
from kernreg.history.ranges import History
from kernreg.history.repository import Repository
from kernreg.jobs.checkpoint import Checkpoint
from kernreg.jobs.pairs import Pairs, SideBySide
from kernreg.jobs.program_sides import LibrarySides
from kernreg.jobs.programs import ProgramPairs
from kernreg.jobs.search import Search
from kernreg.measure.session import Session
from kernreg.model.caveats import Caveats
from kernreg.model.revision import WORKTREE, Revision
from kernreg.model.timeline import Timeline
from kernreg.report import bisection as words
from kernreg.report.formats.terminal import print_report
from kernreg.report.program_report import program_report
from kernreg.report.report import Report
from kernreg.system import cleanup
from kernreg.system.files import contents, digest
from kernreg.system.terminal import Tracker, remark, say
from kernreg.text import counted, printable
from kernreg.verdict.changes import Verdict
from kernreg.verdict.findings import Finding


def bisect(args: argparse.Namespace) -> int:
    workspace, program = here(), program_of(args)
    library = for_a_program(chosen_library(workspace, args.library, args), args)
    history = open_history(workspace, library)
    revisions = _revisions(history, args.good, args.bad)
    with Tracker() as tracker, cleanup.scratch() as scratch:
        ends, caveats = (revisions[0], revisions[-1]), Caveats()
        session = Session(library, Machine.detect(), tracker, args.bench, ends)
        pairs: SideBySide
        if program:
            pairs = ProgramPairs(program, LibrarySides(session), args.rounds, tracker, scratch)
        else:
            pairs = Pairs(session, history, ends, args.rounds)
            caveats = Caveats(session.catalog.errors, session.catalog.left_out)
        report = partial(_report, pairs.timeline, caveats)
        key = _key(library, pairs, revisions)
        checkpoint = Checkpoint(workspace.kept / "bisections" / f"{key}.json")
        search = Search(pairs, session.content, revisions, checkpoint, tracker.say)
        if checkpoint.symptom:
            tracker.say(f"Resuming after {counted(checkpoint.measured, 'step')}")
        findings = [] if checkpoint.symptom else search.ends()
        if not (symptom := checkpoint.symptom):
            return _nothing_to_do(report(findings), revisions, args.all)
        tracker.say(words.opening(symptom, revisions[-1]))
        answer = search.narrow(symptom)

    checkpoint.close()
    found = answer.confirmed and len(answer.candidates) == 1
    conclusion = [*words.conclusion(history, pairs.timeline, checkpoint.measured, answer)]
    # The answer comes first for a reader, and last for a script.
    say("\n".join(map(printable, conclusion[-1:] if found else conclusion)))
    print_report(report(answer.findings), in_full=args.all)
    say("\n".join(map(printable, ("", *words.remarks(symptom, answer), *conclusion))))
    return 1 if found else 2


def _revisions(history: History | Repository, good_name: str, bad_name: str) -> list[Revision]:
    """Return the revisions from the good end to the bad one, both included."""
    good, bad = history.resolve(good_name), history.resolve(bad_name)
    if WORKTREE in (good.commit, bad.commit):
        raise KernregError("A bisection runs between two commits. Commit the changes first.")
    after = history.between(good, bad)
    starts = history.parents(after[0]) if after and isinstance(history, Repository) else [good]
    if not (after and starts):
        raise KernregError(
            f"{bad} does not come after {good}. Name the good end first, and then a later one "
            "of the same history."
        )
    if starts[0] != good:
        remark(f"{good} is on another branch. The good end is {starts[0]}, where the two diverge.")
    return [starts[0], *(revision for revision in after if revision != bad), bad]


def _nothing_to_do(report: Report, revisions: Sequence[Revision], in_full: bool) -> int:
    print_report(report, in_full=in_full)
    if any(finding.in_doubt for finding in report.findings):
        raise KernregError("The ends may differ, but are too noisy to bisect. Raise --rounds.")
    if report.status:
        raise KernregError("The ends could not be measured, for the reasons above.")
    message = f"\nNothing is surely worse in {revisions[-1]}, so there is nothing to bisect."
    if any(finding.lead.verdict is Verdict.UNSURE for finding in report.findings):
        message += " A higher --rounds may settle the unsure cases."
    say(message)
    return 0


def _report(timeline: Timeline, caveats: Caveats, findings: Sequence[Finding]) -> Report:
    changes = [change for finding in findings for change in finding.changes]
    if timeline.program:
        return program_report(timeline, changes)
    return Report.comparing({timeline: changes}, caveats)


def _key(library: Library, pairs: SideBySide, revisions: Sequence[Revision]) -> str:
    """Return a digest of all that a bisection's steps depend on, such as a program's own files."""
    timeline = pairs.timeline
    named = (Path(word).absolute() for word in timeline.program_words if os.path.isfile(word))  # noqa: PTH113
    code: list[object] = [contents(folder, but=[ACKNOWLEDGED]) for folder in library.folders]
    code.append([(file.name, file.read_bytes()) for file in library.script_files])
    if timeline.program:
        code += [timeline.program, timeline.options, [(f, f.stat().st_mtime_ns) for f in named]]
    return digest(str(timeline), pairs.cases, code, [revision.commit for revision in revisions])
