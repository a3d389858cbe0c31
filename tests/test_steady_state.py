"""Which launches of a trace count."""

import random
import tempfile
import tracemalloc
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_traces import START, STOP, write_trace

from kernreg.model.programs import Counted
from kernreg.tracing import records
from kernreg.tracing.records import RECORD, Untraced
from kernreg.tracing.summary import summarise

FLUSH, RANDOM = ("fill<FillFunctor>", 50), ("distribution_kernel", 900)
WEIGHTS = [RANDOM, ("Memcpy HtoD", 5000)] * 200
STEP = [("embed", 5), *[("norm", 10), ("gemm<1>", 40), ("attention", 30)] * 6, ("loss", 15)]
IN_A_STEP = {"embed": 1, "norm": 6, "gemm<1>": 6, "attention": 6, "loss": 1}


def counted(folder, launches):
    write_trace(folder, launches)
    result, counts = summarise(folder, 1), Counter()
    for kernel in result.kernels:
        counts[kernel.name] += kernel.launches
    return result, counts


def test_a_loop_counts_by_the_iteration_without_its_start_or_a_stall(tmp_path):
    once = [("quantise", 100_000), 3e6]
    result, counts = counted(tmp_path, [*WEIGHTS, *once, *STEP * 3, 2e6, *STEP * 17, ("save", 900)])
    assert (result.facts.counted, result.facts.iterations) == (Counted.ITERATION, 18)
    assert counts == IN_A_STEP
    assert result.wall == pytest.approx((500 + len(STEP)) * 1e-6)
    assert result.facts.left_out_seconds == pytest.approx(0.1 + 0.001 + 0.0009)


@pytest.mark.parametrize("order", [(1, 2, 3), (2, 1, 3), (3, 2, 1)])
def test_tuning_does_not_count_however_long_it_takes(tmp_path, order):
    trials = [launch for n in order for launch in [FLUSH, (f"gemm<{n}>", 40 * n)] * 2000]
    assert counted(tmp_path, [*STEP[:2], *trials, *STEP[2:], *STEP * 10])[1] == IN_A_STEP


def test_the_prefills_between_an_engines_steps_count_and_its_warm_up_does_not(tmp_path):
    def forward(size):
        return [("norm", size, size), (f"tile{size}", 4 * size), ("attention", size, size)] * 32

    warm_up = [launch for size in (4096, 64, 48, 32, 8) for launch in forward(size) * 2]
    decode = [*forward(32), ("sample", 9)]
    generation = [*forward(4096), ("sample", 9), *[*decode * 16, ("new_block", 2)] * 8]
    result, counts = counted(tmp_path, [*WEIGHTS, *warm_up, *generation * 4])
    assert result.facts.counted is Counted.ITERATION
    assert counts.keys() == {"norm", "tile32", "tile4096", "attention", "sample", "new_block"}
    assert counts["sample"] == 1


def test_the_first_and_last_shape_of_a_sweep_count_like_the_others(tmp_path):
    def shape(grid):
        return [("scale", 2), *[("ours", 9, grid)] * 100, *[("theirs", 9, grid)] * 100]

    write_trace(tmp_path, [launch for grid in range(1, 31) for launch in shape(grid)])
    kernels = summarise(tmp_path, 1).kernels
    assert [kernel.launches for kernel in kernels if kernel.name != "scale"] == [100] * 60


FUSED, NAIVE = [("fused", 10)], [("square", 40), ("mean", 30), ("divide", 40)]


@pytest.mark.parametrize("order", [(FUSED, NAIVE), (NAIVE, FUSED)])
@pytest.mark.parametrize("by_shape", [False, True])
def test_no_function_or_shape_of_a_benchmark_passes_for_start_up(tmp_path, order, by_shape):
    cases = [(grid, call) for call in order for grid in (1, 2, 4)]
    loops = (
        [RANDOM, *[(name, time * grid, grid) for name, time in call] * 100]
        for grid, call in (sorted(cases, key=lambda case: case[0]) if by_shape else cases)
    )
    result, counts = counted(tmp_path, [launch for loop in loops for launch in loop])
    assert result.facts.counted is Counted.LOOPS
    assert {counts[name] for name in ("fused", "square", "mean", "divide")} == {300}


