"""Host and wall time between stored runs: their spread, and what verdicts come of them."""

import itertools
import json
from collections import Counter
from dataclasses import replace
from statistics import median

from kernreg.measure.checkup import spread
from kernreg.model.measurement import Case, Metric
from kernreg.model.record import Record
from kernreg.model.revision import Kind, Revision
from kernreg.model.series import Series
from kernreg.model.specs import Definition
from kernreg.model.timeline import Point, Timeline
from kernreg.results import notes
from kernreg.verdict.changes import Verdict
from kernreg.verdict.compare import Judge
from kernreg.verdict.noise import controlled

PLANTED = 0.15
_CALLS = ("torch", "triton", "cublas", "layer")
_HOST = f"kernels.Short.{Metric.HOST_TIME}"
# Calls of a small function, whose cost tells how many make up the planted share.
_PROBE = 100
# Less than this is noise, and no guide to the amount.
_LEAST_GROWTH = 0.02
_ENDS = [Revision("library", Kind.RELEASE, name) for name in "12"]


def stored_runs(harness, runs):
    """Each as it would be stored: the times of sglang's attention, and of four short calls."""
    _calibrate(harness)
    times = "(time_call|track_(gpu|host)_time)"
    cases = harness.session.catalog.select([rf"(Extend|SplitKV|Short)\.{times}(?!.*probe)"])
    return [
        [
            [
                case.benchmark,
                case.params,
                each.samples,
                notes.note_json(each, [each.conditions], []),
            ]
            for case, each in harness.measure(cases)[0].items()
        ]
        for _ in range(runs)
    ]


def _calibrate(harness):
    """In steps, since a few more calls cost more apiece than many."""
    path = harness.library.suite / "extra.json"
    amounts = dict.fromkeys(_CALLS, _PROBE)
    for repeats in (1, 2):
        path.write_text(json.dumps({call: {"probe": each} for call, each in amounts.items()}))
        cases = [_short(call, extra) for call in _CALLS for extra in ("none", "probe")]
        runs = [harness.measure(cases)[0] for _ in range(repeats)]
        for call in _CALLS:
            growth = median(_growth(run, call, "probe") for run in runs)
            amounts[call] = round(amounts[call] * PLANTED / max(growth, _LEAST_GROWTH))
    path.write_text(json.dumps({call: {"planted": each} for call, each in amounts.items()}))


def rows(stored):
    """For a table with a column by the clock alone, and one against the control."""
    runs = [dict(map(_result, run)) for run in stored]
    bare = [{case: replace(each, controls=()) for case, each in run.items()} for run in runs]
    columns = [_column(bare), _column(runs)]
    sizes = (median(_growth(run, call, "planted") for run in runs) for call in _CALLS)
    planted = ["what was planted, as measured", "", ", ".join(f"{size:.1%}" for size in sizes)]
    return [*([name, *(each[name] for each in columns)] for name in columns[0]), planted]


def _column(runs):
    plain = [{c: each for c, each in run.items() if "'planted'" not in c.params} for run in runs]
    alike = [change for pair in itertools.combinations(plain, 2) for change in _changes(*pair)]
    on_host = Counter(c.verdict for c in alike if c.case.metric != Metric.GPU_TIME)
    every = Counter(each.verdict for each in alike)
    found = Counter(
        change.verdict
        for one, other in itertools.permutations(range(len(runs)), 2)
        for change in _changes(plain[one], {c: _planted(runs[other], c) for c in plain[one]})
        if change.case.benchmark == _HOST
    )
    hosts = [_spread(case, plain) for case in plain[0] if case.metric == Metric.HOST_TIME]
    moved = (Verdict.WORSE, Verdict.BETTER)
    return {
        "spread of host time between runs: median, worst": f"{median(hosts):.1%}, {max(hosts):.1%}",
        f"{PLANTED:.0%} more host time, found": _share(found, [Verdict.WORSE]),
        "false verdicts on host and wall time": _share(on_host, moved),
        "false verdicts on device time": _share(every - on_host, moved),
        "times left unsure": _share(every, [Verdict.UNSURE]),
    }


def _changes(base, head):
    """As `kernreg compare` judges a history of these two runs."""
    sides = list(zip(_ENDS, (base, head), strict=True))
    tracks = {case: [Point.of(end, case, run, dict) for end, run in sides] for case in base}
    definitions = {case.benchmark: Definition((), "seconds", None) for case in base}
    series = Series({}, "", "")
    timeline = Timeline("", "", "", definitions, tracks, series)
    return Judge(timeline, {}, len(base)).changes(*(Record(e, series, run) for e, run in sides))


def _spread(case, runs):
    points = [Point.of(_ENDS[0], case, run, dict) for run in runs]
    noise = controlled(points, points[-1])
    return spread([noise.value(point) if noise else point.value for point in points])


def _planted(run, case):
    return run[Case(case.benchmark, tuple(each.replace("none", "planted") for each in case.params))]


def _short(call, extra):
    return Case(_HOST, (repr(call), repr(extra)))


def _growth(run, call, extra):
    """Of the call's host time with this much extra Python, as a share."""
    plain, more = (
        median(own / control for own, control in zip(each.samples, each.controls, strict=True))
        for each in (run[_short(call, "none")], run[_short(call, extra)])
    )
    return more / plain - 1


def _result(row):
    benchmark, params, samples, note = row
    conditions = [notes.conditions_from({})]
    return Case(benchmark, tuple(params)), notes.measurement_from(note, "", samples, conditions, [])


def _share(verdicts, counted):
    count = sum(verdicts[each] for each in counted)
    return f"{count:,} of {verdicts.total():,} ({count / verdicts.total():.1%})"
