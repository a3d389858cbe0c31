"""A plain asv benchmark and a script get device time, launches and host cost with no edit."""

import pytest

from kernreg.environment.installs import Environments
from kernreg.environment.machine import Machine
from kernreg.measure import checkup
from kernreg.model.measurement import Timer
from repos import Repo
from support import Bench

pytestmark = pytest.mark.gpu

SUITE = """
    import torch
    import toy

    class Calls:
        def setup(self):
            self.x = torch.randn(1 << 20, device="cuda")

        def time_double(self):
            return toy.double(self.x)

    def time_on_the_cpu():
        toy.double(1)
"""
SCRIPT = """
    import torch, triton.testing, toy

    for timer in (triton.testing.do_bench, triton.testing.do_bench_cudagraph):
        x = torch.randn(1 << 20, device="cuda")
        assert 0.001 < timer(lambda: toy.double(x)) < 100
"""
BASELINE = '[baseline]\nat = "1.0"\n'
RELEASES = {
    version: {"toy/__init__.py": f"def double(x): return {code}"}
    for version, code in {"1.0": "x * 2", "1.1": "x * 4 * 0.25 * 2", "1.2": "x * 3"}.items()
}


def results(bench, version):
    return {str(case): each for case, each in bench.records()[version].measurements.items()}


def run_and_check(bench, calls):
    """Each call must have a GPU's metrics, get slower and then wrong."""
    bench("kernreg", "run", "toy", "HEAD~5..HEAD", "--no-publish", "--no-confirm")
    for version, launches in (("1.0", 1), ("1.1", 3)):
        ran = {name: each for name, each in results(bench, version).items() if each.outcome == "ok"}
        devices = [each for name, each in ran.items() if "gpu_time" in name]
        hosts = [each for name, each in ran.items() if "host_time" in name]
        assert [sum(k.launches for k in each.kernels) for each in devices] == [launches] * calls
        assert [each.counts["launches"] for each in hosts] == [launches] * calls
        assert all(k.config.code for each in devices for k in each.kernels)
        assert all(each.checked == "baseline" for each in hosts)
    rows = bench.json("kernreg", "regressions", "-b", "gpu_time", "--format", "json", status=1)
    found = [(row["after"], row["verdict"]) for row in rows]
    assert sorted(found) == [("1.1", "worse")] * calls + [("1.2", "wrong")] * calls


def test_a_plain_benchmark_gets_the_metrics_of_a_gpu_if_it_uses_one(tmp_path):
    run_and_check(bench := Bench.with_toy(tmp_path, SUITE, RELEASES, BASELINE), calls=1)
    for version in ("1.0", "1.1"):
        taken = results(bench, version)
        assert taken["ops.time_on_the_cpu.track_gpu_time"].outcome == "skipped"
        assert taken["ops.Calls.time_double"].checked == "baseline"


def test_each_timer_of_a_script_gets_the_metrics_of_a_gpu(tmp_path):
    settings = f'{BASELINE}[[script]]\npath = "bench.py"\nprocesses = 2\n'
    bench = Bench.with_toy(tmp_path, "", RELEASES, settings)
    Repo(tmp_path / "benchmarks/toy").write({"bench.py": SCRIPT})
    run_and_check(bench, calls=2)


@pytest.mark.alone
def test_doctors_checks_for_other_gpus_pass(tmp_path):
    machine, environments = Machine.detect(), Environments(tmp_path, print)
    found = list(checkup.check_timer(machine, environments, Timer.TRACE))
    assert [each.remedy for each in found] == ["", ""], found


BUFFERS = """
    import torch, triton.testing, toy

    x = torch.randn(4096, 6144, device="cuda")
    for name in ("fill", "column", "same"):
        kernel, out = getattr(toy, name), torch.empty_like(x)
        kernel(x, out)  # as a script does that checks a kernel before it times it
        triton.testing.do_bench(lambda: kernel(x, out))
"""
WRITERS = {
    "1.0": "def fill(x, out): out.copy_(x * 2)\ncolumn = same = fill",
    "1.1": """
        def same(x, out): out.copy_(x + x)
        def fill(x, out): out[:-1].copy_(x[:-1] * 2)
        def column(x, out): same(x, out); out[:, 5] = float("nan")
    """,
}


def test_every_value_of_a_buffer_that_a_script_has_filled_already_is_checked(tmp_path):
    script = '[[script]]\npath = "buffers.py"\nprocesses = 1\n'
    releases = {version: {"toy.py": source} for version, source in WRITERS.items()}
    bench = Bench.with_toy(tmp_path, "", releases, BASELINE + script)
    Repo(tmp_path / "benchmarks/toy").write({"buffers.py": BUFFERS})
    bench("kernreg", "run", "toy", "1.1", "-b", "time_call", "--no-publish", "--no-confirm")
    outcomes = {name: (m.outcome, m.checked) for name, m in results(bench, "1.1").items()}
    assert outcomes == {
        f"buffers.time_call(kernel: name={name!r})": (outcome, "baseline")
        for name, outcome in (("fill", "wrong"), ("column", "wrong"), ("same", "ok"))
    }
