"""A slowdown that a card or a disturbance could account for is `unsure`, and never a status 0."""

from dataclasses import replace

import pytest

from kernreg.model.measurement import Conditions, Disturbance
from stored import DEVICE, HOST, WALL, sampled
from support import ok

# torch.cumsum in four releases, each as (times, controls) in µs. Side by side they are equal.
CUMSUM = [
    ((19.0, 17.8, 16.7, 21.9, 19.9), (23.0, 20.7, 19.1, 22.5, 22.9)),
    ((20.9, 16.4, 30.9, 34.8, 24.6), (21.9, 16.5, 28.1, 29.2, 25.0)),
    ((24.3, 22.0, 21.9, 29.0, 28.3), (21.8, 22.7, 21.1, 26.6, 25.4)),
    ((24.8, 31.2, 26.1, 20.1, 20.7), (23.5, 27.7, 23.4, 21.2, 20.5)),
]


def on_cards(cards, times):
    return [
        sampled(time * 1e-6, conditions=Conditions(versions={"card": card}))
        for card, time in zip(cards, times, strict=True)
    ]


def test_a_false_alarm_that_was_measured_on_a_restless_host_is_not_worse(stored):
    def result(times, controls):
        controls = tuple(time * 1e-6 for time in controls)
        samples = ok(*(time * 1e-6 for time in times))
        return replace(samples, controls=controls, counts={"synchronisations": 0})

    stored.add({HOST: [result(*release) for release in CUMSUM]})
    for command in (("regressions",), ("compare", "toy", "1", "2")):
        (row,) = stored.rows(*command, status=2)
        assert (row["verdict"], row["after"]) == ("unsure", "2")


@pytest.mark.parametrize(
    ("cards", "times", "status", "expected"),
    [
        ("aaaaa", [81, 81, 81, 88, 88], 1, [("worse", "3", "4", None)]),
        ("aaabb", [81, 81, 81, 88, 88], 2, [("unsure", "3", "4", None)]),
        ("aaabb", [81, 81, 81, 95, 95], 1, [("worse", "3", "4", None)]),
        ("aaabb", [81, 81, 81, 83, 83], 0, []),
        ("aaaba", [81, 81, 81, 88, 88], 1, [("worse", "1", "5", None)]),
        ("aabaa", [81, 81, 88, 81, 81], 0, []),
        ("abcde", [81, 88, 96, 104, 113], 1, [("worse", "1", "5", None)]),
    ],
)
def test_a_step_between_two_cards_must_be_more_than_they_can_differ(
    stored, cards, times, status, expected
):
    stored.add({DEVICE: on_cards(cards, times)})
    assert stored.changes(status) == expected


@pytest.mark.parametrize(
    ("results", "status", "headline"),
    [
        (on_cards("ab", [100, 109]), 2, "ops.W perhaps 9.0% slower"),
        ([1e-4, sampled(2e-4, disturbances=(Disturbance.SHARED,))], 2, "perhaps 2.00× slower"),
        ([1e-4, sampled(2e-3, disturbances=(Disturbance.HEAT,))], 1, "ops.W 20.0× slower"),
    ],
)
def test_a_slowdown_that_is_not_ruled_out_leads_every_report(stored, results, status, headline):
    stored.add({DEVICE: results})
    for name, version in (("old", 1), ("new", 2)):
        (stored.bench.root / name).write_text(f"toy=={version}")
    assert headline in stored("upgrade", "old", "new", status=status).splitlines()[0]
    for command in (("regressions",), ("compare", "toy", "1", "2")):
        assert headline in " ".join(stored(*command, status=status).splitlines()[:4])
    stored("explain", "toy", "1", "2", status=status)
    stored("publish", status=0)
    assert headline in (stored.bench.root / "html/index.html").read_text().partition("</table>")[0]


def test_a_disturbed_base_cannot_show_that_nothing_changed(stored):
    stored.add({DEVICE: [sampled(1e-4, disturbances=(Disturbance.SHARED,)), 1e-4]})
    (row,) = stored.rows("compare", "toy", "1", "2", status=0)
    assert row["verdict"] == "unsure"
    assert "disturbed by another process" in row["remedy"]


@pytest.mark.parametrize(("after", "status"), [(60, 0), (100, 0), (135, 2), (200, 1)])
def test_a_short_call_is_in_doubt_before_it_is_worse_than_in_another_run(stored, after, status):
    """`asv run` measures each commit in a run of its own, which may bias the clock by 100 µs."""
    stored.add({WALL: [58e-6, after * 1e-6]})
    stored("regressions", status=status)
