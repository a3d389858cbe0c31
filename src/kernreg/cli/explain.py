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
from kernreg.errors import Fault, KernregError
from kernreg.history.ranges import History
from kernreg.jobs.comparison import Judged, NotStored
from kernreg.jobs.sources import library_source
from kernreg.measure.conditions import cache_variables
from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Case, Metric
from kernreg.model.specs import Style
from kernreg.report.entry import Entry
from kernreg.report.report import Report
from kernreg.report.upstream import files
from kernreg.report.upstream.kernel_source import SourceDiff, source_diffs
from kernreg.report.upstream.script import WorkloadCode
from kernreg.report.upstream.writeup import DIFF, SCRIPT, WriteUp
from kernreg.system import cleanup
from kernreg.system.terminal import remark
from kernreg.verdict.causes import cause_of
from kernreg.verdict.changes import Change, Verdict
from kernreg.verdict.findings import Finding


def explain(args: argparse.Namespace) -> int:
    workspace, comparer = here(), comparer_of(args)
    library, caveats = chosen_library(workspace, args.library, args), comparer.caveats
    history, base, head = sides_of(workspace, library, args, builds=args.measure)
    folder = args.output or Path(EXPLAINED, f"{library.name}-{base.label}-{head.label}")
    files.require_writable(folder)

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
    report = Report.comparing(judged.changes, caveats)
    status = report.status
    caveats.notes += (line for answer in report.answers for line in answer.slower_kernels)
    if not (finding := next(filter(_is_news, findings), None)):
        conclude(caveats)
        print(f"Nothing surely changed between {base} and {head}, so there is nothing to explain.")
        if any(finding.lead.verdict is Verdict.UNSURE for finding in findings):
            remark("Some cases are unsure. --measure, or a higher --rounds, may settle them.")
        if fault := next((f.lead.fault for f in findings if f.lead.fault != Fault.LIBRARY), None):
            remark(f"A case failed by the {fault}'s fault. `kernreg compare` says why.")
        return status

    finding = _with_machine_code(finding, measured, args.machine, caveats)
    latest = history.revisions[-1] if isinstance(history, History) and not head.is_commit else None
    diffs = _source_diffs(library, Trees(workspace.cache), finding.lead, caveats)
    source = library_source(library, Caveats(), args.bench, named=(base, head))
    stored = [t for t in source.timelines if not (t.unclaimed or t.of_tags)]
    stored = [t for t in stored if t.series and t.series.overrides == library.overrides]
    write_up = _with_script(WriteUp(library, finding, stored, latest, diffs), caveats)
    texts = {files.REPORT: write_up.markdown(), SCRIPT: write_up.script, DIFF: write_up.source_diff}
    files.write(folder, texts)
    print(texts[files.REPORT], end="")
    if Entry(finding).confirmed is False:
        caveats.notes.append("It is not confirmed. On its GPU, add --measure before you post it.")
    written = ", ".join(filter(texts.get, texts))
    caveats.notes.append(f"Wrote {written} in {folder}. Nothing was sent anywhere.")
    conclude(caveats)
    return status


def _is_news(finding: Finding) -> bool:
    """A fault that the base had too is no change, and a retired case has no workload to run."""
    lead = finding.lead
    moved = lead.verdict not in (Verdict.UNSURE, Verdict.SAME)
    is_new = lead.then and not (lead.preexisting or lead.retired)
    return bool(moved and is_new and lead.fault is Fault.LIBRARY)


def _with_script(write_up: WriteUp, caveats: Caveats) -> WriteUp:
    """An engine, a script and a plain asv benchmark get none, since they run as they are."""
    library, finding = write_up.library, write_up.finding
    spec = finding.timeline.workloads.get(finding.lead.case.workload)
    if not spec or spec.style is not Style.WORKLOAD or finding.timeline.is_step(finding.lead.case):
        return write_up
    try:
        code = WorkloadCode(library, finding, spec)
        write_up = replace(write_up, function=code.called_function())
        return replace(write_up, script=code.script(write_up.title, cache_variables(library.env)))
    except (KernregError, SyntaxError) as error:  # A worker may have a newer Python.
        caveats.notes.append(f"No script is written. {error}")
        return write_up


def _with_machine_code(
    finding: Finding,
    measured: Callable[[Sequence[str]], Judged],
    asked: str | None,
    caveats: Caveats,
) -> Finding:
    """Measure the leading shape again, if its stored results lack the machine code."""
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


def _source_diffs(
    library: Library, trees: Trees, change: Change, caveats: Caveats
) -> list[SourceDiff]:
    kernels = [kernel for kernel in cause_of(change).kernels if not kernel.latest.is_transfer]
    if not (kernels and change.before):
        return []
    with cleanup.scratch() as scratch:
        try:
            ends = (change.before, change.after)
            before, after = (source_files(library, r, trees, scratch / r.label) for r in ends)
        except KernregError as error:
            caveats.notes.append(f"The source could not be had. {error}")
            return []
        return source_diffs(kernels, before, after)
