"""`kernreg explain`."""

import argparse
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from kernreg.cli.arguments import (
    chosen_library,
    comparer_of,
    conclude,
    here,
    open_history,
    sides_of,
)
from kernreg.cli.parser import EXPLAINED
from kernreg.config.library import Library
from kernreg.environment.machine import Machine
from kernreg.environment.sources import source_files
from kernreg.environment.trees import Trees
from kernreg.errors import KernregError
from kernreg.jobs.comparison import Judged, NotStored
from kernreg.measure.conditions import cache_variables
from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Case, Metric
from kernreg.report.report import Report, told
from kernreg.report.upstream.kernel_source import SourceDiff, source_diffs
from kernreg.report.upstream.script import reproducer
from kernreg.report.upstream.writeup import SCRIPT, SETUP_HEADING, WriteUp
from kernreg.system import cleanup
from kernreg.system.files import require_own, write_text
from kernreg.system.terminal import remark
from kernreg.verdict.causes import cause_of
from kernreg.verdict.changes import Change, Verdict
from kernreg.verdict.findings import Finding


def explain(args: argparse.Namespace) -> int:
    workspace, comparer = here(), comparer_of(args)
    library, caveats = chosen_library(workspace, args.library, args), comparer.caveats
    history, base, head = sides_of(workspace, library, args, builds=args.measure)
    folder = args.output or Path(EXPLAINED, f"{library.name}-{base.label}-{head.label}")
    if taken := next((each for each in (folder, *folder.parents) if each.is_file()), None):
        raise KernregError(f"{taken} is a file. Name a folder with -o.")
    require_own(folder / "report.md", SETUP_HEADING)
    require_own(folder / SCRIPT, "\nWORKLOAD = ")

    def measured(patterns: Sequence[str]) -> Judged:
        whole = history if args.measure else open_history(workspace, library)
        return replace(comparer, patterns=patterns).measured(library, whole, base, head)

    try:
        if args.measure:
            judged = measured(args.bench)
        else:
            judged = comparer.stored(library, base, head, build=bool(args.build))
    except NotStored:
        remark("No case is stored for both, so they are measured now.")
        judged = measured(args.bench)
    if not judged.says_anything:
        caveats.errors.append(f"No case ran on both {base} and {head}. Name others.")
    findings = judged.findings
    report = Report([], findings, True, caveats)
    status = report.status
    for timeline, own in report.sections().items():
        caveats.notes += report.slower_kernels(timeline, own)
    if not (finding := _gravest(findings)):
        conclude(caveats)
        print(f"Nothing surely changed between {base} and {head}, so there is nothing to explain.")
        if any(each.lead.verdict is Verdict.UNSURE for each in findings):
            remark("Some cases are unsure. --measure, or a higher --rounds, may settle them.")
        return status

    finding = _with_machine_code(finding, measured, args.machine, caveats)
    diffs = _source_diffs(library, Trees(workspace.cache), finding.lead)
    write_up = WriteUp(library, finding, diffs)
    script, written = "", "report.md"
    if write_up.has_script:
        script = reproducer(library, finding, cache_variables(library.env))
        write_text(folder / SCRIPT, script)
        written += f" and {SCRIPT}"
    write_text(folder / "report.md", write_up.markdown(script))
    print(write_up.markdown(), end="")
    caveats.notes.append(f"Wrote {written} in {folder}. Nothing was sent anywhere.")
    conclude(caveats)
    return status


def _gravest(findings: Sequence[Finding]) -> Finding | None:
    """A fault that the base had too is no change, and a retired case has no workload to run."""
    for finding in told(findings):
        lead = finding.lead
        if (
            lead.then
            and lead.verdict is not Verdict.UNSURE
            and not (lead.preexisting or lead.retired)
        ):
            return finding
    return None


def _with_machine_code(
    finding: Finding,
    measured: Callable[[Sequence[str]], Judged],
    asked: str | None,
    caveats: Caveats,
) -> Finding:
    """Its shapes measured here and now, if the stored results lack what only that can show."""
    lead, machine = finding.lead, Machine.detect()
    if not (finding.timeline.tracks and cause_of(lead).without_code):
        return finding
    if not machine.gpu or (asked or machine.name).lower() != machine.name.lower():
        caveats.notes.append("On its GPU, this command would also record the machine code.")
        return finding
    remark("The stored results lack the machine code, so that shape is measured again.")
    metrics = (f"{Metric.GPU_TIME}|{Metric.HOST_TIME}", r"time_\w+")
    shape = re.escape(str(Case("", lead.case.params)))
    pattern = rf"^{re.escape(lead.case.workload)}(\.({'|'.join(metrics)}))?{shape}$"
    try:
        judged = measured([pattern])
    except KernregError as error:
        caveats.notes.append(f"It cannot be measured here, so the stored results stand. {error}")
        return finding
    again = (f for f in judged.findings if f.lead.verdict is lead.verdict)
    if not (confirmed := next(again, None)):
        caveats.notes.append(f"The change does not show on {machine.name} now. Doubt the report.")
    return confirmed or finding


def _source_diffs(library: Library, trees: Trees, change: Change) -> list[SourceDiff] | str:
    """Or why the source cannot be had."""
    kernels = [each for each in cause_of(change).kernels if not each.latest.is_transfer]
    if not (kernels and change.before):
        return []
    with cleanup.scratch() as scratch:
        try:
            ends = (change.before, change.after)
            before, after = (source_files(library, r, trees, scratch / r.label) for r in ends)
        except KernregError as error:
            return str(error)
        return source_diffs(kernels, before, after)
