"""Releases are compiled side by side, and never while a sample is taken."""

import itertools
import time
from pathlib import Path

import pytest

from kernreg.environment.installation import Installation
from kernreg.environment.machine import usable_cores
from kernreg.measure.discovery import describe
from kernreg.model.measurement import Outcome
from kernreg.worker.messages import Suite
from support import BIN, Bench, measured

# This library "compiles" once for each JIT cache, and logs that and its calls.
LIBRARY = """
    import os, time
    from pathlib import Path

    def note(kind, began):
        with Path(os.environ["HOME"], "log").open("a") as log:
            print(kind, began, time.time(), file=log)

    def double(x):
        began, built = time.time(), Path(os.environ["TOY_JIT"], "built")
        if not built.exists():
            time.sleep(1)
            built.touch()
            note("compile", began)
        else:
            note("call", began)
        return x * 2
"""
SETTINGS = '[env]\nTOY_JIT = "{jit}"'
WORKLOADS = """
    import torch
    from kernreg import Workload

    class Double(Workload):
        device = "cpu"
        processes = 1
        compile_ahead = True

        def setup(self):
            import toy
            self.double, self.x = toy.double, torch.ones(3)

        def time_call(self):
            return self.double(self.x)

        def reference(self):
            return self.x + self.x
"""


@pytest.mark.parametrize("program", ["kernreg", "asv"])
@pytest.mark.real
@pytest.mark.slow
def test_two_releases_compile_at_once_before_any_is_timed(tmp_path, program):
    releases = {version: {"toy.py": LIBRARY} for version in "12"}
    bench = Bench.with_toy(tmp_path, WORKLOADS, releases, SETTINGS)
    bench(program, "run", "HEAD~2..HEAD", "-b", "time_call")
    lines = map(str.split, (tmp_path / "home/log").read_text().splitlines())
    log = sorted((kind, float(began), float(ended)) for kind, began, ended in lines)
    calls, (one, other) = (list(group) for _, group in itertools.groupby(log, lambda row: row[0]))
    assert other[1] < one[2]
    # Each of the two makes its second checked call without waiting for the other.
    assert calls[2][1] > max(one[2], other[2])
    assert all(measured(each, "Double.time_call").value < 0.1 for each in bench.records().values())


@pytest.mark.real
@pytest.mark.skipif(usable_cores() < 2, reason="needs two cores")
@pytest.mark.slow
def test_neighbours_take_turns_and_one_that_does_not_install_fails_alone(tmp_path):
    again = "\n    class Again(Double): pass"
    noting = {v: {"toy.py": LIBRARY.replace('"call"', f'"{v}"')} for v in "123"}
    bench = Bench.with_toy(tmp_path, WORKLOADS + again, noting | {"4": None}, SETTINGS)
    bench("kernreg", "run", "1,2,3,4", "-b", "time_call", "--no-confirm", status=2)
    outcomes = [measured(each, "Again.time_call").outcome for each in bench.records().values()]
    assert outcomes == [Outcome.OK] * 3 + [Outcome.FAILED]
    lines = map(str.split, (tmp_path / "home/log").read_text().splitlines())
    runs = itertools.groupby(kind for kind, *_ in lines)
    timed = [kind for kind, calls in runs if len(list(calls)) >= 10 and kind in "12"]
    assert timed == ["1", "2", "1", "2"]


@pytest.mark.parametrize("chosen", ["1", "1,2"])
def test_an_output_that_is_wrong_only_as_it_compiles_is_wrong(tmp_path, chosen):
    flaky = LIBRARY.replace('note("compile", began)', "return x")
    releases = {"1": {"toy.py": flaky}, "2": {"toy.py": LIBRARY}}
    bench = Bench.with_toy(tmp_path, WORKLOADS, releases, SETTINGS)
    bench("kernreg", "run", chosen, "-b", "time_call")
    outcomes = [measured(each, "Double.time_call").outcome for each in bench.records().values()]
    assert outcomes == [Outcome.WRONG, Outcome.OK][: len(chosen.split(","))]


def test_first_calls_are_complete_with_fewer_samples_than_other_metrics(tmp_path):
    workloads = WORKLOADS.replace("processes = 1", "processes = 4")
    bench = Bench.with_toy(tmp_path, workloads, {"1": {"toy.py": LIBRARY}}, SETTINGS)
    bench("kernreg", "run")
    samples = measured(bench.records()["1"], "Double.track_first_call").samples
    assert len(samples) == 3
    assert min(samples) >= 1
    assert "0 of 1 release " in bench("kernreg", "run")


@pytest.mark.real
def test_a_compiler_in_a_group_of_its_own_ends_with_its_worker(tmp_path):
    (tmp_path / "hung").mkdir()
    (tmp_path / "hung/__init__.py").write_text(
        "import subprocess\n"
        "compiler = subprocess.Popen(['sleep', '60'], process_group=0)\n"
        "raise ValueError(compiler.pid)\n"
    )
    problem = describe(Suite(tmp_path / "hung", {}), None, Installation(BIN / "python"))[1][""]
    status = Path("/proc", problem.reason.split()[-1], "status")
    time.sleep(0.5)
    assert not status.exists() or "zombie" in status.read_text()


def test_workers_keep_bytecode_even_where_the_host_forbids_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    env = Installation(BIN / "python", bytecode=tmp_path).environ({})
    assert "PYTHONDONTWRITEBYTECODE" not in env
    assert env["PYTHONPYCACHEPREFIX"] == str(tmp_path)
