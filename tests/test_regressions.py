"""`kernreg regressions` on kernreg's own results."""

from dataclasses import replace

import pytest

from kernreg.model.measurement import Case, Conditions, Disturbance, Kernel, LaunchConfig, Outcome
from stored import DEVICE, ERROR, HOST, MEMORY, WALL, problem, sampled
from support import SERIES, ok

T = 1e-4
WRONG, FAILED, SKIPPED = map(problem, (Outcome.WRONG, Outcome.FAILED, Outcome.SKIPPED))
OTHER = replace(SERIES, machine={**SERIES.machine, "machine": "other"})


@pytest.mark.parametrize(
    ("track", "status", "expected"),
    [
        ([T] * 10, 0, []),
        ([T] * 9 + [1.02 * T], 1, [("worse", "9", "10", None)]),
        ([T, None, None, T / 2], 0, [("better", "1", "4", None)]),
        ([T, 4 * T, 1.005 * T], 0, [("better", "2", "3", None), ("worse", "1", "2", "3")]),
        ([T, 4 * T, 2 * T], 1, [("better", "2", "3", None), ("worse", "1", "2", None)]),
        (
            [T, 2 * T, 4 * T, 2 * T],
            1,
            [("better", "3", "4", None), ("worse", "1", "2", None), ("worse", "2", "3", "4")],
        ),
        ([T, WRONG, WRONG, T], 0, [("wrong", "1", "2", "4")]),
        ([WRONG, WRONG], 1, [("wrong", None, "1", None)]),
        ([T, FAILED, 2 * T], 1, [("failed", "1", "2", "3"), ("worse", "1", "3", None)]),
        ([T, SKIPPED], 1, [("lost", "1", "2", None)]),
        ([T, FAILED, SKIPPED], 1, [("failed", "1", "2", None), ("lost", "1", "3", None)]),
        ([SKIPPED, FAILED], 1, [("failed", "1", "2", None)]),
        ([FAILED, SKIPPED, T], 2, []),
        ([FAILED, SKIPPED], 1, [("failed", None, "1", None)]),
        ([FAILED, FAILED], 1, [("failed", None, "1", None)]),
        ([sampled(T, version="0"), 2 * T], 2, []),
        ([T, sampled(2 * T, disturbances=(Disturbance.SHARED,))], 2, [("unsure", "1", "2", None)]),
        (
            [T, sampled(2 * T, disturbances=(Disturbance.SHARED,)), 1.2 * T],
            1,
            [("worse", "1", "3", None)],
        ),
        (
            [sampled(each * T, disturbances=(Disturbance.SHARED,)) for each in (1, 3)],
            1,
            [("worse", "1", "2", None)],
        ),
        ([T, sampled(2 * T, disturbances=(Disturbance.POWER,))], 1, [("worse", "1", "2", None)]),
    ],
)
def test_a_history_gives_its_changes(stored, track, status, expected):
    stored.add({DEVICE: track})
    assert stored.changes(status) == expected


def test_memory_and_error_have_thresholds_of_their_own(stored):
    memory, error = [1e6, 1.005e6, 1.05e6, 1.05e6], [0, 1e-8, 1e-3, 1.3e-3]
    stored.add({MEMORY: [ok(each, each) for each in memory], ERROR: list(map(ok, error))})
    assert stored.changes(1) == 2 * [("worse", "2", "3", None)]


def test_one_run_of_a_fast_host_is_no_finding(stored):
    stored.add({HOST: [20e-6] * 3 + [12.5e-6] + [20e-6] * 3 + [60e-6] * 4})
    assert stored.changes(1) == [("worse", "7", "8", None)]


def test_a_budget_is_broken_and_met_again(stored):
    stored.add({HOST: [0.99, 1.01, 1.01, 0.99, 1.01]})
    assert stored.changes(1) == [("worse", "1", "2", "4"), ("worse", "4", "5", None)]


def test_machines_are_never_mixed(stored):
    stored.add({DEVICE: [T, T]})
    stored.add({DEVICE: [2 * T, 4 * T]}, OTHER, first=3)
    (row,) = stored.rows("regressions", "toy", status=1)
    assert (row["machine"], row["before"], row["params"]) == ("other", "3", {"n": "8"})
    assert stored.rows("regressions", "--machine", "BOX", status=0) == []
    assert "one of: box, other" in stored("regressions", "--machine", "third", status=2)


def test_shapes_that_moved_together_are_one_finding_and_the_worst_comes_first(stored):
    large = Case(DEVICE.benchmark, ("64",))
    tracks = {DEVICE: [1, 1.15, 2.3], large: [1, 1.2, 3.6], WALL: [1, 1, 2]}
    stored.add({case: [T * 10 * each for each in track] for case, track in tracks.items()})
    said = stored("regressions", status=1)
    first, second = (line for line in said.splitlines() if line.startswith("worse"))
    assert "2 shapes: up to 3.00× slower (2 → 3, open" in first
    assert "Also worse: wall time." in said
    assert "2 shapes: up to 1.20× slower (1 → 2, open, now 3.60× in 3" in second
    assert [row["finding"] for row in stored.rows("regressions", status=1)] == [1, 1, 1, 2, 2]


