"""The statistics, on seeded noise."""

import itertools
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernreg.model.measurement import Case, Outcome
from kernreg.model.specs import Definition
from kernreg.model.timeline import Point, Timeline
from kernreg.verdict import noise
from kernreg.verdict.changes import Verdict
from kernreg.verdict.compare import Judge, settle, unsure_cases
from kernreg.verdict.levels import find_levels
from kernreg.verdict.noise import Reading
from kernreg.verdict.student import critical, tail
from stored import DEVICE, WALL, noisy
from support import SERIES, ok, record, release

MODELS = [noise.DEVICE, noise.HOST, noise.FIRST_CALL, noise.MEMORY, noise.ERROR, noise.PLAIN_ASV]


@pytest.mark.parametrize(
    ("chance", "degrees_of_freedom", "t"),
    [(0.05, 1, 12.706), (0.05, 2, 4.303), (0.01, 7, 3.499), (0.001, 12, 4.318), (0.05, 999, 1.984)],
)
def test_students_t_is_that_of_the_tables(chance, degrees_of_freedom, t):
    assert critical(chance, degrees_of_freedom) == pytest.approx(t, abs=1e-3)


@given(st.floats(1e-9, 0.9), st.integers(2, 100))
def test_the_critical_value_has_the_tail_that_was_asked_for(chance, degrees_of_freedom):
    assert tail(critical(chance, degrees_of_freedom), degrees_of_freedom) == pytest.approx(
        chance, rel=1e-3
    )


def steps(model, measurements):
    readings = [
        model.read(Point(release("1"), each.outcome, each.samples)) for each in measurements
    ]
    return [level.start for level in find_levels(readings, model)[0][1:]]


@given(st.lists(st.floats(-1e30, 1e30), max_size=40), st.sampled_from(MODELS))
def test_levels_cover_any_history_and_all_differ(values, model):
    readings = [model.read(Point(release("1"), Outcome.OK, (value,))) for value in values]
    levels, threshold = find_levels(readings, model)
    assert [at for level in levels for at in range(level.start, level.stop)] == [
        *range(len(values))
    ]
    assert all(threshold.distance(*pair) >= 1 for pair in itertools.pairwise(levels))


@given(st.lists(st.sampled_from([1e-4, 2e-4, 8e-4]), min_size=1, max_size=12))
def test_clean_steps_in_device_time_are_all_found_however_many(values):
    expected = [at for at in range(1, len(values)) if values[at] != values[at - 1]]
    assert steps(noise.DEVICE, [ok(*5 * [value]) for value in values]) == expected


@pytest.mark.parametrize(
    ("model", "value", "within", "between"),
    [
        (noise.DEVICE, 1e-4, 0.003, 0.002),
        (noise.DEVICE, 1.4e-6, 0.018, 0.01),
        (noise.DEVICE, 6e-6, 0.004, 0.01),
        (noise.HOST, 2e-5, 0.05, 0.12),
        (noise.HOST, 1e-2, 0.19, 0.15),
        (noise.PLAIN_ASV, 1.0, 0, 0.01),
        (noise.PLAIN_ASV, 1.0, 0, 0.2),
    ],
)
def test_noise_alone_is_hardly_ever_a_step(model, value, within, between):
    draw = random.Random(0)
    histories = (
        [noisy(draw, value * draw.lognormvariate(0, between), within) for _ in range(10)]
        for _ in range(400)
    )
    assert sum(bool(steps(model, history)) for history in histories) <= 4 + 8 * model.outliers


@pytest.mark.parametrize("at", [1, 5, 9])
@pytest.mark.parametrize(("spread", "least", "most"), [(0.003, 95, 100), (0.04, 0, 2)])
def test_two_percent_is_a_step_only_where_the_samples_support_it(at, spread, least, most):
    draw = random.Random(at)
    histories = (
        [noisy(draw, 5e-5 * (1.02 if n >= at else 1), spread) for n in range(10)]
        for _ in range(100)
    )
    assert least <= sum(steps(noise.DEVICE, history) == [at] for history in histories) <= most


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 1, 1, 1.3, 1, 1, 1], []),
        ([1, 1, 1, 1.3, 1.3, 1, 1, 1], []),
        ([1, 1, 1, 2, 1, 1, 1], [3, 4]),
        ([1, 1, 1, 1.1, 1.1, 1.1, 1, 1, 1], [3, 6]),
        ([1.15, 1, 1, 1, 1], []),
        ([1, 1, 1.1, 1.1, 1.1], [2]),
        ([1, 1.1], [1]),
        ([1, 2, 4, 8], [1, 2, 3]),
        ([1, 1, 1.1, 1.3, 1.3, 1.6, 1.9, 2.2], [2, 3, 5, 6, 7]),
        ([1] * 3 + [1.45] * 2 + [1.25] * 7, [3, 5]),
        ([1] * 6 + [1.3] * 2 + [1.1] * 4, [6, 8]),
        ([1] * 5 + [0.5] + [1] * 5, []),
        ([1, 1, 1, 1e300, 1e300], [3]),
        ([1, 1.2, 1, 1, 1.2, 1, 1.2, 1, 1, 1.2], []),
    ],
)
def test_stock_asvs_outliers_are_told_from_steps(values, expected):
    assert steps(noise.PLAIN_ASV, map(ok, values)) == expected


