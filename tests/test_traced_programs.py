"""Verdicts on programs that write their own traces, on a made-up GPU."""

import shutil

import pytest
from sides import make_side

from kernreg.environment.machine import Machine
from kernreg.model.measurement import Gpu
from repos import Repo
from support import ROOT, Bench

PROGRAM = """
import os, random, side, made_up_traces
random.seed(os.path.getsize("runs")), open("runs", "a").write(".")
def noisy(launches, spread=0.002):
    factors = {launch[0]: random.lognormvariate(0, spread) for launch in launches}
    return [(name, time * factors[name], *grid) for name, time, *grid in launches]
def for_a_time(launches, microseconds=20_000):
    count = microseconds * random.uniform(0.98, 1.02) / sum(launch[1] for launch in launches)
    return launches * int(count)
made_up_traces.write_trace(os.environ["KERNREG_TRACE"], eval(side.LAUNCHES), idle=side.IDLE)
"""
STEP = [("gemm", 400), ("flash_fwd_kernel", 200), ("rms_norm", 40), ("Memcpy HtoD", 2)]


@pytest.fixture
def compare(tmp_path, monkeypatch):
    gpu = Machine("Box", "CPU", Gpu("Box", 1 << 30, (9, 0), "1"), card_id="box")
    monkeypatch.setattr(Machine, "detect", lambda *_, **__: gpu)
    monkeypatch.setattr("kernreg.environment.turns._FOR_ALL_USERS", tmp_path)
    shutil.copy(ROOT / "tests/made_up_traces.py", tmp_path)
    (tmp_path / "runs").touch()

    def run(old, new, *options, status, idle=1, program=PROGRAM):
        (tmp_path / "program.py").write_text(program)
        make_side(tmp_path / "old", f"LAUNCHES, IDLE = {old!r}, 1")
        make_side(tmp_path / "new", f"LAUNCHES, IDLE = {new!r}, {idle}")
        bench, command = Bench(tmp_path), ("upgrade", "old", "new", *options, "--", "python")
        return (bench.json if options else bench)("kernreg", *command, "program.py", status=status)

    return run


def loop(step, count=20):
    return f"noisy({step}) * {count}"


def test_the_kernels_that_came_and_went_account_for_the_change(compare):
    new = [STEP[0], ("unified_attention", 250), ("reduce_segments", 20), *STEP[2:]]
    said = compare(loop(STEP), loop(new), status=1)
    assert "The program is worse in new than in old: device time +1" in said
    assert "Attention accounts for 9." in said
    assert "worse  unified_attention, reduce_segments, in place of flash_fwd_kernel" in said
    assert "Vanished: flash_fwd_kernel (200 µs)." in said
    assert "Idle time between kernels: 4.0" in said


def test_a_small_kernel_is_named_once_it_is_confirmed_and_does_not_decide(compare, tmp_path):
    stages = [(f"stage<{n}>", 20 + 5 * n) for n in range(20)]
    said = compare(loop(stages), loop([("stage<0>", 21), *stages[1:]]), status=0)
    assert "The program is no slower in new than in old." in said
    assert "1 kernel got slower, which does not decide: stage<0>." in said
    assert "Kernels: 1 worse, 19 same." in said
    assert "worse  stage<0>: 20.0 µs → 21.0 µs" in said
    assert (tmp_path / "runs").stat().st_size == 22


def test_a_hint_of_a_slower_kernel_is_followed_up(compare):
    step = "(noisy([('gemm', 900)]) + noisy([('norm', {})], 0.012)) * 20"
    assert "1 kernel got slower" in compare(step.format(30), step.format(31.5), status=0)


def test_more_idle_time_is_worse_though_no_kernel_is(compare):
    device, wall = sorted(
        compare(loop(STEP), loop(STEP), "--format", "json", idle=50, status=1),
        key=lambda row: "gpu_time" not in row["benchmark"],
    )
    assert (device["verdict"], wall["verdict"], wall["place"]) == ("same", "worse", "host")
    assert wall["program"]["idle_seconds"] == pytest.approx(4 * 49e-6, rel=0.02)
    assert [kernel["verdict"] for kernel in device["program"]["kernels"]] == ["same"] * 3


def test_one_more_launch_in_each_iteration_is_worse(compare):
    said = compare(loop(STEP), loop([STEP[0], *STEP]), status=1)
    assert "Launched more or less often: gemm (400 µs → 80" in said


