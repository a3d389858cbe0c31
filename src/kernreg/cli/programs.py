"""What `upgrade`, `compare` and `bisect` share when they are given a program."""

import argparse

from kernreg.cli.parser import ROUNDS
from kernreg.config.library import Library
from kernreg.errors import KernregError
from kernreg.jobs.programs import ProgramPairs, Sides
from kernreg.model.measurement import Build
from kernreg.model.programs import RUNS, Program
from kernreg.model.revision import Revision
from kernreg.model.scripts import TIMEOUT
from kernreg.report.program_report import program_report
from kernreg.report.report import Report
from kernreg.system import cleanup
from kernreg.system.terminal import Progress

_PROGRAM_OPTIONS = {"runs": "--runs", "timeout": "--timeout", "no_blame": "--no-blame"}
_WORKLOAD_OPTIONS = {
    **{name: f"--{name}" for name in ("bench", "model", "tp", "machine", "config")},
    "params": "--param",
}


def program_of(args: argparse.Namespace) -> Program | None:
    """Return the program after --, if any, and refuse the options that do not fit the choice."""
    for name, flag in (_WORKLOAD_OPTIONS if args.program else _PROGRAM_OPTIONS).items():
        if getattr(args, name, None):
            relation = "does not go with" if args.program else "goes only with"
            raise KernregError(f"{flag} {relation} a program, which comes after --. Drop it.")
    if args.runs == 1:
        raise KernregError("One run shows nothing of the noise. Give --runs 2 or more.")
    command = tuple(args.program)
    return Program(command, args.runs or RUNS, args.timeout or TIMEOUT) if command else None


def for_a_program(library: Library, args: argparse.Namespace) -> Library:
    """An engine's recipe builds only a few kernels, so a program gets the wheel or a full build."""
    if args.program and library.engine.kernels and not args.build:
        return library.built_from(Build.FULL if library.of_commits else Build.WHEEL)
    return library


def compared(
    program: Program,
    sides: Sides,
    ends: tuple[Revision, Revision],
    args: argparse.Namespace,
    progress: Progress,
) -> Report:
    with cleanup.scratch() as scratch:
        pairs = ProgramPairs(program, sides, args.rounds or ROUNDS, progress, scratch)
        changes = pairs.compare(*ends, blames=not args.no_blame)
    return program_report(pairs.timeline, changes, in_full=args.all)
