"""What device time counts, against kernels of known length, and what disturbs it."""

import subprocess
import sys

import pytest

from kernreg.model.measurement import Disturbance, Outcome
from support import Bench, measured

pytestmark = [pytest.mark.gpu, pytest.mark.alone]

KERNELS = """
    import ctypes, functools, time
    import torch, triton, triton.language as tl
    from triton.language.extra.cuda import globaltimer

    @triton.jit
    def _spin(out):
        until = globaltimer() + 500_000
        while globaltimer() < until:
            pass
        tl.store(out, 1.0)

    def spin(out):
        _spin[(1,)](out)
        return out

    @functools.cache
    def streams():
        return torch.cuda.Stream(), torch.cuda.Stream()

    def on_streams(out, count):
        for stream in streams()[:count]:
            with torch.cuda.stream(stream):
                spin(out)
        return out

    def with_a_gap(out):
        spin(out)
        time.sleep(0.002)
        return spin(out)

    def capture(out):
        graph = torch.cuda.CUDAGraph()
        spin(out)
        with torch.cuda.graph(graph):
            spin(spin(out))
        return lambda: graph.replay() or out

    @functools.cache
    def captured_before_any_trace():
        return capture(torch.empty(1, device="cuda"))

    def memset(out):
        big, driver = torch.empty(1 << 26, device="cuda"), ctypes.CDLL("libcuda.so.1")
        def call():
            address, size = ctypes.c_uint64(big.data_ptr()), ctypes.c_size_t(big.nbytes)
            assert driver.cuMemsetD8Async(address, 7, size, None) == 0
            return spin(out)
        return call

    def copy(out):
        big, pinned = torch.empty(1 << 20, device="cuda"), torch.empty(1 << 20, pin_memory=True)
        return lambda: (big.copy_(pinned, non_blocking=True), spin(out))[1]

    CALLS = {
        "one": lambda out: lambda: spin(out),
        "other_stream": lambda out: lambda: on_streams(out, 1),
        "overlapping": lambda out: lambda: on_streams(out, 2),
        "with_a_gap": lambda out: lambda: with_a_gap(out),
        "graph": capture,
        "old_graph": lambda out: captured_before_any_trace(),
        "memset": memset,
        "copy": copy,
    }
"""
WORKLOADS = """
    import torch
    from kernreg import Workload

    class Spin(Workload):
        params = "one other_stream overlapping with_a_gap graph old_graph memset copy".split()
        param_names = ["kind"]
        processes = 2
        compile_ahead = True

        def setup(self, kind):
            import toy
            self.call = toy.CALLS[kind](torch.empty(1, device=self.device))

        def time_call(self, kind):
            return self.call()

        def reference(self, kind):
            return torch.ones(1)
"""
SPIN = 500e-6


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    root = tmp_path_factory.mktemp("gpu")
    return Bench.with_toy(root, WORKLOADS, {"1": {"toy.py": KERNELS}}).assume_peaks()


@pytest.fixture(scope="module")
def device_time(bench):
    bench("kernreg", "run", "-b", "gpu_time", "--no-publish")
    record = bench.records()["1"]

    def of(kind):
        measurement = measured(record, "Spin.track_gpu_time", kind)
        assert measurement.outcome is Outcome.OK, measurement.reason
        assert not measurement.disturbances
        return measurement

    return of


@pytest.mark.parametrize(
    ("kind", "spins"),
    [("one", 1), ("other_stream", 1), ("with_a_gap", 2), ("graph", 2), ("old_graph", 2)],
)
def test_device_time_is_the_known_time_of_the_kernels(device_time, kind, spins):
    measurement = device_time(kind)
    assert measurement.value == pytest.approx(spins * SPIN, rel=0.005)
    assert [(kernel.name, kernel.launches) for kernel in measurement.kernels] == [("_spin", spins)]


def test_overlapping_kernels_count_once(device_time):
    measurement = device_time("overlapping")
    assert measurement.kernels[0].seconds == pytest.approx(2 * SPIN, rel=0.005)
    assert SPIN < measurement.value < 1.4 * SPIN


@pytest.mark.parametrize(("kind", "name"), [("memset", "Memset"), ("copy", "Memcpy HtoD")])
def test_memsets_and_copies_are_counted(device_time, kind, name):
    measurement = device_time(kind)
    (extra,) = (kernel for kernel in measurement.kernels if kernel.name.startswith(name))
    assert extra.seconds > 20e-6
    assert measurement.value == pytest.approx(SPIN + extra.seconds, rel=0.01)


def test_doctor_measures_an_idle_gpu(bench):
    doctor = bench.start("kernreg", "doctor")
    lines = doctor.communicate()[0].splitlines()
    assert doctor.returncode == any(line.startswith("!") for line in lines)
    # A virtual machine's host may well be noisy.
    assert all(line.startswith("! host") for line in lines if line.startswith("!"))
    report = {line[2:22].strip(): line[22:] for line in lines}
    assert report["timer"] == "trace"
    assert report["other processes"] == "none"
    assert 60 < int(report["copy bandwidth"].split()[2].rstrip("%")) <= 100
    assert "between processes" in report["device noise floor"]


def test_another_process_on_the_gpu_marks_the_times(bench):
    busy = "import torch; x = torch.ones(1 << 20, device='cuda'); print(flush=True)\nwhile 1: x * 2"
    with subprocess.Popen([sys.executable, "-c", busy], stdout=subprocess.PIPE) as stranger:
        try:
            stranger.stdout.readline()
            output = bench("kernreg", "run", "-b", "(host_time|error).*one", "--no-publish")
        finally:
            stranger.kill()
    record = bench.records()["1"]
    assert measured(record, "Spin.track_host_time", "one").disturbances == (Disturbance.SHARED,)
    assert measured(record, "Spin.track_error", "one").disturbances == ()
    assert "disturbed: Spin on 1: another process on the GPU" in output