@pytest.mark.parametrize(
    "launches",
    [
        "for_a_time(noisy([('{}', {}), ('norm', 9)]))",
        "for_a_time(noisy([('{}', {})]))",
        "['start', *for_a_time(noisy([('{}', {})]))]",
        "for_a_time(noisy([('norm', 9)])) + for_a_time(noisy([('{}', {}), ('mean', 9)]))",
    ],
)
@pytest.mark.parametrize("name", ["gemm", "other_gemm"])
def test_a_loop_that_runs_for_a_fixed_time_is_not_the_same(compare, launches, name):
    said = compare(launches.format("gemm", 100), launches.format(name, 130), status=1)
    assert "worse  device time" in said
    assert f"worse  {name}" in said
    assert "different amounts of work" in said


def test_other_amounts_of_work_in_several_loops_give_no_verdict_on_wall_time(compare):
    both = "noisy([('gemm', 90)]) * {0} + noisy([('norm', 90)]) * {0}"
    said = compare(both.format(50), both.format(100), status=2)
    assert "same  device time" in said
    assert "2.00× as much in new, so they are compared launch by launch" in said


SHORT = [("nvjet_a", 100), ("add", 5)]
GROWING = "[own for n in range({}) for own in [('attention', 20 + 5 * n, n + 1), ('gemm', 100)]]"


@pytest.mark.parametrize(
    ("old", "new", "status", "words"),
    [
        # Each side finds another period in the same launches.
        (loop(SHORT * 2), loop([*SHORT, ("nvjet_b", 100), SHORT[1]]), 0, "is no slower"),
        (
            loop([*SHORT, ("nvjet_b", 100), SHORT[1]]),
            loop([("nvjet_a", 150), SHORT[1]] * 2),
            1,
            "+4",
        ),
        (loop(STEP, 160), loop([*STEP * 20, ("log", 3)], 8), 0, "is no slower"),
        (loop(SHORT[:1], 100), loop([("nvjet_a", 70)], 200), 2, "not comparable"),
        # An iteration does its work twice, or in two parts.
        (loop([*STEP, ("loss", 5)]), loop([*STEP * 2, ("loss", 5)]), 1, "device time +9"),
        (loop([("a", 90, 2), ("z", 5)]), loop([("a", 60), ("a", 60), ("z", 5)]), 1, "time +3"),
        # Fewer iterations of the same kernels are compared, and more of them are not fine.
        (loop(STEP, 30), loop(STEP), 0, "different amounts of work"),
        (loop(STEP), loop(STEP, 30), 2, "different amounts of work"),
        (GROWING.format(100), GROWING.format(120), 2, "different amounts of work"),
        # What follows the loop grows, and what precedes it is taken for a loop on one side.
        (f"{loop(STEP)} + [('decode', 900)]", f"{loop(STEP)} + [('decode', 3600)]", 2, "decode"),
        (loop(STEP), f"[('initialise', 90)] * 100 + {loop(STEP)}", 2, "other loops"),
    ],
)
def test_no_verdict_comes_of_where_the_two_sides_are_cut(compare, old, new, status, words):
    assert words in compare(old, new, status=status)


def test_a_bisection_finds_the_commit_that_slowed_a_kernel(compare, tmp_path):
    repo, project = Repo.create(tmp_path), '[project]\nname = "side"\nversion = "1"\n'
    for at in range(5):
        step = [("gemm", 460 if at >= 3 else 400), *STEP[1:]]
        source = f"LAUNCHES, IDLE = {loop(step)!r}, 1  # {at}"
        repo.commit(f"Commit {at}", {"side/__init__.py": source, "pyproject.toml": project})
    (tmp_path / "program.py").write_text(PROGRAM)
    (bench := Bench(tmp_path, {"PIP_NO_INDEX": "1"}))("kernreg", "init")
    said = bench(
        "kernreg", "bisect", "side", "HEAD~4", "HEAD", "--", "python", "program.py", status=1
    )
    assert f"First bad commit: {repo.hashes[3]}" in said
    assert "worse  gemm" in said
    assert "Idle time between kernels: 0" not in said


def test_a_program_that_leaves_the_gpu_is_worse(compare):
    assert "it no longer uses the GPU" in compare(loop(STEP), "[]", status=1)


@pytest.mark.parametrize(
    "program",
    [
        "import ctypes; ctypes.CDLL(None).InitializeInjection()",
        "import os; assert 'KERNREG_TRACE' not in os.environ",
    ],
)
def test_a_program_that_cannot_be_traced_is_never_fine(compare, program):
    if shutil.which("nvidia-smi"):
        pytest.skip("needs a machine on which CUPTI does not work")
    said = compare("", "", program=program, status=2)
    assert "its kernels could not be traced, since" in said
    assert "wall time:" in said
