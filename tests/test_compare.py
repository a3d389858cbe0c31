"""`kernreg compare` on stored results."""

from dataclasses import replace

import pytest

from kernreg.errors import Fault
from kernreg.model.measurement import Checked, Disturbance, Outcome, Timer
from stored import DEVICE, ERROR, HOST, WALL, problem, sampled
from support import SERIES, ok

T = 1e-4
WRONG, FAILED, SKIPPED = map(problem, (Outcome.WRONG, Outcome.FAILED, Outcome.SKIPPED))
COMPARE = ("compare", "toy", "1", "2")


@pytest.mark.parametrize(
    ("base", "head", "verdict", "ratio"),
    [
        (T, 1.005 * T, "same", 1.005),
        (T, 1.02 * T, "worse", 1.02),
        (T, T / 3, "better", 1 / 3),
        (sampled(T, 0.05), sampled(1.02 * T, 0.05), "unsure", 1.02),
        (T, sampled(1.03 * T, disturbances=(Disturbance.HEAT,)), "unsure", 1.03),
        (T, WRONG, "wrong", None),
        (WRONG, WRONG, "wrong", None),
        (SKIPPED, FAILED, "failed", None),
        (T, SKIPPED, "lost", None),
        (WRONG, T, "better", None),
    ],
)
def test_a_case_gets_its_verdict(stored, base, head, verdict, ratio):
    stored.add({DEVICE: [base, head]})
    status = int(verdict in ("worse", "wrong", "failed", "lost"))
    (row,) = stored.rows(*COMPARE, status=status)
    assert (row["verdict"], row["ratio"]) == (verdict, pytest.approx(ratio))
    assert bool(row["interval"]) == bool(ratio)
    assert bool(row["remedy"]) == (verdict == "unsure")
    for style in ("table", "markdown"):
        assert f"1 {verdict}." in stored(*COMPARE, "--format", style, status=status)


def test_each_metric_has_its_own_noise(stored):
    stored.add({DEVICE: [T, 1.04 * T], HOST: [T, 1.04 * T], ERROR: [ok(0), ok(1e-3)]})
    verdicts = {r["benchmark"]: (r["verdict"], r["ratio"]) for r in stored.rows(*COMPARE, status=1)}
    assert verdicts == {
        DEVICE.benchmark: ("worse", pytest.approx(1.04)),
        HOST.benchmark: ("same", pytest.approx(1.04)),
        ERROR.benchmark: ("worse", None),
    }


@pytest.mark.parametrize(
    "other",
    [
        replace(SERIES, machine={**SERIES.machine, "machine": "other"}),
        replace(SERIES, timer=Timer.EVENTS),
    ],
)
def test_it_refuses_to_cross_machines_or_timers(stored, other):
    stored.add({DEVICE: [T]})
    stored.add({DEVICE: [T]}, other, first=2)
    said = stored(*COMPARE, status=2)
    assert f"1 on {SERIES}" in said
    assert f"2 on {other}" in said


def test_it_refuses_to_cross_versions_of_a_workload(stored):
    stored.add({DEVICE: [sampled(T, version="0"), T], WALL: [T, T]})
    assert "Only toy 2 has results of 1 case of ops.W" in stored(*COMPARE, status=2)
    assert "1 same" in stored(*COMPARE, "-b", "time_call", status=0)


def test_what_gets_no_verdict_is_mentioned(stored):
    stored.add({DEVICE: [SKIPPED, T], HOST: [T, None], WALL: [T, T]})
    said = stored(*COMPARE, status=2)
    assert "Only toy 1 has results of 1 case of ops.W. Add --measure" in said
    assert "New in toy 2, and so with no verdict: 1 case." in said
    stored(*COMPARE, "-b", "gpu_time|time_call", status=0)


def test_a_base_that_never_ran_is_an_error(stored):
    stored.add({DEVICE: [problem(Outcome.FAILED, "no wheel", provisional=True), T]})
    assert "no wheel" in stored(*COMPARE, status=2)


def test_a_case_that_the_machine_failed_on_the_base_is_a_doubt(stored):
    ours = problem(Outcome.FAILED, "no helper", provisional=True, fault=Fault.MACHINE)
    stored.add({DEVICE: [ours, T], HOST: [T, T]})
    assert "no helper" in stored(*COMPARE, status=2)


def test_an_unchecked_result_does_not_fix_a_wrong_one(stored):
    stored.add({DEVICE: [T, WRONG, sampled(T, checked=Checked.NO)]})
    assert stored.rows("compare", "toy", "2", "3", status=2)[-1]["verdict"] == "unsure"
    said = " ".join(stored("regressions", status=1).split())
    assert "avoid 2 to 3" in said
    assert "none shows a fix" in said
    stored.add({DEVICE: [T]}, first=4)
    assert "fixed in 4" in stored("regressions", status=0)


def test_options_that_contradict_each_other_are_refused(stored):
    assert "--rounds goes with --measure" in stored(*COMPARE, "--rounds", "2", status=2)
    assert "Drop --machine" in stored(*COMPARE, "--measure", "--machine", "far", status=2)
    assert "Stored: neither" in stored(*COMPARE, status=2)
