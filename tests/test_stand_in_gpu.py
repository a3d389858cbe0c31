"""How plain asv benchmarks and scripts choose their timer, on a GPU that is only pretended."""

import pickle
import shutil
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from test_plain_asv import toy_with
from test_scripts import release, results, with_scripts

from in_process import InProcessWorker
from kernreg.environment import turns
from kernreg.environment.machine import Machine
from kernreg.measure import session
from kernreg.model.measurement import Gpu, Timer
from kernreg.worker import memory, recorder, state, trial
from kernreg.worker.faults import NothingLaunched
from kernreg.worker.messages import Probe
from kernreg.worker.timers import device
from kernreg.worker.timers.spans import DeviceTime
from support import ROOT


@pytest.fixture(autouse=True)
def _gpu(monkeypatch, tmp_path):
    now, send = SimpleNamespace(worker=None, launches=0), InProcessWorker.send

    def send_and_note(worker, request, timeout):
        now.worker, worker._answer = worker, pickle.dumps(None)
        if not isinstance(request, Probe):
            send(worker, request, timeout)

    def ones_on(size, device):
        now.worker.uses_gpu = state.uses_gpu() or device == "cuda"
        now.launches += device == "cuda"

    def record(call):
        now.launches = 0
        call()
        return recorder.Recording([], {"launches": now.launches, "synchronisations": 0})

    def device_time(calls, *_):
        if not record(next(calls)).counts["launches"]:
            raise NothingLaunched("nothing ran")
        return DeviceTime(4e-6)

    machine = Machine("box", "Xeon", Gpu("H100", 80 << 30, (9, 0), "580"), card_id="card")
    for owner, name, value in [
        (turns, "_FOR_ALL_USERS", tmp_path),
        (Machine, "detect", lambda name=None: machine),
        (session, "choose_timer", lambda *_: (Timer.TRACE, "")),
        (session.Session, "peaks", lambda _: {}),
        (InProcessWorker, "send", send_and_note),
        (state, "uses_gpu", lambda: getattr(now.worker, "uses_gpu", False)),
        (torch, "ones", ones_on),
        (torch.cuda, "synchronize", lambda: None),
        (torch.cuda, "memory_stats_as_nested_dict", dict),
        (memory, "_poison_free_memory", lambda: None),
        (trial, "control_call", lambda: lambda: sum(range(200))),
        (recorder, "active", SimpleNamespace(record=record, paused=nullcontext)),
    ]:
        monkeypatch.setattr(owner, name, value)
    monkeypatch.setitem(device.TIMERS, Timer.TRACE, device_time)


BOTH = """
    import torch

    def time_ones(device): torch.ones(8, device=device)
    time_ones.params, time_ones.repeat, time_ones.warmup_time = ["cuda", "cpu"], 2, 0
"""


def test_a_shape_on_the_cpu_keeps_asvs_timer_after_one_on_the_gpu(tmp_path):
    bench = toy_with(tmp_path, BOTH, {"1.0": {"toy.py": ""}})
    bench("kernreg", "run", "toy", "1.0", "--no-publish")
    assert {name: bool(each.samples) for name, each in results(bench, "1.0").items()} == {
        f"ops.time_ones{metric}('{device}')": device == "cuda" or not metric
        for metric in ("", ".track_gpu_time", ".track_host_time")
        for device in ("cuda", "cpu")
    }


def test_the_call_that_starts_cuda_is_timed_on_the_gpu(tmp_path):
    script = "import torch, triton\ntriton.testing.do_bench(lambda: torch.ones(8, device='cuda'))"
    bench = with_scripts(tmp_path, {"bench.py": script}, {"1.0": release()}, each="processes = 1")
    bench("kernreg", "run", "toy", "1.0", "--no-publish")
    assert results(bench, "1.0")["bench.track_gpu_time(ones)"].samples == (4e-6,)


TRACED = """
    import os, toy, made_up_traces
    step = [("gemm", 900), ("rms_norm", toy.SIZES[0])]
    if folder := os.environ.get("KERNREG_TRACE"):
        made_up_traces.write_trace(folder, [*step * 3, ("sometimes", 5)] + step * 20)
"""


def test_a_whole_script_has_a_history_of_its_kernels(tmp_path):
    releases = {v: release(sizes=(time,)) for v, time in (("1.0", 4), ("1.1", 6), ("1.2", 300))}
    bench = with_scripts(tmp_path, {"bench.py": TRACED}, releases)
    shutil.copy(ROOT / "tests/made_up_traces.py", bench.root / "benchmarks/toy")
    bench("asv", "run", "HEAD~5..HEAD")
    assert set(results(bench, "1.0")) == {
        "bench.time_call(the whole script)",
        "bench.track_gpu_time(the whole script)",
        "bench.track_exit_status(all)",
    }
    bench("kernreg", "confirm", "toy", "--no-publish", status=1)
    said = bench("kernreg", "regressions", "toy", status=1)
    assert "Kernel rms_norm slowed: 6.00 µs → 300 µs" in said
    assert "rms_norm: 1.50× slower in 1.1 than in 1.0, for bench" in said
    assert "nconfirmed" not in said
    assert "left out" not in bench("kernreg", "show", "toy")
    bench("kernreg", "explain", "toy", "1.1", "1.2", status=1)
    (report,) = bench.root.glob("kernreg-explain/*/*.md")
    assert "the script's steady state" in report.read_text()
    bench("kernreg", "publish")
    assert any("rms_norm" in page.read_text() for page in bench.root.glob("html/**/*.js*"))
