"""`kernreg compare`."""

import argparse

from kernreg.cli.arguments import chosen_library, comparer_of, here, sides_of
from kernreg.cli.programs import compared, for_a_program, program_of
from kernreg.cli.verdicts import finish
from kernreg.environment.machine import Machine
from kernreg.errors import KernregError, Unreadable
from kernreg.jobs.comparison import Comparer, Judged
from kernreg.jobs.program_sides import LibrarySides
from kernreg.jobs.sources import on_machine, project_source
from kernreg.measure.session import Session
from kernreg.model.programs import Program
from kernreg.report.report import Report
from kernreg.results.branch import stored_history
from kernreg.results.plain_asv import AsvProject
from kernreg.system.terminal import Tracker


def compare(args: argparse.Namespace) -> int:
    if program := program_of(args):
        return finish(_of_program(program, args), args)
    for name in ("rounds", "base_with", "head_with"):
        if getattr(args, name) and not args.measure:
            raise KernregError(
                f"--{name.replace('_', '-')} goes with --measure. Add that, or drop it."
            )
    comparer, judged = comparer_of(args), Judged()
    try:
        judged = _of_project(args, comparer) if args.config else _of_library(args, comparer)
    except Unreadable as error:
        comparer.caveats.errors.append(str(error))
    if not (judged.says_anything or comparer.caveats.errors):
        comparer.caveats.errors.append(
            "There is nothing to compare, because no present case ran on both versions. Fix what "
            "failed, or name other versions or cases."
        )
    headline = judged.extent and f"Measured on both versions: {judged.extent}."
    report = Report.comparing(judged.changes, comparer.caveats, headline)
    return finish(report, args)


def _of_program(program: Program, args: argparse.Namespace) -> Report:
    """A program has no stored results, so it is measured with or without --measure."""
    workspace = here()
    library = for_a_program(chosen_library(workspace, args.library, args), args)
    _, base, head = sides_of(workspace, library, args, builds=True)
    with Tracker() as tracker:
        sides = LibrarySides(Session(library, Machine.detect(), tracker))
        return compared(program, sides, (base, head), args, tracker)


def _of_library(args: argparse.Namespace, comparer: Comparer) -> Judged:
    workspace = here()
    library = chosen_library(workspace, args.library, args)
    history, base, head = sides_of(workspace, library, args, builds=args.measure)
    if args.measure:
        return comparer.measured(library, history, base, head)
    return comparer.stored(library, base, head, build=bool(args.build))


def _of_project(args: argparse.Namespace, comparer: Comparer) -> Judged:
    """With --config no library is named, so the first two arguments are the versions."""
    others = (args.head, args.measure, args.repo, args.build, args.overrides)
    if any((*others, args.model, args.tp, args.params)):
        raise KernregError(
            "--config compares two stored results. Give it just BASE and HEAD, with no library, "
            "and no option that measures or builds."
        )
    project = AsvProject.load(args.config)
    source = project_source(project, comparer.caveats, args.bench)
    if project.library:
        base, head = map(stored_history(project.library).resolve, (args.library, args.base))
    else:
        measured = {revision for timeline in source.timelines for revision in timeline.revisions}
        base, head = (project.resolve(name, measured) for name in (args.library, args.base))
    timelines = on_machine(source.timelines, args.machine)
    return comparer.among(source, timelines, base, head, "`asv run` measures them.")
