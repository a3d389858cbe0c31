"""Host and wall time against their control, and the counts of what a call asks of the host."""

import random
import re
from dataclasses import replace

import pytest
from test_bisection import TIMELINE

from kernreg.config.workspace import Workspace
from kernreg.environment.machine import Machine
from kernreg.jobs.pairs import Pairs
from kernreg.measure.session import Session
from kernreg.model.measurement import Conditions, Gpu
from kernreg.verdict.compare import Judge, settle, unsure_cases
from kernreg.verdict.inputs import FALSE_REPORT
from kernreg.worker.launches.counts import counts_of
from stored import DEVICE, HOST, WALL, beside_control, sampled
from support import SERIES, record, release

T = 2e-5
COMPARE = ("compare", "toy", "1", "2")


@pytest.mark.parametrize(
    ("base", "head", "expected"),
    [
        (beside_control(T), beside_control(1.15 * T), "worse"),
        (beside_control(T), beside_control(T, slowness=1.5), "same"),
        (beside_control(T, slowness=1.5), beside_control(1.3 * T), "worse"),
        (beside_control(T), beside_control(0.8 * T, slowness=1.3), "better"),
        (sampled(T), beside_control(1.15 * T), "unsure"),
        (beside_control(T), beside_control(1.15 * T, conditions=Conditions(cpu="new")), "unsure"),
        (beside_control(T), beside_control(T, slowness=3), "worse"),
    ],
)
def test_times_are_judged_at_one_speed_of_the_host_if_both_can_be(stored, base, head, expected):
    stored.add({HOST: [base, head]})
    assert stored.rows(*COMPARE, status=int(expected == "worse"))[0]["verdict"] == expected


def test_one_stray_process_hides_no_change(stored):
    base = beside_control(T)
    stray = replace(base, samples=(1.4 * T, *base.samples[1:]))
    stored.add({HOST: [stray, beside_control(1.15 * T)]})
    assert stored.rows(*COMPARE, status=1)[0]["verdict"] == "worse"


def test_a_finding_gives_seconds_and_the_counts_that_grew(stored):
    counts = {"python_calls": 195, "launches": 2, "synchronisations": 0, "allocations": 3}
    more = counts | {"python_calls": 1230, "launches": 3, "allocations": 1}
    base, head = beside_control(T, counts=counts), beside_control(2 * T, 1.5, counts=more)
    stored.add({HOST: [base, head]})
    for command in (COMPARE, ("regressions",)):
        (row,) = stored.rows(*command, status=1)
        assert row["values"] == pytest.approx([T, 2 * T])
        assert row["counts"] == {"python_calls": [195, 1230], "launches": [2, 3]}
        why = " ".join(row["why"])
        assert "host 20.0 µs → 40.0 µs" in why
        assert "The clock read 20.0 µs → 60.0 µs" in why
        assert "more Python calls (195 → 1,230), launches (2 → 3)" in why


@pytest.mark.parametrize("metric", [HOST, WALL])
def test_time_spent_waiting_for_the_device_is_not_scaled(stored, metric):
    """A slow host would otherwise hide a kernel that has slowed, or invent one that sped up."""
    counts = {"synchronisations": 1}
    base = beside_control(1e-3, counts=counts)
    slow_host = replace(base, controls=beside_control(1e-3, slowness=1.4).controls)
    stored.add({metric: [base, slow_host], DEVICE: [0.98e-3, 0.98e-3]})
    assert stored.rows(*COMPARE, "-b", metric.metric, status=0)[0]["verdict"] == "same"


def side_by_side(tests):
    definitions = {HOST.benchmark: TIMELINE.definitions[DEVICE.benchmark]}
    return Judge(replace(TIMELINE, definitions=definitions), {}, tests, interleaved=True)


def test_a_library_that_slows_its_whole_process_shows_side_by_side():
    sides = (record("1", {HOST: beside_control(T)}), record("2", {HOST: beside_control(T, 1.5)}))
    judge = side_by_side(tests=1)
    assert [change.verdict for change in judge.changes(*sides)] == ["worse"]


def test_processes_that_spread_widely_raise_few_false_alarms_side_by_side():
    judge = side_by_side(tests=50)
    draw, steady = random.Random(0), beside_control(T)

    def side(name):
        samples = tuple(T * draw.lognormvariate(0, 0.1) for _ in steady.samples)
        return record(name, {HOST: replace(steady, samples=samples)})

    verdicts = [judge.changes(side("1"), side("2"))[0].verdict for _ in range(2000)]
    allowed = len(verdicts) * FALSE_REPORT / judge.tests
    assert sum(each in ("worse", "better") for each in verdicts) <= 3 * allowed


