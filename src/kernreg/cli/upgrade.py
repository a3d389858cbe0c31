"""`kernreg upgrade`."""

import argparse
from pathlib import Path

from kernreg.cli.arguments import comparer_of, here, named_or_all
from kernreg.cli.programs import compared, program_of
from kernreg.cli.verdicts import finish
from kernreg.config.sides import read_side
from kernreg.config.workspace import nearest_cache
from kernreg.errors import KernregError
from kernreg.jobs.program_sides import UpgradeSides
from kernreg.jobs.upgrade import Upgrade
from kernreg.system.terminal import Tracker


def upgrade(args: argparse.Namespace) -> int:
    if program := program_of(args):
        with Tracker() as tracker:
            program_sides = UpgradeSides(args.old, args.new, nearest_cache(Path.cwd()), tracker)
            program_sides.require_unshadowed(program)
            report = compared(program, program_sides, program_sides.ends, args, tracker)
        return finish(report, args)
    if args.rounds and not args.measure:
        raise KernregError("--rounds goes with --measure. Add that, or drop it.")
    sides = read_side(args.old), read_side(args.new)
    comparer = comparer_of(args)
    libraries = named_or_all(here(), args, comparer.caveats)
    released = [library for library in libraries if not library.of_commits]
    in_full = args.all or args.format == "json"
    report = Upgrade(sides, comparer, args.measure).report(released, in_full=in_full)
    return finish(report, args)