@pytest.mark.parametrize(
    ("model", "growth"),
    [(noise.DEVICE, 1.005), (noise.DEVICE, 1.02), (noise.HOST, 1.25), (noise.PLAIN_ASV, 1.1)],
)
def test_a_history_that_slows_at_every_release_is_not_taken_for_noise(model, growth):
    draw = random.Random(0)
    assert steps(model, [noisy(draw, 1e-3 * growth**n, 0.001) for n in range(10)])


def judge(cases):
    definitions = {case.benchmark: Definition(("n",), "seconds", "1") for case in cases}
    return Judge(Timeline("toy", "box", "", definitions, {}, SERIES), {}, len(cases))


def settled(draw, cases, value, ratio, spread, rounds=3):
    asked = []

    def measure(cases):
        asked.append(cases)
        return [
            record(version, {case: noisy(draw, value * by, spread(case)) for case in cases})
            for version, by in (("1", 1), ("2", ratio))
        ]

    return settle(measure, cases, judge(cases), rounds, unsure_cases), asked


def shapes(case, count):
    return [Case(case.benchmark, (str(n),)) for n in range(count)]


@pytest.mark.parametrize(("case", "spread"), [(DEVICE, 0.01), (WALL, 0.15)])
def test_few_reports_of_a_hundred_unchanged_cases_have_an_alarm(case, spread):
    draw, alarms = random.Random(0), {Verdict.WORSE, Verdict.BETTER}
    reports = (settled(draw, shapes(case, 100), 1e-4, 1, lambda _: spread)[0] for _ in range(30))
    assert sum(any(each.verdict in alarms for each in report) for report in reports) <= 2


def test_more_samples_are_taken_only_where_it_is_unsure():
    quiet, loud = cases = shapes(DEVICE, 2)
    spreads = {quiet: 0.001, loud: 0.03}
    changes, asked = settled(random.Random(0), cases, 1e-4, 1.02, spreads.get)
    assert asked == [cases, [loud], [loud]]
    assert [change.verdict for change in changes] == [Verdict.WORSE, Verdict.UNSURE]
    assert int(changes[1].remedy.split()[1]) > 15

    changes, asked = settled(random.Random(0), cases, 1e-4, 1.02, spreads.get, rounds=60)
    assert changes[1].verdict is Verdict.WORSE
    assert 3 < len(asked) < 60


def test_a_workload_of_one_process_is_not_judged_on_one_sample():
    draw = random.Random(0)

    def measure(cases):
        return [record(v, {DEVICE: ok(1e-3 * draw.lognormvariate(0, 0.01))}) for v in "12"]

    verdicts = [
        settle(measure, [DEVICE], judge([DEVICE]), 3, unsure_cases)[0].verdict for _ in range(200)
    ]
    assert verdicts.count(Verdict.WORSE) + verdicts.count(Verdict.BETTER) <= 10


def test_intervals_hold_the_true_ratio():
    changes, _ = settled(random.Random(0), shapes(DEVICE, 200), 1e-4, 1.1, lambda _: 0.01)
    assert all(low < 1.1 < high for low, high in (change.shift.interval for change in changes))
    assert all(math.isclose(change.shift.ratio, 1.1, rel_tol=0.03) for change in changes)


def test_series_that_share_the_chance_of_a_false_step_need_a_larger_one():
    readings = [Reading(position, 0.01) for position in [0] * 4 + [0.045] * 4]

    assert [len(find_levels(readings, noise.DEVICE, among)[0]) for among in (1, 1634)] == [2, 1]


def test_many_histories_of_pure_noise_share_one_chance_of_a_false_step():
    draw, cases = random.Random(0), 4000
    histories = [[Reading(draw.gauss(0, 0.03), 0.02) for _ in range(8)] for _ in range(cases)]
    apart, together = (
        sum(len(find_levels(each, noise.DEVICE, among)[0]) > 1 for each in histories)
        for among in (1, cases)
    )
    assert apart > together == 0
