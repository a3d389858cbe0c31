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
from kernreg.files import contents, digest
from kernreg.history.commits import WORKTREE, Commit
from kernreg.history.ranges import Edition, History
from kernreg.history.repository import Repository
from kernreg.library import ACKNOWLEDGED
from kernreg.measure.session import Session
from kernreg.progress import remark
from kernreg.report.findings import Report
from kernreg.report.formats.table import print_table
from kernreg.report.terminal import Tracker, console
from kernreg.report.units import factor
from kernreg.text import counted, printable
from kernreg.verdict.bisection import Mark, Step, Symptom, bounds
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
        findings = [] if journal.symptom else search.ends()
        if not (symptom := journal.symptom):
            return _nothing_to_do(Report([pairs.timeline], findings, compares=True), line)
        amount = f" by {_factor(symptom.size)}" if symptom.size else ""
        tracker.say(f"{symptom.case} is {symptom.verdict}{amount} in {line[-1]}")
        answer = search.narrow(symptom)

    journal.close()
    print_table(Report([pairs.timeline], answer.findings, compares=True))
    lines = ["", *_remarks(symptom, answer), *_conclusion(history, pairs, journal, answer)]
    console().print("\n".join(map(printable, lines)))
    return 1 if answer.confirmed and len(answer.candidates) == 1 else 2


def _line(history: History | Repository, good_name: str, bad_name: str) -> list[Edition]:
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
        remark(f"{good} is on another branch. The good end is {starts[0]}, where the two part.")
    return [starts[0], *(each for each in after if each != bad), bad]


def _nothing_to_do(report: Report, line: Sequence[Edition]) -> int:
    print_table(report)
    said = f"\nNothing is surely worse in {line[-1]}, so there is nothing to bisect."
    if any(each.lead.verdict is Verdict.UNSURE for each in report.findings):
        said += " A higher --rounds may settle the unsure cases."
    console().print(said)
    return 0


def _key(pairs: Pairs, line: Sequence[Edition]) -> str:
    """Of all that a bisection's steps depend on."""
    library = pairs.session.library
    code = [contents(library.folder, but=[ACKNOWLEDGED]), contents(library.common)]
    return digest(str(pairs.timeline), pairs.cases, code, [each.commit for each in line])


def _tell(tracker: Tracker, journal: Journal, edition: Edition, step: Step) -> None:
    low, high = bounds(journal.steps)
    detail = step.why or (_factor(step.size) if step.reach else "")
    said = f"{edition} is {step.mark} ({detail})" if detail else f"{edition} is {step.mark}"
    tracker.say(printable(f"Step {journal.measured}: {said}; {high - low} left"))


def _remarks(symptom: Symptom, answer: Answer) -> Iterator[str]:
    for case in {case.workload: case for case in reversed(answer.unexplained)}.values():
        pattern = shlex.quote(f"^{re.escape(str(case))}$")
        yield f"{case} went bad elsewhere between the ends. To bisect that, give -b {pattern}"
    shift = answer.confirmed and answer.confirmed.shift
    if shift and shift.size + shift.reach < _MOST * symptom.size:
        part, whole = _factor(shift.size), _factor(symptom.size)
        yield f"This is {part} of the {whole} between the ends. Bisect either side for the rest."


def _conclusion(
    history: History | Repository, pairs: Pairs, journal: Journal, answer: Answer
) -> Iterator[str]:
    (first, _), *others = answer.candidates
    kind, steps = "commit" if isinstance(first, Commit) else "release", journal.measured
    if answer.confirmed and not others:
        parents = history.parents(first) if isinstance(history, Repository) else []
        for merged in parents[1:]:
            words = ["kernreg", "bisect", first.library, parents[0].label, merged.label]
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


def _factor(size: float) -> str:
    return factor(math.exp(size))


def _named(edition: Edition) -> str:
    return f"{edition.name} {edition.subject}" if isinstance(edition, Commit) else edition.name
