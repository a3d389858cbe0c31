from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernreg.model.measurement import Kernel
from kernreg.worker.timers.spans import Span, busy_seconds, split_calls, summarise

NOW = 1_800_000_000 * 10**9


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 20))))
def test_busy_time_counts_each_covered_nanosecond_once(intervals):
    spans = [Span(NOW + start, NOW + start + length, "k") for start, length in intervals]
    covered = {tick for span in spans for tick in range(span.start, span.end)}
    assert busy_seconds(spans) == len(covered) / 1e9


def test_flushes_and_calls_with_a_lost_marker_are_left_out():
    names = "a close flush open b c close flush open lost flush open d close open e"
    spans = [Span(at, at + 1, name) for at, name in enumerate(names.split())]
    calls = split_calls(reversed(spans), "open", "close")
    assert [[span.name for span in call] for call in calls] == [["b", "c"], ["d"]]


def test_a_summary_is_of_the_typical_call():
    calls = [[Span(0, 10, "a"), Span(5, 15, "a"), Span(20, 20 + n, "b")] for n in (30, 40, 900)]
    summary = summarise(calls, median, {})
    assert summary.seconds == 55e-9
    # The two launches of "a" overlap, and that time counts once.
    assert summary.kernels == (
        Kernel("b", 1, 40e-9),
        Kernel("a", 2, pytest.approx(15e-9, abs=1e-15)),
    )
