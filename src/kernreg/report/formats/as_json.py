"""A report as JSON: one object for each case. docs/verdicts.md lists the keys."""

import json
from typing import Any

from kernreg.model.blame import Part
from kernreg.model.measurement import Checked
from kernreg.model.timeline import Timeline
from kernreg.privacy import scrub_tree
from kernreg.report.changes import explain, reproduce, traceback_of
from kernreg.report.report import Report
from kernreg.report.stacks import stack_of
from kernreg.results.notes import kernel_json, traceback_json
from kernreg.verdict.causes import Cause, cause_of, same_code, same_output
from kernreg.verdict.changes import Change, Verdict

FORMAT = 1


def as_json(report: Report) -> str:
    rows = [
        _row(finding.timeline, change, number)
        for number, finding in enumerate(report.findings, 1)
        for change in finding.changes
    ]
    doubts = [*report.caveats.doubts, *report.caveats.pending]
    return json.dumps(scrub_tree([*map(_doubt, doubts), *rows]), indent=1, allow_nan=False)


def _row(timeline: Timeline, change: Change, finding: int) -> dict[str, Any]:
    definition, shift = timeline.definitions[change.case.benchmark], change.shift
    value, budget = change.over_budget or (shift and shift.after, None)
    same = change.verdict is Verdict.SAME
    cause = Cause() if same else cause_of(change)
    kernels = ((each and kernel_json(each) for each in pair) for pair in cause.kernels)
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
        "finding": None if same else finding,
        "acknowledged": change.note or None,
        "reason": change.now.reason or None,
        "traceback": traceback_json(traceback_of(change)),
        "remedy": change.remedy or None,
        "place": cause.place,
        "kernels": [{"before": then, "after": now} for then, now in kernels],
        "same_code": same_code(change),
        "same_output": same_output(change.then, change.now),
        "checked": change.now.checked,
        "blame": change.blame and change.blame.distributions,
        "shares": change.blame and list(map(_part, change.blame.parts)),
        "stack": {
            name: end and stack_of(end.revision, timeline.series, end.details())
            for name, end in (("before", change.then), ("after", change.now))
        },
        "counts": cause.counts,
        "conditions": cause.conditions,
        "why": explain(timeline, change, cause),
        "reproduce": reproduce(timeline, change),
        "fault": change.fault if change.verdict is Verdict.FAILED else None,
        "retired": change.retired,
        "doubt": None,
        "format": FORMAT,
    }


def _part(part: Part) -> dict[str, Any]:
    effects = {"alone": part.alone._asdict(), "last": part.last and part.last._asdict()}
    return part.difference._asdict() | effects


def _doubt(text: str) -> dict[str, Any]:
    """With the keys of a case, each of its usual type, so that no reader of those trips on it."""
    return {
        **dict.fromkeys(("benchmark", "machine", "after", "unit", "library", "environment"), ""),
        **dict.fromkeys(("before", "ratio", "fixed_in", "subject", "link", "interval", "budget")),
        **dict.fromkeys(("finding", "acknowledged", "remedy", "place", "fault")),
        **dict.fromkeys(("same_code", "same_output", "blame", "shares")),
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
        "reason": text,
        "why": [text],
        "retired": False,
        "doubt": text,
        "format": FORMAT,
    }
