"""`kernreg compare --measure` on a GPU. With -s, each test prints the figures in the docs."""

from collections import Counter

import pytest

from support import Bench

pytestmark = pytest.mark.gpu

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
        params = ([132, 264, 528, 1056, 2112], [100, 200, 400, 800, 3200, 4800, 6400, 9600])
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


@pytest.fixture(scope="module")
def compare(tmp_path_factory):
    percents = {"1.0": 0, "1.1": 2}
    releases = {v: {"toy/__init__.py": KERNEL.format(percent=p)} for v, p in percents.items()}
    bench = Bench.with_toy(tmp_path_factory.mktemp("compare"), WORKLOADS, releases)

    def rows(*arguments, status):
        command = ("kernreg", "compare", "toy", *arguments, "--measure", "--format", "json")
        return bench.json(*command, status=status)

    return rows


def test_two_percent_more_work_is_caught(compare):
    """On the shapes whose loop is long enough to be nearly all of their time."""
    rows = compare("1.0", "1.1", "-b", r"gpu_time\(\d+, \d{4}\)", status=1)
    for row in rows:
        print(row["verdict"], row["params"], row["values"][0], row["ratio"], row["interval"])
    assert len(rows) == 20
    assert all(1.01 < row["ratio"] < 1.03 for row in rows)
    assert sum(row["verdict"] == "worse" for row in rows) >= 19
    assert rows[0]["kernels"][0]["after"]["name"] == "churn"


def test_a_version_does_not_differ_from_itself(compare):
    rows = compare("1.0", "1.0", status=0)
    print(Counter((row["benchmark"], row["verdict"]) for row in rows))
    assert len(rows) == 200
    assert {row["verdict"] for row in rows} <= {"same", "unsure"}
