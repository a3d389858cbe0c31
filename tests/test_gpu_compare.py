"""`kernreg compare --measure` on a GPU."""

import pytest

from support import Bench

pytestmark = [pytest.mark.gpu, pytest.mark.alone]

KERNEL = """
    import triton
    import triton.language as tl

    @triton.jit(do_not_specialize=["turns"])
    def churn(x, out, turns, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        value = tl.load(x + at)
        total = value
        for _ in range(turns):
            total = total * 0.5 + value
        tl.store(out + at, total)

    def double(x, turns):
        out = x.new_empty(x.shape)
        churn[(len(x) // 1024,)](x, out, turns + turns * {percent} // 100, 1024)
        return out
"""
WORKLOADS = """
    import torch

    from kernreg import Workload, import_first


    class Churn(Workload):
        param_names = ("blocks", "turns")
        params = ([528], [3200])
        compile_ahead = True
        first_calls = 0

        def load(self):
            return import_first("toy")

        def setup(self, blocks, turns):
            self.double, self.x = self.load().double, torch.randn(1024 * blocks, device="cuda")

        def time_call(self, blocks, turns):
            return self.double(self.x, turns)

        def reference(self, blocks, turns):
            return 2 * self.x
"""


def test_thirty_percent_more_work_is_worse(tmp_path):
    percents = {"1.0": 0, "1.1": 30}
    releases = {v: {"toy/__init__.py": KERNEL.format(percent=p)} for v, p in percents.items()}
    bench = Bench.with_toy(tmp_path, WORKLOADS, releases)
    options = ("--measure", "-b", "gpu_time", "--format", "json")
    (row,) = bench.json("kernreg", "compare", "toy", "1.0", "1.1", *options, status=1)
    assert row["verdict"] == "worse"
    assert 1.2 < row["ratio"] < 1.35
    assert row["kernels"][0]["after"]["name"] == "churn"
