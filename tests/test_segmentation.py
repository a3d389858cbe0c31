"""The segmentation of plain asv histories, on made-up results."""

import itertools
import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernreg.segmentation import History, segment

VALUES = st.lists(
    st.floats(allow_nan=False, allow_infinity=False) | st.floats(1, 1.3) | st.integers(-1, 3),
    max_size=30,
)


def history(values, widths=None, unit="seconds", threshold=None, higher_is_better=False):
    return History(values, widths or [0] * len(values), unit, threshold, higher_is_better)


def boundaries(levels):
    return [index for index in range(1, len(levels)) if levels[index] is not levels[index - 1]]


def steps(values, **options):
    return boundaries(segment([history(values, **options)])[0])


def lognormal(draw, spread, length):
    return [draw.lognormvariate(0, spread) for _ in range(length)]


@settings(max_examples=100, deadline=None)
@given(VALUES, st.floats(min_value=0), st.none() | st.floats(0, 10))
def test_any_history_is_covered_by_levels_that_differ_from_their_neighbours(
    values, width, threshold
):
    widths = [0 if index % 3 else width for index in range(len(values))]
    (levels,) = segment([history(values, widths, threshold=threshold)])
    distinct = [level for level, _ in itertools.groupby(levels)]
    assert len(levels) == len(values)
    assert len(set(distinct)) == len(distinct)
    for old, new in itertools.pairwise(distinct):
        assert old.differs_from(new)
        assert abs(new.position - old.position) >= max(old.smallest, old.half_width(new))
    for one, other in itertools.product(distinct, repeat=2):
        assert math.isfinite(one.value)
        assert one.differs_from(other) == other.differs_from(one)
        assert not one.differs_from(one)
        assert 0 < one.half_width(other) < math.inf


@settings(max_examples=50, deadline=None)
@given(st.integers(0, 1000), st.sampled_from([1e-9, 1e12]))
def test_the_size_of_the_unit_does_not_matter(seed, factor):
    values = lognormal(random.Random(seed), 0.05, 20)
    assert steps([value * factor for value in values]) == steps(values)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([], []),
        ([0], []),
        ([1, 2], [1]),
        ([1, 1.1], [1]),
        ([1, 1, 1.1, 1.1, 1.1], [2]),
        ([1] * 30 + [1.04] * 30, []),
        ([1] * 30 + [1.06] * 30, [30]),
        ([1, 1, 1, 1.1, 1.1, 1.1, 1, 1, 1], [3, 6]),
        ([1, 2, 4, 8], [1, 2, 3]),
        ([1, 1, 1.1, 1.3, 1.3, 1.6, 1.9, 2.2], [2, 3, 5, 6, 7]),
        ([1, 1, 1, 1e300, 1e300], [3]),
        ([0] * 4 + [8] * 4 + [4] * 4, [4, 8]),
        ([-8] * 4 + [-2] * 4 + [-4] * 4, [4, 8]),
    ],
)
def test_clean_steps_are_found(values, expected):
    assert steps(values) == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 1, 1, 1.3, 1, 1, 1], []),
        ([1, 1, 1, 1.3, 1.3, 1, 1, 1], []),
        ([1, 1, 1, 2, 1, 1, 1], [3, 4]),
        ([1.15, 1, 1, 1, 1], []),
        ([1, 1.3, 1.3, 1.3], [1]),
        ([1] * 3 + [1.45] * 2 + [1.25] * 7, [3, 5]),
        ([1] * 6 + [1.3] * 2 + [1.1] * 4, [6, 8]),
        ([1, 1, 1.4, 1, 1, 1] + [1.2] * 6, [6]),
        ([1] * 5 + [0.5] + [1] * 5, []),
        ([1] * 5 + [0.001] + [1] * 5 + [1.1] * 3, [11]),
        ([1, 1.2, 1, 1, 1.2, 1, 1.2, 1, 1, 1.2], []),
        ([1, 1.3] * 3 + [12] + [1.3, 1] * 3 + [1.3], [6, 7]),
    ],
)
def test_outliers_are_told_from_steps(values, expected):
    assert steps(values) == expected