def test_a_finding_says_why(stored):
    def kernels(**seconds):
        return tuple(Kernel(f"void ns::{name}<1>(int)", 1, each) for name, each in seconds.items())

    before = sampled(3 * T, kernels=kernels(steady=T, slows=T, goes=T))
    after = sampled(6 * T, kernels=kernels(steady=T, slows=3 * T, comes=2 * T))
    before = replace(before, conditions=Conditions(versions={"torch": "2.11", "driver": "580"}))
    now = Conditions(versions={"torch": "2.13", "driver": "580"}, env={"TRITON_DEBUG": "1"})
    stored.add({DEVICE: [before, replace(after, conditions=now)]})
    (row,) = stored.rows("regressions", status=1)
    assert row["why"] == [
        "The change is on the device (device 300 µs → 600 µs).",
        "Kernel slows slowed: 100 µs → 300 µs.",
        "Kernel comes appeared: 200 µs.",
        "Kernel goes vanished: 100 µs.",
        "These changed too, and may be the cause: torch 2.11 → 2.13, TRITON_DEBUG unset → 1.",
    ]
    assert row["reproduce"] == r"kernreg compare toy 1 2 --measure -b '^ops\.W\.track_gpu_time\b'"


def test_slower_python_is_put_on_the_host(stored):
    stored.add({DEVICE: [T, T], WALL: [2 * T, 9 * T], HOST: [T, 8 * T]})
    assert [row["place"] for row in stored.rows("regressions", status=1)] == ["host", "host"]


def test_a_slight_change_on_the_device_does_not_hide_a_large_one_on_the_host(stored):
    stored.add({DEVICE: [T, 1.02 * T], WALL: [10 * T, 50 * T]})
    said = stored("regressions", status=1)
    assert "ops.W 2.0% slower on the device, and +4,000 µs a call on the host" in said
    assert "The change is on the device and on the host" in said
    first, second = stored.rows("regressions", status=1)
    assert (first["place"], first["why"][0]) == (second["place"], second["why"][0])


def test_a_ratio_of_wall_time_is_not_given_as_the_devices(stored):
    noisy = [sampled(factor * 100 * T, 0.75) for factor in (1, 2)]
    stored.add({DEVICE: noisy, WALL: [110 * T, 220 * T], HOST: [T, 9 * T]})
    assert "2.00× slower in wall time, and +800 µs a call" in stored("regressions", status=1)


def test_no_other_package_is_suspected_beside_a_kernel_whose_code_changed(stored):
    def side(seconds, code, **versions):
        kernel = Kernel("norm", 1, seconds, LaunchConfig(code, 100, 32, 0, 0, (1,), (128,)))
        return sampled(seconds, kernels=(kernel,), conditions=Conditions(versions=versions))

    stored.add(
        {
            DEVICE: [
                side(T, "a", triton="3.6", transformers="4", **{"nvidia-cublas": "12"}),
                side(2 * T, "b", triton="3.7", transformers="5", **{"nvidia-cublas": "13"}),
                side(4 * T, "b", triton="3.7", transformers="6"),
            ]
        }
    )
    rows = {row["after"]: row for row in stored.rows("regressions", status=1)}
    assert (
        rows["2"]["why"][-1] == "These changed too, and can change machine code: triton 3.6 → 3.7, "
        "nvidia-cublas 12 → 13."
    )
    assert "transformers" in rows["2"]["conditions"]
    assert rows["3"]["why"][-1] == "These changed too, and may be the cause: transformers 5 → 6."


def test_a_gain_is_told_beside_another_shapes_fix(stored):
    stored.add({DEVICE: [T, 4 * T, T], Case(DEVICE.benchmark, ("64",)): [T, T, T / 2]})
    assert "Findings: 1 fixed, 1 better." in stored("regressions", status=0)


def test_a_slow_creep_is_told_whole_and_blamed_on_no_release(stored):
    stored.add({DEVICE: [T * 1.008**at for at in range(20)]})
    (row,) = stored.rows("regressions", status=1)
    assert (row["before"], row["after"], row["ratio"]) == ("1", "20", pytest.approx(1.008**19))
    assert "No single release shows a step." in " ".join(row["why"])
    assert "ops.W 1.16× slower (gradually 1 → 20, unconf" in stored("regressions", status=1)


def test_what_is_left_of_a_regression_is_the_newest_against_the_last_good(stored):
    stored.add({DEVICE: [T, 5 * T, 1.45 * T]})
    row, _ = stored.rows("regressions", status=1)
    (total,) = stored.rows("compare", "toy", "1", "3", status=1)
    assert (row["ratio"], row["ratio_now"]) == (pytest.approx(5), total["ratio"])
    assert "ops.W 5.00× slower (1 → 2, now 1.45× in 3," in stored("regressions", status=1)


def test_noise_in_one_later_version_fixes_nothing(stored):
    times = [1, 1.03, 1.03, 1.022, 1.014, 1.022, 1.03]
    stored.add({DEVICE: [T * time for time in times]})
    assert stored.changes(status=1) == [("worse", "1", "2", None)]


def test_with_nothing_to_judge_it_is_an_error(stored):
    assert "`kernreg run` measures some" in stored("regressions", status=2)
    stored.add({DEVICE: [T]})
    assert "nothing to compare" in (said := stored("regressions", status=2))
    assert "No regression" not in said
    stored.add({DEVICE: [T, T]})
    assert "No stored case matches nothing" in stored("regressions", "-b", "nothing", status=2)
    assert "the 1 shape compared" in stored("regressions", status=0)
    (stored.bench.root / "results/toy/benchmarks.json").unlink()
    assert "has no benchmarks.json" in stored("regressions", status=2)


def test_a_shape_whose_history_ends_early_is_named(stored):
    stored.add({DEVICE: [T] * 4, HOST: [T, T, None, None]})
    assert "Not measured on" not in stored("regressions", status=0)
    stored.add({Case(DEVICE.benchmark, ("64",)): [T] * 2})
    said = stored("regressions", status=0)
    assert "Not measured on 4: 1 shape of ops.W (last on 2)" in said
