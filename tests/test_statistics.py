"""The statistics and the judge's error rates, on seeded noise."""

import math
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernreg.model.measurement import Outcome, Purpose, Run
from kernreg.model.metrics import CLOCK, CORRECTED, DEVICE, METRICS
from kernreg.model.timeline import Point, Reading
from kernreg.stats import critical_t, estimate, p_value, standard_error, trimmed_mean
from kernreg.verdict.shifts import shift_between
from support import release

POLICIES = [CORRECTED, *(info.policy for info in METRICS.values())]
SAMPLES = st.lists(st.floats(-1e30, 1e30), min_size=1, max_size=10)


@pytest.mark.parametrize(
    ("alpha", "degrees_of_freedom", "t"),
    [(0.05, 1, 12.706), (0.05, 2, 4.303), (0.01, 7, 3.499), (0.001, 12, 4.318), (0.05, 999, 1.984)],
)
def test_students_t_is_that_of_the_tables(alpha, degrees_of_freedom, t):
    assert critical_t(alpha, degrees_of_freedom) == pytest.approx(t, abs=1e-3)


@given(st.floats(1e-9, 0.9), st.integers(2, 100))
def test_the_critical_value_has_the_p_value_that_was_asked_for(alpha, degrees_of_freedom):
    t = critical_t(alpha, degrees_of_freedom)
    assert p_value(t, degrees_of_freedom) == pytest.approx(alpha, rel=1e-3)


def test_an_outlier_moves_neither_the_trimmed_mean_nor_its_error():
    for outlier in (5, 1e6):
        assert trimmed_mean([1, 2, 3, 4, outlier]) == 3
        assert standard_error([1, 2, 3, 4, outlier]) == pytest.approx(math.sqrt(4 / 6))


def test_samples_that_agree_by_luck_get_the_noise_floor():
    assert estimate([1.0] * 4, noise_floor=0.02).error == 0.01


def shift(base, head, policy, purpose=None, higher_is_better=False):
    """Without a purpose, the two come from separate runs."""
    run = Run("one", purpose) if purpose else Run()
    then, now = (
        Point(release("1"), Outcome.OK, tuple(samples), (Reading(tuple(samples), run),))
        for samples in (base, head)
    )
    return shift_between(then, now, policy, higher_is_better)


@given(SAMPLES, SAMPLES, st.sampled_from(POLICIES), st.sampled_from([None, *Purpose]))
def test_any_samples_get_a_verdict_that_turns_with_the_sides(base, head, policy, purpose):
    opposite = {"worse": "better", "better": "worse"}
    there = shift(base, head, policy, purpose)
    assert all(map(math.isfinite, (there.before, there.after, there.size, there.half_width)))
    turned = opposite.get(there.verdict, there.verdict)
    assert shift(head, base, policy, purpose).verdict == turned
    assert shift(base, head, policy, purpose, higher_is_better=True).verdict == turned


def shifts(policy, value, ratio, spread, purpose, count, trials=2000):
    draw = random.Random(0)
    for _ in range(trials):
        base, head = (
            [value * by * draw.lognormvariate(0, spread) for _ in range(count)] for by in (1, ratio)
        )
        yield shift(base, head, policy, purpose)


@pytest.mark.parametrize(
    ("policy", "value", "spread"),
    [(DEVICE, 1e-4, 0.003), (DEVICE, 1e-4, 0.02), (DEVICE, 1.4e-6, 0.02), (CORRECTED, 2e-5, 0.1)],
)
@pytest.mark.parametrize("count", [3, 8])
def test_a_comparison_of_equal_code_hardly_ever_shows_a_change(policy, value, spread, count):
    verdicts = Counter(
        s.verdict for s in shifts(policy, value, 1, spread, Purpose.COMPARISON, count)
    )
    assert verdicts["worse"] + verdicts["better"] <= 3


@pytest.mark.parametrize(
    ("policy", "value", "ratio", "spread"),
    [(DEVICE, 1e-4, 1.02, 0.004), (CORRECTED, 2e-5, 1.1, 0.02), (CLOCK, 1e-2, 1.1, 0.01)],
)
def test_a_small_change_is_suspected_and_confirmed_19_times_in_20(policy, value, ratio, spread):
    screens = shifts(policy, value, ratio, spread, Purpose.SCREEN, 3, 400)
    confirmations = shifts(policy, value, ratio, spread, Purpose.CONFIRMATION, 8, 400)
    pairs = zip(screens, confirmations, strict=True)
    assert (
        sum(screen.verdict != "same" and last.verdict == "worse" for screen, last in pairs) >= 380
    )


def test_intervals_hold_the_true_ratio():
    found = shifts(DEVICE, 1e-4, 1.1, 0.01, Purpose.COMPARISON, 8, 200)
    assert all(low < 1.1 < high for low, high in (shift.interval for shift in found))


def test_a_change_as_large_as_the_margin_is_seldom_called_the_same():
    found = shifts(DEVICE, 1e-4, 1.0203, 0.01, None, 3)
    assert sum(shift.verdict == "same" for shift in found) <= 0.05 * 2000


def test_separate_runs_get_the_widest_interval_and_a_confirmation_the_narrowest():
    samples = [1e-5] * 5
    purposes = (Purpose.CONFIRMATION, Purpose.COMPARISON, Purpose.SCREEN, None)
    widths = [shift(samples, samples, DEVICE, purpose).half_width for purpose in purposes]
    assert widths == sorted(set(widths))