@pytest.mark.parametrize(("higher_is_better", "sign"), [(False, -1), (True, 1)])
def test_a_level_has_its_median_and_a_position_on_which_higher_is_worse(higher_is_better, sign):
    (levels,) = segment([history([8, 8.1, 7.9, 4, 4], higher_is_better=higher_is_better)])
    assert (levels[0].value, levels[-1].value) == (8, 4)
    assert levels[-1].position - levels[0].position == pytest.approx(sign * math.log(2))


@pytest.mark.parametrize(
    ("ratio", "threshold", "expected"), [(1.2, 0.5, []), (1.03, 0.01, [4]), (1, 0, [])]
)
def test_the_configured_threshold_replaces_the_usual_one(ratio, threshold, expected):
    assert steps([1] * 4 + [ratio] * 4, threshold=threshold) == expected


@pytest.mark.parametrize(
    ("value", "width", "expected"), [(1.12, 0.01, [11]), (1.12, 0.3, []), (1.3, 3, [11])]
)
def test_a_wide_interval_excuses_only_a_small_step(value, width, expected):
    assert steps([1] * 11 + [value], widths=[0.01] * 11 + [width]) == expected


@pytest.mark.parametrize("counts", [(0, 1), (3, 4), (0, 1, 2), (0, 0, 0, 1), (0, 1, 1, 1), (0, 5)])
def test_a_count_that_is_drawn_at_random_has_no_step(counts):
    draw = random.Random(0)
    assert not any(steps(draw.choices(counts, k=60)) for _ in range(30))


@pytest.mark.parametrize(("old", "new"), [(0, 1), (3, 4)])
@pytest.mark.parametrize("start", [1, 30, 59])
def test_a_steady_count_that_changes_has_a_step_even_beside_random_ones(old, new, start):
    draw = random.Random(0)
    others = [history(draw.choices((0, 1), k=60)) for _ in range(10)]
    levels = segment([history([old] * start + [new] * (60 - start)), *others])[0]
    assert boundaries(levels) == [start]


@pytest.mark.parametrize(
    "noise",
    [
        lambda draw: draw.gauss(0, 1),
        lambda draw: abs(draw.gauss(0, 1)),
        lambda draw: draw.lognormvariate(0, 1),
    ],
)
def test_noise_of_any_width_has_no_step(noise):
    draw = random.Random(0)
    assert not any(steps([noise(draw) for _ in range(60)]) for _ in range(9))


@pytest.mark.parametrize(("spread", "most"), [(0.01, 0), (0.2, 12)])
def test_a_short_history_of_noise_seldom_has_a_step(spread, most):
    draw = random.Random(0)
    assert sum(bool(steps(lognormal(draw, spread, 10))) for _ in range(400)) <= most


def test_a_step_across_zero_is_found_in_noise():
    draw = random.Random(0)
    assert steps([draw.gauss(8 * (index >= 30), 1) for index in range(60)]) == [30]


def test_a_step_in_a_long_history_is_found_at_its_commit():
    draw = random.Random(0)
    for start in (2, 700, 1999):
        values = [draw.gauss(1.1 if index >= start else 1, 0.01) for index in range(2000)]
        assert steps(values) == [start]


@pytest.mark.parametrize(("spread", "ratio"), [(0.02, 1.2), (0.05, 1.6)])
def test_the_other_histories_tell_how_noisy_the_machine_is(spread, ratio):
    draw = random.Random(1)
    series = [lognormal(draw, spread, 12) for _ in range(400)]
    for values in series[:100]:
        values[-1] *= ratio
    found = [bool(boundaries(levels)) for levels in segment(list(map(history, series)))]
    assert sum(found[:100]) >= 90
    assert sum(found[100:]) <= 3


def test_a_noisy_unit_says_nothing_about_another():
    draw = random.Random(0)
    noisy = [history(lognormal(draw, 0.2, 12)) for _ in range(10)]
    sizes = history([100, 101] * 3 + [110, 111] * 3, unit="bytes")
    assert boundaries(segment([sizes, *noisy])[0]) == [6]


@pytest.mark.parametrize(("growth", "length"), [(1.1, 8), (1.02, 30), (1.002, 200)])
def test_a_steady_creep_is_not_taken_for_noise(growth, length):
    draw = random.Random(0)
    series = [[growth**n * draw.gauss(1, 0.001) for n in range(length)] for _ in range(12)]
    assert all(map(boundaries, segment(list(map(history, series)))))
