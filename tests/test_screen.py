"""Each answer fits one screen however much is stored, and says what it leaves out."""

import re
import shutil
from dataclasses import replace

import pytest

from kernreg.cli.main import main
from kernreg.model.measurement import Case, Outcome
from stored import problem
from support import SERIES

T = 1e-4
CASES = [
    Case(f"ops.Workload{n}.track_gpu_time", (size,)) for n in range(30) for size in ("8", "64")
]


def on(machine):
    return replace(SERIES, machine={**SERIES.machine, "machine": machine})


def rows(said):
    """Count the rows that the text takes at 100 columns, where a long word wraps too."""
    return sum(max(1, -(-len(line) // 100)) for line in said.splitlines())


@pytest.fixture
def crowded(stored, monkeypatch):
    """Three GPUs, each with 30 regressions and 5 failures whose reasons are very long."""
    monkeypatch.setenv("COLUMNS", "100")
    tracks = {case: [T, (2 + at) * T] for at, case in enumerate(CASES)}
    for n in range(5):
        reason = f"Error{n}: {'x' * 900} {'word ' * 400}"
        tracks[Case(f"ops.Broken{n}.track_gpu_time", ("8",))] = [T, problem(Outcome.FAILED, reason)]
    for machine in ("box", "second", "third"):
        stored.add(tracks, on(machine))
    return stored


@pytest.mark.parametrize(
    "command", ["regressions toy", "compare toy 1 2", "upgrade toy==1 toy==2", "show toy"]
)
def test_one_library_takes_40_lines_and_all_gives_the_rest(crowded, command):
    said = crowded(*command.split(), status=1)
    assert 30 < rows(said) <= 40
    assert "--all gives the rest." in " ".join(said.split())
    assert all(machine in said for machine in ("box", "second", "third"))
    whole = crowded(*command.split(), "--all", status=1)
    assert "Left out" not in whole
    assert all(case.workload in whole for case in CASES)


def test_the_cut_hides_no_error_and_leaves_the_json_whole(crowded):
    for n in range(50):
        (crowded.bench.root / f"results/toy/box/{n}.json").write_text("{")
    said = crowded("regressions", "toy", status=2)
    assert rows(said) <= 40
    shown = said.count("\nerror:")
    assert shown >= 1
    assert f"Left out: {50 - shown} errors, " in said
    listed = crowded.rows("regressions", "toy", status=2)
    assert (sum(bool(row["doubt"]) for row in listed), len(listed)) == (50, 50 + 3 * 65)


def test_wrong_outputs_get_room_before_the_slowdowns_of_other_gpus(stored, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    stored.add({case: [T, problem(Outcome.WRONG)] for case in CASES[:16:2]})
    for machine in range(3):
        stored.add({case: [T, 1.2 * T] for case in CASES[:6:2]}, on(f"gpu{machine}"))
    assert stored("regressions", "toy", status=1).count("\nwrong  ") == 8


def test_many_libraries_take_60_lines(stored, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    for machine in range(12):
        stored.add({CASES[0]: [T, 2 * T], CASES[2]: [T, 3 * T]}, on(f"gpu{machine}"))
    root = stored.bench.root
    for name in ("two", "three"):
        shutil.copytree(root / "benchmarks/toy", root / "benchmarks" / name)
        stored.add({CASES[0]: [T, 2 * T]}, library=name)
    said = stored("regressions", status=1)
    assert rows(said) <= 60
    assert "Left out: 26 open findings" in " ".join(said.split())
    assert said.count(": worse\n") == said.count("take 1 and avoid 2") == 14


def test_run_and_confirm_end_with_one_screen(stored, measurer, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    cases = CASES[:24]
    stored.add({case: [T] for case in cases})
    measurer.truth = {case: [T, (2 + at) * T] for at, case in enumerate(cases)}
    for command, status in ((["run", "toy", "1,2"], 0), (["confirm"], 1)):
        assert main([*command, "-b", "gpu_time", "--no-publish"]) == status
        said = stored.capsys.readouterr().out
        assert 30 < rows(said) <= 40
        assert re.search(r"ops.Workload11 up to \S+ slower \(1 → 2, confirmed\)", said)
