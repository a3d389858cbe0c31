"""A plain asv benchmark and a script get device time, launches and host cost with no edit."""

import pytest

from kernreg.environment.installs import Environments
from kernreg.environment.machine import Machine
from kernreg.measure import checkup, probes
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
SETTINGS = '[baseline]\nat = "1.0"\n[[script]]\npath = "bench.py"\nprocesses = 3\n'


def test_each_gets_the_metrics_of_a_gpu(tmp_path):
    releases = {
        version: {"toy/__init__.py": f"def double(x): return {code}"}
        for version, code in {"1.0": "x * 2", "1.1": "x * 4 * 0.25 * 2", "1.2": "x * 3"}.items()
    }
    bench = Bench.with_toy(tmp_path, SUITE, releases, SETTINGS)
    Repo(tmp_path / "benchmarks/toy").write({"bench.py": SCRIPT})
    bench("kernreg", "run", "toy", "HEAD~5..HEAD", "--no-publish")

    for version, launches in (("1.0", 1), ("1.1", 3)):
        taken = {str(case): each for case, each in bench.records()[version].measurements.items()}
        assert taken.pop("ops.time_on_the_cpu.track_gpu_time").outcome == "skipped"
        devices = [each for name, each in taken.items() if "gpu_time" in name]
        assert [sum(k.launches for k in each.kernels) for each in devices] == [launches] * 3
        assert all(k.config.code for each in devices for k in each.kernels)
        assert taken["ops.Calls.time_double.track_host_time"].counts["launches"] == launches
        assert taken["ops.Calls.time_double"].checked == "baseline"
    rows = bench.json("kernreg", "regressions", "-b", "gpu_time", "--format", "json", status=1)
    found = [(row["after"], row["verdict"]) for row in rows]
    assert sorted(found) == [("1.1", "worse")] * 3 + [("1.2", "wrong")] * 3


def test_doctors_checks_for_other_gpus_pass(tmp_path):
    machine, environments = Machine.detect(), Environments(tmp_path, print)
    timer, _ = probes.choose_timer(machine.gpu, environments.bare)
    found = list(checkup.check_timer(machine, environments, timer))
    assert [each.remedy for each in found] == ["", ""], found
