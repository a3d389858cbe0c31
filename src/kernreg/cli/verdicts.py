"""Printing a report in the format that is asked for."""

import sys

from kernreg.privacy import scrub
from kernreg.report.formats.as_json import as_json
from kernreg.report.formats.markdown import markdown
from kernreg.report.formats.terminal import print_report
from kernreg.report.report import Report
from kernreg.system.terminal import complain, discard, remark


def finish(report: Report, style: str, *, every_case: bool = False) -> int:
    """Print the report, and return the exit status."""
    try:
        match style:
            case "json":
                print(as_json(report), flush=True)
            case "markdown":
                print(markdown(report, every_case=every_case), end="", flush=True)
            case _:
                print_report(report, every_case=every_case)
    except BrokenPipeError:
        discard(sys.stdout)
    if style != "table":  # which has them all, and goes where they would
        for note in report.caveats.notes:
            remark(scrub(note))
        for doubt in report.caveats.errors:
            complain(doubt)
    return report.status