@pytest.mark.parametrize(("ratio", "verdict", "rounds"), [(1.06, "worse", 2), (1.02, "same", 1)])
def test_a_slowdown_within_the_margin_gets_more_processes(ratio, verdict, rounds):
    asked = []

    def measure(cases):
        asked.append(cases)
        sides = (beside_control(each * T, spread=0.04) for each in (1, ratio))
        return [record(name, {HOST: each}) for name, each in zip("12", sides, strict=True)]

    assert settle(measure, [HOST], side_by_side(tests=1), 1, unsure_cases)[0].verdict == "same"
    (change,) = settle(measure, [HOST], side_by_side(tests=1), 3, unsure_cases)
    assert (change.verdict, len(asked) - 1) == (verdict, rounds)


def test_a_history_on_a_restless_host_shows_its_one_step(stored):
    draw = random.Random(0)
    times = [T] * 8 + [1.15 * T] * 8
    stored.add({HOST: [beside_control(each, draw.uniform(1, 1.6)) for each in times]})
    assert stored.changes(status=1) == [("worse", "8", "9", None)]


@pytest.mark.parametrize(
    ("track", "steps"),
    [
        ([T, T, 3 * T, 3 * T, 3, 3, 3.5, 3.5], [("2", "3"), ("6", "7")]),
        ([1, 1, 1, 3 * T, 3, 3, 3], [("3", "4")]),
        ([1, 1, T, 1.2, 1.2], [("2", "4")]),
    ],
)
def test_results_without_a_control_keep_their_rules_among_those_with_one(stored, track, steps):
    stored.add({HOST: [each if each < 1 else beside_control(each * T) for each in track]})
    assert stored.changes(status=1) == [("worse", *step, None) for step in steps]


@pytest.mark.parametrize("slowness", [1.0, 1.9, 2.2])
def test_a_leap_is_laid_to_its_own_release_however_slow_its_host_was(stored, slowness):
    leap = beside_control(14 * T, slowness, spread=0.5)
    stored.add({HOST: [*[beside_control(T)] * 4, leap, *[beside_control(5 * T)] * 3]})
    assert stored.changes(status=1) == [("better", "5", "6", None), ("worse", "4", "5", None)]


@pytest.mark.parametrize(("calls", "alone"), [(range(50, 58), 1.2), ([50] * 4 + [60] * 4, None)])
def test_a_step_says_how_much_of_it_came_with_other_changes_of_the_code(stored, calls, alone):
    times = [0.95, 0.96, 0.97, 1, 1.2, 1.24, 1.25, 1.26]
    counts = ({"synchronisations": 0, "python_calls": each} for each in calls)
    stored.add({HOST: [beside_control(T * time, counts=next(counts)) for time in times]})
    (row,) = stored.rows("regressions", status=1)
    assert row["ratio"] == pytest.approx(1.245 / 0.965)
    assert row["ratio_alone"] == pytest.approx(alone)
    assert ("From 4 to 5 alone it is 1.20×" in " ".join(row["why"])) == bool(alone)


@pytest.mark.parametrize(("asked", "more"), [(WALL, {DEVICE, HOST}), (HOST, {DEVICE})])
def test_a_time_alone_is_still_compared_against_its_control(stored, monkeypatch, asked, more):
    """The base meets a slower host, so the clock reads the same on both sides."""
    sides = beside_control(T, slowness=1.15), beside_control(1.15 * T)

    def interleave(_, cases):
        assert set(cases) == {asked, *more}
        return [{c: sampled(T / 100) if c == DEVICE else each for c in cases} for each in sides]

    monkeypatch.setattr(Session, "series", SERIES)
    hopper = Machine("H200", "Xeon", Gpu("NVIDIA H200", None, (9, 0), "580"))
    session = Session(Workspace(stored.bench.root).library("toy"), hopper, lambda *_: None)
    session.interleave, session.announce, session.suites.installed = interleave, str, str
    ends = release("1"), release("2")
    pairs = Pairs(session, ends, [re.escape(str(asked))], rounds=1)
    (change,) = pairs.judge(*ends, pairs.cases, unsure_cases)
    assert (change.case, change.verdict) == (asked, "worse")


def test_calls_into_python_and_c_are_counted():
    def calling(times):
        return lambda: [abs(one()) for _ in range(times)]

    def one():
        return 1

    few, many = (counts_of(calling(times))["python_calls"] for times in (1, 11))
    assert many - few == 20
