"""A report as JSON: one object for each case, or one for each answer."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from kernreg.model.blame import Part
from kernreg.model.measurement import Checked
from kernreg.model.programs import ProgramResult
from kernreg.model.timeline import Timeline
from kernreg.privacy import scrub_tree
from kernreg.report.answer import Answer
from kernreg.report.changes import explain, reproduce, traceback_of
from kernreg.report.program_report import differing_packages
from kernreg.report.programs import facts_of
from kernreg.report.report import Report
from kernreg.report.stacks import stack_at
from kernreg.report.steps import throughputs
from kernreg.results.notes import kernel_json, traceback_json
from kernreg.verdict.attribution import Group, KernelChange
from kernreg.verdict.causes import Cause, same_code, same_output
from kernreg.verdict.changes import Change, Standing, Verdict
from kernreg.verdict.findings import Finding
from kernreg.verdict.shifts import deciding, step_facts
from kernreg.verdict.traces import KernelVerdict, attribution_of, kernel_verdicts, slower_kernels

FORMAT = 1


def as_json(report: Report) -> str:
    numbers = _numbers(report)
    summaries = {id(e.finding): e.summary for answer in report.answers for e in answer.entries}
    rows = [
        _row(finding, change, numbers[id(finding)], summaries.get(id(finding)))
        for finding in report.findings
        for change in finding.changes
    ]
    # In a history, a step that did not move has no finding, and may yet have slower kernels.
    listed = {(f.timeline, c.case, c.before, c.after) for f in report.findings for c in f.changes}
    steps = {
        (timeline, k.change.case, k.change.before, k.change.after): Finding(timeline, [k.change])
        for answer in report.answers
        for timeline, slower in answer.slower.items()
        for k in slower
    }
    rows += (_row(step, step.lead, None, None) for key, step in steps.items() if key not in listed)
    return _text([*map(_error_row, [*report.caveats.errors, *report.caveats.pending]), *rows])


def answers_json(report: Report) -> str:
    numbers = _numbers(report)
    return _text([_answer(answer, numbers) for answer in report.ranked])


def _text(rows: list[dict[str, Any]]) -> str:
    return json.dumps(scrub_tree(rows), indent=1, allow_nan=False)


def _numbers(report: Report) -> dict[int, int]:
    return {id(finding): number for number, finding in enumerate(report.findings, 1)}


def _answer(answer: Answer, numbers: dict[int, int]) -> dict[str, Any]:
    (advice, take, avoid), scope = answer.recommendation, answer.scope
    findings = [
        {
            "finding": numbers[id(entry.finding)],
            "standing": entry.standing,
            "cost": entry.finding.cost.name.lower(),
            "severity": entry.severity.name.lower(),
            "confirmed": entry.confirmed,
            "summary": entry.summary,
            "workloads": entry.workloads,
        }
        for entry in answer.entries
    ]
    return {
        "library": answer.library,
        "machine": answer.machine,
        "version": answer.newest and answer.newest.name,
        "state": answer.state,
        "headline": answer.headline,
        "advice": advice,
        "take": take and take.name,
        "avoid": [revision.name for revision in avoid],
        "coverage": scope.coverage,
        "gaps": scope.gaps,
        "findings": findings,
        "format": FORMAT,
    }


def _row(
    finding: Finding, change: Change, number: int | None, summary: str | None
) -> dict[str, Any]:
    timeline, shift = finding.timeline, change.shift
    definition = timeline.definitions[change.case.benchmark]
    value, budget = change.over_budget or (shift and shift.after, None)
    same = change.verdict is Verdict.SAME
    cause = Cause() if same else finding.cause_of(change)
    return {
        "benchmark": change.case.benchmark,
        "params": timeline.params_of(change.case),
        "machine": timeline.machine,
        "before": change.before and change.before.name,
        "after": change.after.name,
        "ratio": shift and shift.ratio,
        "verdict": change.verdict,
        "fixed_in": change.fixed_in and change.fixed_in.name,
        "subject": change.after.subject or None,
        "link": change.after.link or None,
        "interval": shift and shift.interval,
        "confirmed": shift and shift.confirmed,
        "ratio_now": change.latest and change.latest.ratio,
        "ratio_alone": None,
        "values": [shift and shift.before, value],
        "unit": definition.unit,
        "budget": budget,
        "library": timeline.project,
        "environment": timeline.environment,
        "finding": None if same else number,
        "standing": change.standing,
        "summary": summary,
        "acknowledged": change.note or None,
        "reason": change.now.reason or None,
        "traceback": traceback_json(traceback_of(change)),
        "remedy": change.remedy or None,
        "place": next(iter(cause.places), None),
        "kernels": _kernels(cause.kernels),
        "step": _step(change),
        "program": _program(timeline, change),
        "same_code": same_code(change),
        "same_output": same_output(change.then, change.now),
        "checked": change.now.checked,
        "blame": change.blame and change.blame.distributions,
        "shares": change.blame and list(map(_part, change.blame.parts)),
        "stack": {
            name: end and stack_at(timeline, change.case, end)
            for name, end in (("before", change.then), ("after", change.now))
        },
        "counts": cause.counts,
        "conditions": cause.conditions,
        "why": explain(timeline, change, cause),
        "reproduce": reproduce(timeline, change),
        "fault": change.fault if change.verdict in (Verdict.FAILED, Verdict.LOST) else None,
        "retired": change.retired,
        "doubt": None,
        "format": FORMAT,
    }


def _step(change: Change) -> dict[str, Any] | None:
    if not (change.then and change.shift and (facts := step_facts(change.then, change.now)[1])):
        return None
    step = {**facts._asdict(), "tokens_per_second": throughputs(change)}
    if not (whole := attribution_of(change)):
        return step | {"kinds": [], "off_device": None, "slower_kernels": []}
    return step | {
        "kinds": [_group(group, whole.share(group.gain)) for group in whole.kinds],
        "off_device": {"seconds": whole.off_device, "share": whole.share(whole.off_device)},
        "slower_kernels": list(map(_judged, slower_kernels(change))),
    }


def _program(timeline: Timeline, change: Change) -> dict[str, Any] | None:
    facts = facts_of(change)
    if not (change.then and (facts or timeline.program)):
        return None
    results = [side.details()[change.case] for side in (change.then, change.now)]
    whole = attribution_of(change)
    verdicts = [] if change.case.is_wall_time else kernel_verdicts(change)
    return {
        "counted": facts and [own.counted.name.lower() for own in facts],
        **{
            name: facts and [getattr(own, name) for own in facts]
            for name in ("iterations", "run_seconds", "left_out_seconds")
        },
        "work": facts and deciding(change.then, change.now)[1].work,
        "kinds": [_group(g, whole.share(g.gain)) for g in whole.kinds] if whole else [],
        "idle_seconds": whole.off_device if whole and change.case.is_wall_time else None,
        "kernels": [{"verdict": own.shift.verdict} | _judged(own) for own in verdicts],
        "packages": differing_packages(*results),
        "failures": [result.reason or None for result in results],
        "output": [ProgramResult.of(result).output or None for result in results],
    }


def _judged(kernel: KernelVerdict) -> dict[str, Any]:
    figures = {name: getattr(kernel.shift, name) for name in ("ratio", "interval", "confirmed")}
    return _group(kernel.group, kernel.share) | figures


def _group(group: Group, share: float) -> dict[str, Any]:
    figures = {"kind": group.kind, "seconds": group.gain, "share": share}
    return figures | {"kernels": _kernels(group.changes)}


def _kernels(changes: Iterable[KernelChange]) -> list[dict[str, Any]]:
    """The samples are left out, since a kernel here may stand for several instances."""
    pairs = ((k and kernel_json(replace(k, samples=())) for k in pair) for pair in changes)
    return [{"before": then, "after": now} for then, now in pairs]


def _part(part: Part) -> dict[str, Any]:
    effects = {
        "alone": part.changed_first._asdict(),
        "last": part.changed_last and part.changed_last._asdict(),
    }
    return part.difference._asdict() | effects


def _error_row(text: str) -> dict[str, Any]:
    """An error gets the keys of a case, with their usual types, so that no reader trips on it."""
    return {
        **dict.fromkeys(("benchmark", "machine", "after", "unit", "library", "environment"), ""),
        **dict.fromkeys(("before", "ratio", "fixed_in", "subject", "link", "interval", "budget")),
        **dict.fromkeys(("finding", "summary", "acknowledged", "remedy", "place", "fault")),
        **dict.fromkeys(("same_code", "same_output", "blame", "shares", "step", "program")),
        **dict.fromkeys(("confirmed", "ratio_now", "ratio_alone")),
        "stack": {"before": None, "after": {}},
        "checked": Checked.NO,
        "params": {},
        "values": [None, None],
        "kernels": [],
        "traceback": [],
        "counts": {},
        "conditions": {},
        "reproduce": "",
        "verdict": Verdict.UNSURE,
        "standing": Standing.UNMEASURED,
        "reason": text,
        "why": [text],
        "retired": False,
        "doubt": text,
        "format": FORMAT,
    }
