"""A module or a library that crashes at import costs only its own workloads."""

import json

import pytest

from support import Bench, measured

WORKLOAD = """
import torch
from kernreg import Workload, import_first

class W(Workload):
    device, processes, first_calls = "cpu", 1, 0
    def load(self): return import_first("toy.{name}")
    def setup(self): self.load()
    def time_call(self): return torch.ones(1)
    def reference(self): return torch.ones(1)
"""
SEGFAULT = "import os, signal\nos.kill(os.getpid(), signal.SIGSEGV)\n"


def toy_with(tmp_path, **libraries):
    """A module of workloads for each module of the library, and ops for a sound one."""
    files = {f"toy/{name}.py": text for name, text in {"ops": "", **libraries}.items()}
    releases = {version: {"toy/__init__.py": "", **files} for version in "12"}
    bench = Bench.with_toy(tmp_path, WORKLOAD.format(name="ops"), releases)
    for name in libraries:
        (tmp_path / f"benchmarks/toy/workloads/{name}.py").write_text(WORKLOAD.format(name=name))
    return bench


def outcomes(bench, version="1"):
    return {c.workload: m.outcome for c, m in bench.records()[version].measurements.items()}


@pytest.mark.real
def test_a_library_that_crashes_as_it_loads_fails_only_its_workloads(tmp_path):
    bench = toy_with(tmp_path, first=SEGFAULT, second="import os; os.abort()", sound="")
    bench("kernreg", "run", "1", "-b", "time_call", "--no-publish")

    failed = dict.fromkeys(["first.W", "second.W"], "failed")
    assert outcomes(bench) == {"ops.W": "ok", "sound.W": "ok", **failed}
    reasons = [each.reason for each in bench.records()["1"].measurements.values()]
    assert "Segmentation fault" in reasons[0]


@pytest.mark.real
@pytest.mark.slow
def test_modules_that_crash_or_hang_are_named_and_the_others_are_measured(tmp_path):
    bench, suite = toy_with(tmp_path), tmp_path / "benchmarks/toy/workloads"
    faults = {"crash": SEGFAULT, "hang": "import time\ntime.sleep(1000)", "typo": "\nclass"}
    for name, text in faults.items():
        (suite / f"{name}.py").write_text(text)
    run = ("kernreg", "run", "1", "-b", "time_call", "-b", "hang", "--no-publish")
    said = bench(*run, status=2, KERNREG_IMPORT_TIMEOUT="2")

    assert outcomes(bench) == {"ops.W": "ok"}
    for name in faults:
        assert any(f"{name}.py" in line and "line 2" in line for line in said.splitlines())


def test_the_results_of_a_module_that_breaks_stay_in_sight_and_no_status_is_0(tmp_path):
    bench = toy_with(tmp_path, other="")
    bench("kernreg", "run", "1", "-b", "error")
    bench.edit("import torch", "1 / 0", "workloads/other.py")

    for command, status in (
        ("kernreg run 2 -b error", 2),
        ("kernreg run 2 --dry-run", 2),
        ("kernreg list", 2),
        ("kernreg regressions", 2),
        ("kernreg show toy", 2),
        ("kernreg compare toy 1 2", 2),
        ("kernreg compare toy 1 2 --measure -b error", 2),
        ("kernreg bisect toy 1 2 -b error", 2),
        ("kernreg bundle toy", 2),
        ("asv run 2 -b time_call", 1),
        ("asv check", 1),
    ):
        said = bench(*command.split(), status=status)
        assert "other.py, line 2: ZeroDivisionError" in said, command
        assert "No workload claims" not in said

    assert measured(bench.records()["2"], "W.time_call").samples
    assert outcomes(bench, "2") == {"ops.W": "ok"}
    assert "other.W.track_error" in json.loads(
        (tmp_path / "results/toy/benchmarks.json").read_text()
    )
    assert "No budget was checked" in (tmp_path / "html/index.html").read_text()


def test_a_suite_whose_own_module_fails_gets_one_message(tmp_path):
    bench = toy_with(tmp_path, other="")
    (tmp_path / "benchmarks/toy/workloads/__init__.py").write_text("1 / 0")

    (line,) = bench("kernreg", "run", status=2).splitlines()
    assert "__init__.py, line 1" in line
