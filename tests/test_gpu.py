"""The check and the timers on a real GPU, through `kernreg run`."""

import shutil

import pytest

from kernreg.environment.machine import Machine
from kernreg.model.measurement import Outcome, Timer
from kernreg.results.peaks import read_peaks
from kernreg.results.store import Store
from support import Bench, measured

pytestmark = [pytest.mark.gpu, pytest.mark.alone]

KERNELS = """
    import time
    import torch, triton, triton.language as tl

    @triton.jit
    def _scale(x, out, limit, factor, stride):
        at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        values = tl.load(x + at, mask=at < limit) * factor
        tl.store(out + at.to(tl.int64) * stride, values, mask=at < limit)

    def scale(x, out, limit=None, factor=2.0, stride=1):
        _scale[(len(x) // 1024,)](x, out, len(x) if limit is None else limit, factor, stride)
        return out

    def behind_python(x, out):
        until = time.perf_counter() + 150e-6
        while time.perf_counter() < until:
            pass
        return scale(x, out)

    def on_side_stream(x, out, stream=[]):
        stream[:] = stream or [torch.cuda.Stream()]
        with torch.cuda.stream(stream[0]):
            return scale(x, out)

    def stale_allocation(x, out):
        return scale(x, torch.empty_like(x), limit=0)

    def reads_scratch(x, out, scratch=[]):
        scratch[:] = scratch or [torch.empty_like(x)]
        return scale(x, out).add_(scratch[0] * 0)

    def hoards_memory(x, out, hoard=[]):
        while True:
            hoard.append(torch.empty(1 << 30, dtype=torch.uint8, device=x.device))

    CALLS = {
        "writes_nothing": lambda x, out: scale(x, out, limit=0),
        "wrong_values": lambda x, out: scale(x, out, factor=2.5),
        "misses_last": lambda x, out: scale(x, out, limit=len(x) - 1),
        "stale_allocation": stale_allocation,
        "reads_scratch": reads_scratch,
        "illegal_access": lambda x, out: scale(x, out, stride=1 << 28),
        "hoards_memory": hoards_memory,
        "right": scale,
        "behind_python": behind_python,
        "on_side_stream": on_side_stream,
        "three_steps": lambda x, out: scale(scale(x, out).clone(), out, factor=1.0),
    }
"""
WRONG = ["writes_nothing", "wrong_values", "misses_last", "stale_allocation", "reads_scratch"]
RIGHT = ["right", "behind_python", "on_side_stream", "three_steps"]
WORKLOADS = f"""
    import torch
    from kernreg import Workload, WrongOutput

    class Scale(Workload):
        params = {[*RIGHT[:1], *WRONG, "illegal_access", "hoards_memory", *RIGHT[1:]]}
        param_names = ["kind"]
        processes, first_calls = 2, 1

        def setup(self, kind):
            import toy
            self.call = toy.CALLS[kind]
            self.x = torch.randn(1 << 20, device=self.device)
            # The right answer is already there: only poison can show that nothing wrote it.
            self.out = self.x * 2

        def time_call(self, kind):
            return self.call(self.x, self.out)

        def reference(self, kind):
            return self.x + self.x

    class Halve(Workload):
        "Triton writes behind torch's back."
        in_place, processes, first_calls = True, 2, 0

        def setup(self):
            self.x = torch.ones(1 << 20, device=self.device)

        def before_call(self):
            if float(self.x[0]) != 1:
                raise WrongOutput("the input has drifted")

        def time_call(self):
            import toy
            return toy.scale(self.x, self.x, factor=0.5)

        def reference(self):
            return self.x / 2
"""
BYTES = 4 << 20


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    bench = Bench.with_toy(tmp_path_factory.mktemp("gpu"), WORKLOADS, {"1": {"toy.py": KERNELS}})
    bench("kernreg", "run")
    return bench


@pytest.fixture(scope="module")
def traced(bench):
    record = bench.records()["1"]
    assert record.series.timer is Timer.TRACE
    return record


def value(record, metric, kind):
    measurement = measured(record, f"Scale.{metric}", kind)
    assert measurement.outcome is Outcome.OK, measurement.reason
    return measurement.value


@pytest.mark.parametrize("kind", WRONG)
def test_a_faulty_kernel_is_wrong_and_gets_no_time(traced, kind):
    cases = [each for case, each in traced.measurements.items() if case.params == (repr(kind),)]
    assert len(cases) == 5
    assert {(each.outcome, each.samples) for each in cases} == {(Outcome.WRONG, ())}
    assert ("relative error" if kind == "wrong_values" else "unwritten") in cases[0].reason


