"""A move that a card or a restless host can account for is `unsure`."""

from dataclasses import replace

import pytest
from test_host_cost import side_by_side
from test_machine_code import launching

from kernreg.model.measurement import Conditions, Disturbance
from stored import DEVICE, HOST, WALL, beside_control, sampled
from support import ok, record

T = 2e-5
# torch.cumsum in four releases, each as (times, controls) in µs. Side by side they are equal.
CUMSUM = [
    ((19.0, 17.8, 16.7, 21.9, 19.9), (23.0, 20.7, 19.1, 22.5, 22.9)),
    ((20.9, 16.4, 30.9, 34.8, 24.6), (21.9, 16.5, 28.1, 29.2, 25.0)),
    ((24.3, 22.0, 21.9, 29.0, 28.3), (21.8, 22.7, 21.1, 26.6, 25.4)),
    ((24.8, 31.2, 26.1, 20.1, 20.7), (23.5, 27.7, 23.4, 21.2, 20.5)),
]


def on_restless_host(value, launches=1):
    paces = (1.0, 1.3, 0.9, 1.1, 1.2)
    each = beside_control(value, counts={"synchronisations": 0, "launches": launches})
    samples = tuple(pace * sample for pace, sample in zip(paces, each.samples, strict=True))
    return replace(each, samples=samples, controls=tuple(1e-5 * pace for pace in paces))


def on_calm_host(value):
    return beside_control(value, counts={"synchronisations": 0, "launches": 1})


def on_cards(cards, times):
    return [
        sampled(time * 1e-6, conditions=Conditions(versions={"card": card.strip()}))
        for card, time in zip(cards, times, strict=True)
    ]


def with_code(cards, codes, times):
    return [
        replace(each, kernels=launching(each.value, code=code.strip()).kernels)
        for each, code in zip(on_cards(cards, times), codes, strict=True)
    ]


def with_newest_disturbed(results):
    return [*results[:-1], replace(results[-1], disturbances=(Disturbance.SHARED,))]


def test_a_false_alarm_that_was_measured_is_unsure(stored):
    def result(times, controls):
        each = ok(*(time * 1e-6 for time in times))
        controls = tuple(time * 1e-6 for time in controls)
        return replace(each, controls=controls, counts={"synchronisations": 0})

    stored.add({HOST: [result(*each) for each in CUMSUM]})
    for command in (("regressions",), ("compare", "toy", "1", "2")):
        (row,) = stored.rows(*command, status=0)
        assert (row["verdict"], row["after"]) == ("unsure", "2")
        assert row["remedy"].startswith("The one run of 1 had a restless host")


@pytest.mark.parametrize(
    ("newest", "verdict"),
    [
        ([on_restless_host(1.15 * T)], "unsure"),
        ([on_restless_host(0.85 * T)], "unsure"),
        ([on_calm_host(1.15 * T)], "worse"),
        ([on_restless_host(1.4 * T)], "worse"),
        ([on_restless_host(1.15 * T, launches=2)], "worse"),
        ([on_restless_host(1.15 * T)] * 2, "worse"),
    ],
)
def test_a_step_of_the_host_needs_more_than_one_restless_run(stored, newest, verdict):
    stored.add({HOST: [*[on_calm_host(T)] * 4, *newest]})
    assert stored.changes(status=int(verdict == "worse")) == [(verdict, "4", "5", None)]


def test_a_restless_host_raises_no_doubt_side_by_side():
    sides = (record(str(n), {HOST: on_restless_host(n * T / 5)}) for n in (5, 6))
    assert [change.verdict for change in side_by_side(tests=1).changes(*sides)] == ["worse"]


@pytest.mark.parametrize(
    ("cards", "slower", "verdict"),
    [
        ("aaabb", 88, "unsure"),
        ("abcdd", 88, "unsure"),
        ("aaabc", 88, "unsure"),
        ("aaabb", 95, "worse"),
        ("aaaaa", 88, "worse"),
        ("aaaba", 88, "worse"),
        ("abcde", 88, "worse"),
        ("   bb", 88, "worse"),
        (" aabb", 88, "unsure"),
    ],
)
def test_a_small_step_of_the_device_must_not_be_one_cards(stored, cards, slower, verdict):
    stored.add({DEVICE: on_cards(cards, [81, 81, 81, slower, slower])})
    assert stored.changes(status=int(verdict == "worse")) == [(verdict, "3", "4", None)]


