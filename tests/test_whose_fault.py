"""Whether a failure is the fault of the library, the workload or the machine."""

import re
import shutil
import time

import pytest

from kernreg.errors import Fault
from kernreg.measure.conditions import portable
from kernreg.model.measurement import Outcome, Timer
from kernreg.worker import memory
from kernreg.worker.existing.call import sample_call
from kernreg.worker.messages import Suite, Take
from kernreg.worker.timers import device
from stored import DEVICE, WALL, problem
from support import Bench, measured, wait_until

WORKLOAD = """import torch, lib
from kernreg import Workload
class W(Workload):
    device = "cpu"
    def setup(self):
        self.x = torch.ones(8); lib.prepare()
    def time_call(self):
        return lib.double(self.x)
    def reference(self):
        return self.x + self.x
    def facts(self):
        return {}
    def teardown(self):
        lib.ended.append(self)
"""
LIBRARY = """
import subprocess
ended = []
def prepare(): pass
def double(x): return x * 2
"""


@pytest.mark.parametrize(
    ("old", "new", "stage", "line", "cause"),
    [
        ("self.x + self.x", "self.x + self.y", "reference", 10, "AttributeError"),
        ("self.x + self.x", "self.x @ torch.ones(3)", "reference", 10, "RuntimeError"),
        ("self.x + self.x", "self.x.mul_(2)", "reference", 9, "another answer each time"),
        ("self.x + self.x", "torch.rand(8)", "reference", 9, "torch.distributions"),
        ("return self.x + self.x", "self.x + self.x", "reference", 9, "must return a tensor"),
        ("torch.ones(8)", "torch.ones(-8)", "setup", 6, "negative"),
        ("torch.ones(8)", "torch.onse(8)", "setup", 6, "onse"),
        ("lib.prepare()", "import nunpy", "setup", 6, "nunpy"),
        ("lib.double(self.x)", "self.x.contigous()", "time_call", 8, "contigous"),
        ("lib.double(self.x)", "torch.nn.functional.sofmax(self.x)", "time_call", 8, "sofmax"),
        ("lib.prepare()", "self.tolerance = float('nan')", "setup", 5, "tolerance"),
        ("lib.double(self.x)", "lib.double(x)", "time_call", 8, "NameError"),
        ("lib.double(self.x)", "lib.double(self.y)", "time_call", 8, "AttributeError"),
        ("lib.double(self.x)", "object()", "time_call", 7, "`interpret`"),
        ("lib.double(self.x)", "self.x.mul_(2)", "time_call", 7, "set `in_place = True`"),
        ("lib.double(self.x)", "self.x.mul_(2).clone()", "time_call", 7, "`in_place = True`"),
        ("lib.double(self.x)", "self.x.mul_(1.001) * 2", "time_call", 7, "`in_place = True`"),
        ("lib.double(self.x)", "self.x.sum().backward()", "time_call", 8, "requires_grad"),
        ("return {}", "return {'bytes': None}", "facts", 11, "no finite number"),
        ("return {}", "pass", "facts", 11, "a dict"),
        ("lib.ended.append(self)", "1 / 0", "teardown", 14, "ZeroDivisionError"),
    ],
)
def test_a_workloads_mistake_is_named_with_its_stage_and_line(take, old, new, stage, line, cause):
    found = take(WORKLOAD.replace(old, new), LIBRARY)
    assert (found.outcome, found.fault, found.provisional) == ("failed", Fault.WORKLOAD, True)
    assert f"mistake in {stage} (ops.py, line {line})" in portable(found.reason)
    assert cause in found.reason


@pytest.mark.parametrize(
    ("change", "fault", "provisional"),
    [
        ("def double(x): return x.missing", "library", False),
        ("def double(x): return y", "library", False),
        ("def double(x, y): ...", "library", False),
        ("del double", "library", False),
        ("def double(x): raise RuntimeError('CUDA out of memory')", "library", False),
        ("def prepare(): raise ValueError('head_dim is odd')", "library", True),
        ("def double(x): raise subprocess.CalledProcessError(1, 'make')", "library", True),
        ("def double(x): raise RuntimeError('Could not find nvcc')", "machine", True),
        ("def double(x): subprocess.run('/absent/ninja')", "machine", True),
        ("def double(x): open('/dev/full', 'wb', 0).write(b'x')", "machine", True),
    ],
)
def test_what_goes_wrong_in_the_library_is_not_the_workloads(take, change, fault, provisional):
    found = take(WORKLOAD, LIBRARY + change)
    assert (found.outcome, found.fault, found.provisional) == ("failed", fault, provisional)