def test_all_counts_in_a_program_with_no_loop_to_speak_of(tmp_path):
    tests = [(f"test{n}", 10) for n in range(50)]
    result, counts = counted(tmp_path, [*tests[:25], *FUSED * 8, *tests[25:]])
    assert (result.facts.counted, counts.total()) == (Counted.LAUNCHES, 58)


@pytest.mark.parametrize(
    ("launches", "fused"),
    [
        ([*STEP * 9, START, *FUSED * 2, STOP, 1e6, *STEP, START, START, *FUSED, STOP, *STEP], 3),
        ([*FUSED * 2, STOP, *STEP * 9], 2),
        ([*STEP * 9, START, *FUSED], 1),
    ],
)
def test_the_profilers_ranges_are_all_that_counts(tmp_path, launches, fused):
    (tmp_path / "killed at once").mkdir()
    result, counts = counted(tmp_path, launches)
    assert (result.facts.counted, counts) == (Counted.RANGES, {"fused": fused})
    assert result.wall < 40e-6


def test_a_parents_range_holds_for_what_its_child_runs_meanwhile(tmp_path):
    write_trace(tmp_path, [1000, START, 2 * (500 + len(STEP)), STOP])
    counts = counted(tmp_path, [("warm_up", 999), *STEP * 9])[1]
    assert counts == {name: 2 * count for name, count in IN_A_STEP.items()}


def test_a_stall_that_recurs_counts(tmp_path):
    result, _ = counted(tmp_path, [*STEP * 10, 5200] * 30)
    assert result.wall == pytest.approx(2 * 520e-6, rel=0.06)


def test_a_timers_flush_of_the_cache_does_not_count(tmp_path):
    result, counts = counted(tmp_path, [("fill<FillFunctor<int>>", 60, 62500), *FUSED] * 50)
    assert (counts, result.wall) == ({"fused": 1}, pytest.approx(12e-6))


def test_busy_processes_add_up_and_a_helper_is_left_out(tmp_path):
    write_trace(tmp_path, STEP * 12, device=1)
    write_trace(tmp_path, [("probe", 1)])
    result, counts = counted(tmp_path, STEP * 12)
    assert (result.facts.processes, counts["loss"], counts["probe"]) == (2, 20, 0)


@given(st.lists(st.integers(0, 5), max_size=30), st.lists(st.integers(0, 9), max_size=9), st.data())
def test_any_loop_is_found_whatever_came_before_and_however_it_was_written(body, start, data):
    iterations = data.draw(st.integers(20, 40))
    body = [(f"kernel{n}", 1 + n) for n in (*body, 6)]
    with tempfile.TemporaryDirectory() as folder:
        process = write_trace(folder, [*((f"kernel{n}", 7) for n in start), *body * iterations])
        shuffled = list(RECORD.iter_unpack((process / "launches").read_bytes()))
        random.Random(0).shuffle(shuffled)
        cut_short = b"".join(RECORD.pack(*record) for record in shuffled) + b"half"
        (process / "launches").write_bytes(cut_short)
        result = summarise(Path(folder), 1)
    assert {k.name: k.launches for k in result.kernels} == Counter(name for name, _ in body)


def test_memory_does_not_grow_with_the_number_of_launches(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "_WINDOW", 200)
    peaks = []
    for count in (100, 100, 1000):
        (folder := tmp_path / f"{len(peaks)}").mkdir()
        write_trace(folder, STEP * count)
        tracemalloc.start()
        assert summarise(folder, 1).facts.iterations == count - 2
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_a_trace_that_lacks_records_is_not_used(tmp_path):
    with (write_trace(tmp_path, STEP * 9) / "notes").open("a") as notes:
        notes.write("untraced CUPTI has dropped 3 records\n")
    with pytest.raises(Untraced, match="dropped 3 records"):
        summarise(tmp_path, 1)
