"""Printing a report in the format that is asked for."""

import argparse

from kernreg.privacy import scrub
from kernreg.report.formats.as_json import answers_json, as_json
from kernreg.report.formats.markdown import markdown
from kernreg.report.formats.terminal import print_report
from kernreg.report.report import Report
from kernreg.system.terminal import complain, emit, remark


def finish(report: Report, args: argparse.Namespace) -> int:
    """Print the report as --format and --all ask, and return the exit status."""
    match args.format:
        case "json":
            emit(as_json(report))
        case "answers":
            emit(answers_json(report))
        case "markdown":
            emit(markdown(report, in_full=args.all), end="")
        case _:
            print_report(report, in_full=args.all)
            return report.status
    # What another program reads may never be seen by a person.
    gaps = (f"{answer.heading}: {gap}" for answer in report.answers for gap in answer.scope.gaps)
    for note in (*(gaps if args.format == "json" else ()), *report.caveats.notes):
        remark(scrub(note))
    for error in report.caveats.errors:
        complain(error)
    return report.status
