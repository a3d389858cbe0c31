"""`kernreg upgrade`."""

import argparse

from kernreg.cli.arguments import comparer_of, here, named_or_all
from kernreg.cli.verdicts import finish
from kernreg.config.requirements import read_requirements
from kernreg.errors import KernregError
from kernreg.jobs.upgrade import Upgrade


def upgrade(args: argparse.Namespace) -> int:
    if args.rounds and not args.measure:
        raise KernregError("--rounds goes with --measure. Add that, or drop it.")
    old, new = files = read_requirements(args.old), read_requirements(args.new)
    if not (old and new):
        raise KernregError(f"{args.new if old else args.old} names no package. Give another file.")
    comparer = comparer_of(args)
    libraries = named_or_all(here(), args, comparer.caveats)
    job = Upgrade(files, comparer, args.measure)
    report = job.report([library for library in libraries if not library.of_commits])
    return finish(report, args.format, every_case=args.all)