def test_the_first_run_stores_the_peaks(bench):
    machine = Machine.detect()
    peaks = read_peaks(bench.root / "results/peaks.json")[machine.name]
    assert 0.6 < peaks["bytes"] / machine.card.rated_bandwidth() <= 1
    assert peaks["bfloat16"] > 10 * peaks["bytes"]


def test_an_illegal_access_costs_one_case(traced):
    failure = measured(traced, "Scale.time_call", "illegal_access")
    assert failure.outcome is Outcome.FAILED
    # Which fault it is depends on where the stray address happens to land.
    assert "illegal" in failure.reason or "address space" in failure.reason
    assert value(traced, "track_error", "behind_python") == 0


def test_running_out_of_memory_costs_one_case(traced):
    failure = measured(traced, "Scale.time_call", "hoards_memory")
    assert failure.outcome is Outcome.FAILED
    assert "out of memory" in failure.reason
    assert value(traced, "track_peak_memory", "behind_python") == 2 * BYTES


def test_python_shows_in_host_time_and_not_in_device_time(traced):
    device, slowed = (value(traced, "track_gpu_time", kind) for kind in RIGHT[:2])
    assert 0.5e-6 < device < 50e-6
    assert slowed == pytest.approx(device, rel=0.1)
    assert value(traced, "track_host_time", "behind_python") > 150e-6
    assert value(traced, "track_host_time", "right") < 100e-6
    assert value(traced, "time_call", "right") > value(traced, "track_host_time", "right")


def test_other_streams_and_copies_are_counted(traced):
    device = value(traced, "track_gpu_time", "right")
    assert value(traced, "track_gpu_time", "on_side_stream") == pytest.approx(device, rel=0.15)
    steps = measured(traced, "Scale.track_gpu_time", "three_steps")
    assert {kernel.name[:6]: kernel.launches for kernel in steps.kernels} == {
        "_scale": 2,
        "Memcpy": 1,
    }
    assert steps.value == pytest.approx(sum(k.seconds for k in steps.kernels), rel=0.1)


def assert_restoring_is_not_timed(record):
    restored = measured(record, "Halve.track_gpu_time")
    assert restored.outcome is Outcome.OK, restored.reason
    assert restored.value == pytest.approx(value(record, "track_gpu_time", "right"), rel=0.3)


def test_restoring_an_input_is_not_timed(traced):
    assert_restoring_is_not_timed(traced)


def test_peak_memory_is_the_inputs_plus_what_the_call_adds(traced):
    assert value(traced, "track_peak_memory", "right") == 2 * BYTES
    assert value(traced, "track_peak_memory", "three_steps") == 3 * BYTES


def test_every_first_call_compiles(traced):
    assert min(measured(traced, "Scale.track_first_call", "right").samples) > 0.1


def test_the_conditions_are_recorded(traced):
    versions = measured(traced, "Scale.time_call", "right").conditions.versions
    assert {"torch", "triton", "cuda", "driver"} <= versions.keys()


def test_without_tracing_events_make_a_series_of_their_own(bench, traced, tmp_path):
    copy = Bench(tmp_path / "copy", {**bench.env, "KERNREG_CACHE": str(bench.root / ".kernreg")})
    shutil.copytree(bench.root, copy.root, ignore=shutil.ignore_patterns(".kernreg"))
    # Where tracing is denied, the profiler may crash outright.
    crash = "import os, torch; torch.autograd.profiler.profile = lambda **_: os.abort()"
    sites = bench.root.glob(".kernreg/made-by-kernreg/envs/*/lib/*/site-packages")
    hooks = [site / "z-after-the-host.pth" for site in sites]
    for hook in hooks:
        hook.write_text(crash)
    try:
        output = copy("kernreg", "run", "-b", "gpu_time.*(right|python)", "-b", "Halve.*gpu_time")
    finally:
        for hook in hooks:  # Later tests use the same virtualenvs.
            hook.unlink()
    assert "timing by events" in output

    by_timer = {each.series.timer: each for each in Store(copy.root / "results/toy").records()}
    assert by_timer[Timer.TRACE] == traced
    device = value(traced, "track_gpu_time", "right")
    for kind in RIGHT[:2]:
        assert device < value(by_timer[Timer.EVENTS], "track_gpu_time", kind) < device + 10e-6
    assert_restoring_is_not_timed(by_timer[Timer.EVENTS])