def test_an_error_in_kernregs_own_code_is_not_the_librarys(take, monkeypatch):
    monkeypatch.setattr(memory, "math", None)
    found = take(WORKLOAD, LIBRARY)
    assert (found.fault, found.provisional) == (Fault.MACHINE, True)


def test_a_failed_compilation_keeps_its_cause(take):
    change = "def double(x): raise RuntimeError(f\"Build failed: {'-Dflag ' * 999} no -lcudart\")"
    stored = portable(take(WORKLOAD, LIBRARY + change).reason)
    assert len(stored) == 600
    assert re.fullmatch("RuntimeError: Build failed.*….*no -lcudart .*", stored)


LATE = (
    "kernel errors might be asynchronously reported at some other API call, so the stacktrace "
    "below might be incorrect.\nFor debugging consider passing"
)


@pytest.mark.parametrize(
    "advice",
    [
        "Search for `cudaErrorIllegalAddress' in https://example.org/a.html for more information.\n"
        f"CUDA {LATE} CUDA_LAUNCH_BLOCKING=1\n"
        "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.",
        f"CUDA {LATE} CUDA_LAUNCH_BLOCKING=1.\n"
        "Device-side assertion tracking was not enabled by user.",
        f"HIP {LATE} AMD_SERIALIZE_KERNEL=3\n"
        "Device-side assertions were explicitly omitted for this error check; "
        "the error probably arose while initializing the DSA handlers.",
    ],
)
def test_a_gpu_error_is_stored_with_its_cause_and_place_and_without_torchs_advice(take, advice):
    error = f"an illegal memory access\n{advice}\n"
    found = take(
        WORKLOAD.replace("return lib.double(self.x)", f"raise OSError({error!r})"), LIBRARY
    )
    stored = portable(found.reason)
    assert stored == "OSError: an illegal memory access, in time_call (ops.py, line 8)"


@pytest.mark.parametrize("double", ["x * 2", "x * 3", "1 / 0"])
def test_teardown_is_called_whatever_the_outcome(take, double):
    take(WORKLOAD, LIBRARY.replace("x * 2", double))
    import lib

    assert len(lib.ended) == 1


def test_an_error_in_teardown_hides_no_wrong_output(take):
    found = take(WORKLOAD.replace("lib.ended", "lib.absent"), LIBRARY.replace("x * 2", "x * 3"))
    assert found.outcome is Outcome.WRONG


def test_an_error_in_teardown_is_not_retried_as_a_call_that_keeps_state(take):
    in_place = WORKLOAD.replace('device = "cpu"', 'device, in_place = "cpu", True')
    once = "lib.ended.append(self); 1 / (len(lib.ended) - 1)"
    found = take(in_place.replace("lib.ended.append(self)", once), LIBRARY)
    assert "mistake in teardown" in found.reason


def test_a_metric_that_asks_for_the_device_time_fails_alone_and_traces_nothing(take, monkeypatch):
    monkeypatch.setattr(device, "TIMERS", {})
    rate = "    def track_rate(self):\n        return 8 / self.track_gpu_time()\n"
    sample = take(WORKLOAD + rate, LIBRARY, metrics=("time_call", "track_rate"))
    assert sample.values.keys() == {"time_call"}
    assert sample.problems["track_rate"].fault is Fault.WORKLOAD
    assert "return the bytes or flops from `facts`" in sample.problems["track_rate"].reason


def test_an_error_in_the_teardown_of_a_plain_asv_benchmark_hides_none_in_its_call(tmp_path):
    request = Take(Suite(tmp_path, {}), "time_call", (), (), Timer.CPU, check=True)
    with pytest.raises(ZeroDivisionError):
        sample_call(lambda: 1 / 0, request, setup=dict, teardown=[].pop)


def test_a_workload_that_ran_on_the_release_before_has_met_a_change_in_the_library(tmp_path):
    workload = WORKLOAD.replace(", lib\n", "\n").replace("lib.prepare()", "global lib; import lib")
    releases = {"1": LIBRARY, "2": LIBRARY.replace("x * 2", "x.mul_(2)")}
    bench = Bench.with_toy(
        tmp_path, f"{workload}    processes = 1", {v: {"lib.py": t} for v, t in releases.items()}
    )
    bench("kernreg", "run", "-b", "time_call", status=2)
    for command in (["regressions"], ["compare", "toy", "1", "2"]):
        (row,) = bench.json("kernreg", *command, "--format", "json", status=1)
        assert (row["verdict"], row["fault"]) == ("failed", "library")
        assert "The same workload ran in 1" in row["why"][1]

    bench.edit("self.x + self.x", "self.x + self.y")
    bench("kernreg", "run", "2", "-b", "time_call", status=2)
    assert (
        bench.json("kernreg", "regressions", "--format", "json", status=2)[0]["fault"] == "workload"
    )


