"""`kernreg compare`."""

import argparse

from kernreg.cli.arguments import chosen_library, here
from kernreg.cli.judging import Judged, findings_of, measured, revisions_of, stored
from kernreg.cli.verdicts import finish
from kernreg.config.acknowledgements import read_acknowledgements
from kernreg.errors import KernregError, Unreadable
from kernreg.model.caveats import Caveats
from kernreg.report.report import Report


def compare(args: argparse.Namespace) -> int:
    for name in ("rounds", "base_with", "head_with"):
        if getattr(args, name) and not args.measure:
            raise KernregError(
                f"--{name.replace('_', '-')} goes with --measure. Add that, or drop it."
            )
    workspace = here()
    library = chosen_library(workspace, args.library, args)
    revisions = revisions_of(workspace, library, args)
    read_acknowledgements(library.acknowledged)  # or a mistake in it would cost a measurement

    caveats = Caveats()
    judged: Judged = {}
    if args.measure:
        judged = measured(library, revisions, args, caveats)
    else:
        try:
            judged = stored(library, revisions, args, caveats)
        except Unreadable as error:
            caveats.doubts.append(str(error))
    findings = findings_of(library, judged, caveats)
    if not (args.measure or caveats.doubts or any(not each.lead.retired for each in findings)):
        both = f"both {revisions[0]} and {revisions[1]}"
        if not findings:
            raise KernregError(f"No case ran on {both}. Name other versions or cases.")
        caveats.doubts.append(f"Only retired shapes are stored for {both}. Add --measure.")
    report = Report(list(judged), findings, compares=True, caveats=caveats)
    return finish(report, args.format, every_case=args.all)
