"""Host and wall time against their control, and the counts of what a call asks of the host."""

import random
from dataclasses import replace

import pytest

from kernreg.model.measurement import Conditions
from kernreg.worker.timers.host import counts_of
from stored import DEVICE, HOST, WALL, beside_control, sampled

T = 2e-5
COMPARE = ("compare", "toy", "1", "2")


@pytest.mark.parametrize(
    ("base", "head", "expected"),
    [
        (beside_control(T), beside_control(1.2 * T), "worse"),
        (beside_control(T), beside_control(T, slowness=1.25), "same"),
        (beside_control(T), beside_control(T, slowness=1.8), "unsure"),
        (beside_control(T), beside_control(1.1 * T), "unsure"),
        (beside_control(T, slowness=1.5), beside_control(1.3 * T), "worse"),
        (beside_control(T), beside_control(0.8 * T, slowness=1.3), "better"),
        (sampled(T), beside_control(1.2 * T), "unsure"),
        (beside_control(T), beside_control(1.2 * T, conditions=Conditions(cpu="new")), "unsure"),
        (beside_control(T), beside_control(T, slowness=3), "worse"),
    ],
)
def test_times_are_judged_at_one_speed_of_the_host_if_both_can_be(stored, base, head, expected):
    stored.add({HOST: [base, head]})
    assert stored.rows(*COMPARE, status=int(expected == "worse"))[0]["verdict"] == expected


def test_one_stray_process_hides_no_change(stored):
    base = beside_control(T)
    stray = replace(base, samples=(1.4 * T, *base.samples[1:]))
    stored.add({HOST: [stray, beside_control(1.2 * T)]})
    assert stored.rows(*COMPARE, status=1)[0]["verdict"] == "worse"


def test_a_finding_gives_seconds_and_the_counts_that_grew(stored):
    counts = {"python_calls": 195, "launches": 2, "synchronisations": 0, "allocations": 3}
    more = counts | {"python_calls": 1230, "launches": 3, "allocations": 1}
    base, head = beside_control(T, counts=counts), beside_control(2 * T, 1.5, counts=more)
    stored.add({HOST: [base, head]})
    for command in (COMPARE, ("regressions",)):
        (row,) = stored.rows(*command, status=1)
        assert row["values"] == pytest.approx([T * 1.5**0.5, 2 * T * 1.5**0.5], rel=1e-3)
        assert row["counts"] == {"python_calls": [195, 1230], "launches": [2, 3]}
        why = " ".join(row["why"])
        assert "host 24.5 µs → 49.0 µs" in why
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


def test_a_history_on_a_restless_host_shows_its_one_step(stored):
    draw = random.Random(0)
    times = [T] * 8 + [1.2 * T] * 8
    stored.add({HOST: [beside_control(each, draw.uniform(1, 1.6)) for each in times]})
    assert stored.changes(status=1) == [("worse", "8", "9", None)]


@pytest.mark.parametrize("slowness", [1.0, 1.9, 2.2])
def test_a_leap_is_laid_to_its_own_release_however_slow_its_host_was(stored, slowness):
    leap = beside_control(14 * T, slowness, spread=0.1)
    stored.add({HOST: [*[beside_control(T)] * 4, leap, *[beside_control(5 * T)] * 3]})
    assert stored.changes(status=1) == [("better", "5", "6", None), ("worse", "4", "5", None)]


def test_calls_into_python_and_c_are_counted():
    def calling(times):
        return lambda: [abs(one()) for _ in range(times)]

    def one():
        return 1

    few, many = (counts_of(calling(times))["python_calls"] for times in (1, 11))
    assert many - few == 20