def test_one_result_from_another_card_is_no_regression(stored):
    stored.add({DEVICE: on_cards("aabaa", [81, 81, 88, 81, 81])})
    assert stored.changes(status=0) == [("better", "3", "4", None), ("unsure", "2", "3", "4")]
    (row,) = stored.rows("compare", "toy", "2", "3", status=0)
    assert row["remedy"].startswith("The two sides ran on different cards")


@pytest.mark.parametrize(
    ("cards", "codes", "before", "after"),
    [
        ("aabaa", "xxyyy", "2", "4"),
        ("aaaba", "xxxxy", "3", "5"),
        ("aabaa", "xxxyy", "3", "4"),
        ("aabaa", "xxxxx", "3", "4"),
        ("aaaaa", "xxyyy", "3", "4"),
        ("aa aa", "xxyyy", "3", "4"),
        ("aabaa", "  yyy", "3", "4"),
        ("aabaa", "xx   ", "3", "4"),
    ],
)
def test_equal_code_on_another_card_is_not_blamed_alone(stored, cards, codes, before, after):
    stored.add({DEVICE: with_code(cards, codes, [81, 81, 81, 85, 85])})
    assert stored.changes(status=1) == [("worse", before, after, None)]


@pytest.mark.parametrize(
    ("cards", "times", "steps"),
    [
        ("aaabcde", [88, 96, 104, 113], [("3", "5"), ("5", "7")]),
        ("aaabbaa", [85, 85, 89, 89], [("3", "6")]),
        ("aaabbaa", [88, 88, 85, 85], [("3", "6")]),
    ],
)
def test_doubted_steps_add_up(stored, cards, times, steps):
    stored.add({DEVICE: with_code(cards, "xxxpqrs", [81, 81, 81, *times])})
    assert sorted(stored.changes(status=1)) == [("worse", *step, None) for step in steps]


def test_two_restless_runs_do_not_hide_a_large_regression(stored):
    stored.add({HOST: [*[on_calm_host(T)] * 4, *map(on_restless_host, (1.25 * T, 1.56 * T))]})
    assert stored.changes(status=1) == [("worse", "4", "6", None)]


@pytest.mark.parametrize(("codes", "fixed_in"), [("xxxyyyy", None), ("xxxyyzz", "6")])
def test_a_faster_card_alone_fixes_nothing(stored, codes, fixed_in):
    stored.add({DEVICE: with_code("aaaaabb", codes, [81, 81, 81, 87, 87, 81, 81])})
    assert ("worse", "3", "4", fixed_in) in stored.changes(status=int(not fixed_in))


@pytest.mark.parametrize(
    ("case", "results"),
    [
        (DEVICE, with_code("aaaab", "xxxxy", [81, 81, 81, 81, 88])),
        (HOST, [*[on_calm_host(T)] * 4, on_restless_host(1.22 * T)]),
    ],
)
def test_a_slower_result_with_two_doubts_is_still_told(stored, case, results):
    stored.add({case: with_newest_disturbed(results)})
    assert stored.changes(status=0) == [("unsure", "4", "5", None)]


def test_a_step_is_not_widened_to_a_disturbed_result(stored):
    results = with_code("baabba", "xxxxxy", [81, 81, 81, 85, 85, 85])
    stored.add({DEVICE: with_newest_disturbed(results)})
    assert stored.changes(status=1) == [("worse", "3", "4", None)]


def test_a_restless_host_accounts_for_no_more_than_its_own_part(stored):
    slower = replace(on_calm_host(1.25e-3), controls=on_restless_host(T).controls)
    stored.add({DEVICE: [1e-3] * 5, WALL: [*[on_calm_host(1.02e-3)] * 4, slower]})
    assert stored.changes(status=1) == [("worse", "4", "5", None)]