CRASHES = """
    import os, signal, time
    from pathlib import Path

    import torch
    from kernreg import Workload, import_first

    class W(Workload):
        params, param_names = ["forks", "reference", "deleted", "fine"], ["kind"]
        device, processes, first_calls = "cpu", 1, 0

        def setup(self, kind):
            if kind == "deleted":
                Path(os.environ["HOME"], "waiting").touch()
                while Path(os.environ["HOME"], "waiting").exists():
                    time.sleep(0.01)
            self.ops = import_first(f"toy.{kind}")

        def time_call(self, kind):
            if kind == "forks":
                if not os.fork():
                    time.sleep(1000)
                os.kill(os.getpid(), signal.SIGSEGV)
            return torch.ones(2)

        def reference(self, kind):
            if kind == "reference":
                os.abort()
            return torch.ones(2)
"""
TOY = {f"toy/{name}.py": "" for name in ("__init__", "forks", "reference", "deleted", "fine")}


@pytest.mark.real
@pytest.mark.slow
def test_a_crash_is_seen_at_once_and_filed_by_its_stack(tmp_path):
    bench, began = Bench.with_toy(tmp_path, CRASHES, {"1": TOY}), time.monotonic()
    said = bench("kernreg", "run", "-b", r"time_call.*(forks|reference|fine)", status=2)
    assert time.monotonic() - began < 300  # half of the workload's timeout
    assert "1 case went unmeasured, by the workload's fault" in said
    forks, reference = (
        measured(bench.records()["1"], "W.time_call", k) for k in ("forks", "reference")
    )
    assert (forks.fault, reference.fault) == (Fault.LIBRARY, Fault.WORKLOAD)
    assert forks.reason.startswith("the worker died (Segmentation fault)")
    assert "mistake in reference (ops.py, line 28)" in reference.reason


@pytest.mark.real
@pytest.mark.slow
def test_nothing_is_stored_against_a_release_whose_cache_was_deleted(tmp_path):
    bench = Bench.with_toy(tmp_path, CRASHES, {"1": TOY})
    run = bench.start("kernreg", "run", "-b", "time_call.*(deleted|fine)")
    wait_until((waiting := tmp_path / "home/waiting").exists)
    shutil.rmtree(tmp_path / ".kernreg")
    waiting.unlink()
    assert "made-by-kernreg was deleted during the run" in run.communicate()[0]
    assert run.returncode == 2
    assert not bench.records()


@pytest.mark.parametrize("fault", [Fault.WORKLOAD, Fault.MACHINE])
def test_a_failure_that_is_not_the_librarys_is_neither_a_regression_nor_fine(stored, fault):
    failure = problem(Outcome.FAILED, fault=fault, provisional=True)
    stored.add({DEVICE: [1e-4, failure], WALL: [1e-3, 1e-3]})
    for command in (["regressions"], ["compare", "toy", "1", "2"]):
        assert stored.rows(*command, status=2)[0]["fault"] == fault
        assert f"the {fault}'s fault" in stored(*command, status=2)
        assert "kernreg: no verdict" in stored(*command, "--format", "markdown", status=2)
    stored("show", "toy", status=2)
    stored("publish", status=0)
    page = (stored.bench.root / "html/index.html").read_text()
    assert "state unknown" in page
    assert ": a reason" in page
    assert "state worse" not in page

    stored.add({DEVICE: [problem(Outcome.FAILED)]}, first=3)
    assert [row["fault"] for row in stored.rows("regressions", status=1)] == ["library", fault]


@pytest.mark.parametrize(
    ("reason", "fault", "status"),
    [
        ("it needs the torch that this release pins: add --with torch==2.15.0", "machine", 2),
        ("this release has no module ops", "library", 1),
    ],
)
def test_a_case_that_another_dependency_would_run_is_not_known(stored, reason, fault, status):
    stored.add({DEVICE: [1e-4, problem(Outcome.SKIPPED, reason)], WALL: [1e-3, 1e-3]})
    for command in (["regressions"], ["compare", "toy", "1", "2"]):
        row = stored.rows(*command, status=status)[0]
        assert (row["verdict"], row["fault"]) == ("lost", fault)
        assert reason in " ".join(stored(*command, status=status).split())
