"""`kernreg bisect`."""

import argparse
import math
import re
import shlex
from collections.abc import Iterator, Sequence
from functools import partial

from kernreg.cli.arguments import (
    Commands,
    add_bench,
    add_command,
    add_rounds,
    add_source,
    chosen_library,
    here,
    open_history,
)
from kernreg.environment.machine import Machine
from kernreg.errors import KernregError
from kernreg.files import digest
from kernreg.history.commits import WORKTREE, Commit
from kernreg.history.ranges import Edition, History
from kernreg.history.repository import Repository
from kernreg.measure.session import Session
from kernreg.report.findings import Report
from kernreg.report.formats.table import print_table
from kernreg.report.terminal import Tracker, console
from kernreg.report.units import factor
from kernreg.text import counted, printable
from kernreg.verdict.bisection import Mark, Step, bounds
from kernreg.verdict.changes import Verdict
from kernreg.verdict.journal import Journal
from kernreg.verdict.pairs import Pairs
from kernreg.verdict.search import Answer, Search

_MOST_CANDIDATES = 40
# A commit explains a slowdown unless it surely brings less than this share of it.
_MOST = 0.8


def register(commands: Commands) -> None:
    summary = "find the first commit or release that is slower, wrong or broken"
    parser = add_command(commands, "bisect", bisect, summary)
    parser.add_argument("library")
    parser.add_argument("good", help="a version, or with --repo any name of a commit")
    parser.add_argument("bad", help="a later one")
    add_bench(parser, "only the cases whose names match")
    add_source(parser)
    add_rounds(parser, "sample an undecided step up to this often")


def bisect(args: argparse.Namespace) -> int:
    workspace = here()
    library = chosen_library(workspace, args.library, args)
    history = open_history(workspace, library)
    line = _line(history, args.good, args.bad)
    with Tracker() as tracker:
        session = Session(library, Machine.detect(), workspace.cache, tracker)
        pairs = Pairs(session, args.bench, args.rounds, tracker.say)
        journal = Journal(workspace.cache / "bisections" / f"{_key(pairs, line)}.json")
        search = Search(pairs, line, journal, partial(_tell, tracker, journal))
        if journal.symptom:
            tracker.say(f"Resuming after {counted(journal.measured, 'step')}")
        else:
            findings = search.ends()
        if symptom := journal.symptom:
            amount = f" by {factor(math.exp(symptom.size))}" * bool(symptom.size)
            tracker.say(f"{symptom.case} is {symptom.verdict}{amount} in {line[-1]}")
            answer = search.narrow()
            findings = list(answer.findings)

    print_table(Report([pairs.timeline], findings, compares=True))
    if not symptom:
        unsure = any(each.lead.verdict is Verdict.UNSURE for each in findings)
        advice = " A higher --rounds may settle the unsure cases." * unsure
        console().print(f"\nNothing is worse in {line[-1]}, so there is nothing to bisect.{advice}")
        return 0
    journal.close()
    lines = ["", *_remarks(journal, answer), *_conclusion(history, pairs, journal, answer)]
    console().print("\n".join(map(printable, lines)))
    return 1 if answer.confirmed and len(answer.candidates) == 1 else 2


def _line(history: History | Repository, good_name: str, bad_name: str) -> list[Edition]:
    good, bad = history.resolve(good_name), history.resolve(bad_name)
    if WORKTREE in (good.commit, bad.commit):
        raise KernregError("A bisection runs between two commits. Commit the changes first.")
    if not (after := history.between(good, bad)):
        raise KernregError(
            f"{bad} does not come after {good}. Name the good end first, and a bad one that "
            "descends from it."
        )
    return [good, *(each for each in after if each != bad), bad]


def _key(pairs: Pairs, line: Sequence[Edition]) -> str:
    """Of all that a bisection's steps depend on."""
    library = pairs.session.library
    paths = (*library.folder.rglob("*.py"), *library.common.glob("*.py"), library.settings)
    code = [path.read_bytes() for path in sorted(paths)]
    return digest(str(pairs.timeline), pairs.cases, code, [each.commit for each in line])


def _tell(tracker: Tracker, journal: Journal, edition: Edition, step: Step) -> None:
    low, high = bounds(journal.steps)
    detail = step.why or (factor(math.exp(step.size)) if step.reach else "")
    said = f"{edition} is {step.mark}" + f" ({detail})" * bool(detail)
    tracker.say(printable(f"Step {journal.measured}: {said}; {high - low} left"))


def _remarks(journal: Journal, answer: Answer) -> Iterator[str]:
    for case in journal.others:
        pattern = shlex.quote(rf"^{re.escape(case.benchmark)}\b")
        yield f"{case} went bad between these ends too. To bisect that, give -b {pattern}."
    assert journal.symptom
    shift, whole = answer.confirmed and answer.findings[0].lead.shift, journal.symptom.size
    if shift and shift.size + shift.reach < _MOST * whole:
        part, total = (factor(math.exp(size)) for size in (shift.size, whole))
        yield f"This is {part} of the {total} between the ends. Bisect either side for the rest."


def _conclusion(
    history: History | Repository, pairs: Pairs, journal: Journal, answer: Answer
) -> Iterator[str]:
    (first, _), *others = answer.candidates
    kind, steps = "commit" if isinstance(first, Commit) else "release", journal.measured
    if answer.confirmed and not others:
        if isinstance(history, Repository) and (branch := history.merged_by(first)):
            words = ["kernreg", "bisect", first.library, *(each.label for each in branch)]
            command = shlex.join([*words, *pairs.timeline.options])
            yield f"It is a merge. To search the branch that it brings in: {command}"
        yield f"Found in {counted(steps, 'step')}."
        yield f"First bad {kind}: {_named(first)}"
        return

    if answer.confirmed:
        yield f"After {counted(steps, 'step')}, the first bad {kind} is one of these:"
    else:
        yield (
            f"After {counted(steps, 'step')}, no single {kind} shows the change when it is "
            "measured again. It comes and goes, or builds up over these:"
        )
    for edition, step in answer.candidates[:_MOST_CANDIDATES]:
        why = f" ({step.why})" if step and step.mark is Mark.SKIPPED else ""
        yield f"  {_named(edition)}{why}"
    if rest := answer.candidates[_MOST_CANDIDATES:]:
        yield f"  and {len(rest)} more, up to {_named(rest[-1][0])}"


def _named(edition: Edition) -> str:
    return f"{edition.name} {edition.subject}" if isinstance(edition, Commit) else edition.name
