"""The front page, which leads to asv's site for each library."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from kernreg.files import write_text
from kernreg.report import summary
from kernreg.report.findings import Entry, told
from kernreg.results.record import Record
from kernreg.verdict.findings import Finding

_NEWEST = 6


def write_front_page(
    html: Path, libraries: Mapping[str, Sequence[Record]], findings: Sequence[Finding]
) -> Path:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("kernreg.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    sections = {
        library: [
            {
                "series": series,
                "grids": summary.grids(history[-_NEWEST:]),
                "changes": [
                    str(Entry.of(finding))
                    for finding in told(findings)
                    if (finding.timeline.project, finding.timeline.series) == (library, series)
                ],
                "problems": summary.problems(history),
            }
            for series, history in summary.by_series(records).items()
        ]
        for library, records in libraries.items()
    }
    page = html / "index.html"
    write_text(page, templates.get_template("index.html").render(libraries=sections))
    return page
