"""Benchmarks that were written for plain asv, and workloads that have no reference."""

import itertools
import json
import math
import sys

import pytest

from kernreg.model.measurement import Case
from repos import Repo
from support import Bench

SUITE = """
    import os
    import time
    from abc import ABC, abstractmethod

    from asv_runner.benchmarks.mark import (
        SkipNotImplemented, parameterize, skip_benchmark_if, skip_for_params,
    )

    import toy

    QUICK = dict(warmup_time=0, repeat=2, number=1)
    globals().update(QUICK)


    class Lists:
        params = ([1, 2], ["a", len])
        param_names = ["n"]

        def setup(self, n, kind):
            if n == 2 and kind == "a":
                raise NotImplementedError("no such list")
            self.items = [n]

        def time_pop(self, n, kind):
            self.items.pop()

        @skip_for_params([(1, "a")])
        def track_sum(self, n, kind):
            return toy.double(sum(self.items))

        track_sum.unit = "items"


    class Cached:
        params = [3, 4]

        def setup_cache(self):
            with open(os.environ["RUNS"], "a") as runs:
                runs.write("x")
            with open("kept.txt", "w") as kept:
                kept.write("5")
            return {"factor": 7}

        def track_product(self, cache, n):
            with open("kept.txt") as kept:
                return cache["factor"] * n * int(kept.read())

        def mem_list(self, cache, n):
            return [None] * n * 1000


    class BrokenCache:
        def setup_cache(self):
            raise OSError("no data")

        def track_nothing(self):
            return 1


    class Abstract(ABC):
        @abstractmethod
        def time_never(self): ...


    @parameterize({"megabytes": [200, 1]})
    def peakmem_bytes(megabytes):
        return b"x" * (megabytes << 20)


    @parameterize({"how": ["skips", "nan", "none", "raises", "exits", "hangs", "zero"]})
    def track_error(how):
        if how == "skips":
            raise SkipNotImplemented("not today")
        if how == "raises":
            toy.double(None)
        if how == "exits":
            os._exit(3)
        if how == "hangs":
            time.sleep(60)
        return {"nan": float("nan"), "none": None}.get(how, 0)


    track_error.timeout = 1.5


    def time_renamed():
        time.sleep(0.02)


    time_renamed.benchmark_name = "elsewhere.time_nap"


    def timeraw_import():
        return "import json"


    def track_too_few_arguments(missing):
        return 1


    @skip_benchmark_if(True)
    def time_left_out(): ...
"""


def results_in(path):
    """As asv reads them: the value of each case, by its benchmark and parameters."""
    document = json.loads(path.read_text())
    return {
        (name, params): value
        for name, cells in document["results"].items()
        for row in [dict(zip(document["result_columns"], cells, strict=False))]
        for params, value in zip(
            itertools.product(*row["params"]), row["result"] or itertools.repeat(None), strict=False
        )
    }


def outcome(value):
    return "failed" if value is None else "skipped" if math.isnan(value) else "ok"


def toy_with(root, workloads, releases, settings=""):
    bench = Bench.with_toy(root / "workspace", workloads, releases, settings)
    bench.env["CUDA_VISIBLE_DEVICES"] = ""
    return bench


@pytest.mark.real
@pytest.mark.slow
def test_an_asv_suite_has_the_same_cases_and_outcomes_as_under_plain_asv(tmp_path):
    files = {"toy/__init__.py": "def double(x): return 2 * x"}
    bench = toy_with(tmp_path, SUITE, {"1.0": files})
    bench.env["RUNS"] = str(runs := tmp_path / "runs")
    said = bench("kernreg", "run", "toy", "1.0", "--all", status=2)
    assert runs.read_text() == "x"
    assert "lack titles" not in said
    ours = results_in(next(bench.root.glob("results/toy/*/*-py*.json")))

    repo = Repo.create(tmp_path / "plain")
    config = {"version": 1, "project": "toy", "repo": ".", "branches": ["main"]}
    config["environment_type"] = "virtualenv"
    suite = {"benchmarks/__init__.py": "", "benchmarks/ops.py": SUITE}
    commit = repo.commit("Start", {**files, **suite, "asv.conf.json": json.dumps(config)})
    plain = Bench(repo.root, {"ASV_PYTHONPATH": str(repo.root), "RUNS": str(runs)})
    plain("asv", "machine", "--yes")
    command = ("asv", "run", f"-Eexisting:{sys.executable}", "--set-commit-hash", commit)
    plain.start(*command).communicate()
    theirs = results_in(next(repo.root.glob("results/*/*-existing*.json")))

    assert {case: outcome(v) for case, v in ours.items()} == {
        case: outcome(v) for case, v in theirs.items()
    }
    assert {*map(outcome, ours.values())} == {"ok", "skipped", "failed"}
    for case, value in theirs.items():
        if outcome(value) == "ok" and (".track_" in case[0] or ".mem_" in case[0]):
            assert ours[case] == value
    large, small = (ours["ops.peakmem_bytes", (n,)] for n in ("200", "1"))
    assert large - small == pytest.approx(199 << 20, rel=0.05)
    assert 0.02 < ours["elsewhere.time_nap", ()] < 1

    keys = ("param_names", "params", "unit", "version", "type")
    listed = [
        {
            n: [each[key] for key in keys]
            for n, each in json.loads(path.read_text()).items()
            if n != "version"
        }
        for path in (
            bench.root / "results/toy/benchmarks.json",
            repo.root / "results/benchmarks.json",
        )
    ]
    assert listed[0] == listed[1]
    for reason in ("no such list", "not today", "no data", "timed out after 1.5 s", "status 3"):
        assert reason in said


CALLS = """
    import random

    import torch

    import toy

    warmup_time, repeat = 0, 2
    TABLE = torch.arange(4.0)


    class Calls:
        def setup(self):
            self.x, self.out = torch.randn(8), torch.empty(8)

        def time_returns(self):
            return {"y": toy.double(self.x)}

        def time_writes(self):
            self.out.copy_(toy.double(self.x))

        def time_unrepeatable(self):
            return toy.double(self.x) * random.SystemRandom().random() * 1000

        def time_gives_nothing(self):
            toy.double(self.x)


    class Packed:
        def setup(self):
            self.x = torch.randn(8)
            self.packed = toy.pack(self.x)

        def time_call(self):
            return toy.double(self.packed)


    OUT, PADDED = torch.full([4], toy.pack(7.0)), torch.full([2, 4], toy.pack(7.0))


    def time_overwrites():
        return OUT.copy_(toy.double(TABLE))


    def time_leaves_padding():
        PADDED[0] = TABLE
        return PADDED


    def time_fp4():
        return TABLE.view(torch.float4_e2m1fn_x2)


    def time_global():
        return toy.double(TABLE)
"""
NO_REFERENCE = """
    import torch

    from kernreg import Workload, import_first


    class Bare(Workload):
        device, processes, first_calls = "cpu", 2, 0

        def setup(self):
            self.toy, self.x = import_first("toy"), torch.randn(8)

        def time_call(self):
            return self.toy.double(self.x)


    class Two(Bare):
        def time_sum(self):
            return self.x + self.x

        def reference(self):
            return 2 * self.x
"""


def toy(factor, packed=1, seconds=0):
    source = f"""
        import time
        def double(x):
            time.sleep({seconds})
            return x * {factor}
        def pack(x): return x * {packed}
    """
    return {"toy/__init__.py": source}


RELEASES = {"1.0": toy(2), "1.1": toy(2.001, seconds=0.02), "1.2": toy(3, packed=2)}


def checks(bench, version):
    rows = bench.json(
        "kernreg", "show", "toy", version, "--format", "json", status=version == "1.2"
    )
    ran = (row for row in rows if row["outcome"] != "skipped" and "track_" not in row["benchmark"])
    return {row["benchmark"].removeprefix("ops."): (row["outcome"], row["checked"]) for row in ran}


def test_an_output_is_held_against_the_baselines_only_where_that_proves_something(tmp_path):
    bench = toy_with(tmp_path, CALLS, RELEASES, '[baseline]\nat = "1.0"\n')
    said = bench("kernreg", "run", "toy", "1.1,1.2", "--no-publish")
    vouched = ("Calls.time_returns", "Calls.time_writes", "time_global", "time_overwrites")
    unchecked = dict.fromkeys(
        ("Calls.time_unrepeatable", "Calls.time_gives_nothing", "time_fp4"), ("ok", "no")
    )
    assert checks(bench, "1.1") == {
        **dict.fromkeys((*vouched, "Packed.time_call", "time_leaves_padding"), ("ok", "baseline")),
        **unchecked,
    }
    assert checks(bench, "1.2") == {
        **dict.fromkeys(vouched, ("wrong", "baseline")),
        **unchecked,
        **dict.fromkeys(("Packed.time_call", "time_leaves_padding"), ("ok", "no")),
    }
    assert "against the output of 1.0, the relative error is 0.5" in " ".join(said.split())


def test_a_workload_needs_no_reference_and_may_have_several_calls(tmp_path):
    bench = toy_with(tmp_path, NO_REFERENCE, RELEASES)
    bench("kernreg", "run", "toy", "1.2", "--no-publish")
    several = {"Two.time_call": ("wrong", "reference"), "Two.time_sum": ("ok", "reference")}
    assert checks(bench, "1.2") == {"Bare.time_call": ("ok", "no"), **several}
    assert Case("ops.Two.time_sum.track_error") in bench.records()["1.2"].measurements

    bench.edit("format = 1", 'format = 1\n[baseline]\nat = "1.0"', "library.toml")
    bench("kernreg", "run", "toy", "1.2", "--no-publish", "--force")
    assert checks(bench, "1.2") == {"Bare.time_call": ("wrong", "baseline"), **several}
    bench.edit('at = "1.0"', 'at = "7"', "library.toml")
    assert "change [baseline]" in bench("kernreg", "run", "toy", "1.1", status=2)


@pytest.mark.slow
def test_every_report_says_that_an_output_is_unchecked(tmp_path, page):
    suite = "import toy\nwarmup_time, repeat = 0, 2\ndef time_double(): toy.double(1)\n"
    bench = toy_with(tmp_path, suite, RELEASES)
    pair = ("toy", "1.0", "1.1")
    for command, status in [
        (("kernreg", "run", "toy", "1.0"), 0),
        (("asv", "run", "1.1^!"), 0),
        (("kernreg", "regressions"), 1),
        (("kernreg", "regressions", "--format", "markdown"), 1),
        (("kernreg", "compare", *pair), 1),
        (("kernreg", "compare", *pair, "--measure"), 1),
        (("kernreg", "explain", *pair), 1),
        (("kernreg", "show", "toy"), 0),
    ]:
        assert "unchecked" in bench(*command, status=status), command
    (row,) = bench.json("kernreg", "compare", *pair, "--format", "json", status=1)
    assert (row["benchmark"], row["verdict"], row["checked"]) == ("ops.time_double", "worse", "no")

    bench("kernreg", "publish")
    html = bench.root / "html"
    for name in ("index", *(f"kernreg/toy/{n}" for n in ("index", "compare", "ops.time_double"))):
        page.goto((html / f"{name}.html").as_uri())
        page.get_by_text("Every output is unchecked").locator("visible=true").first.wait_for()


def test_a_suite_runs_from_where_it_lies_and_takes_other_parameters(tmp_path):
    bench = toy_with(tmp_path, "", {"1.0": toy(2)}, 'workloads = "../../perf"\n')
    assert "must be the path of a package" in bench("kernreg", "list", status=2)
    suite = """
        from perf.sizes import SIZES
        def track_size(n): return n
        track_size.params, track_size.param_names = SIZES, ["n"]
    """
    files = {"__init__.py": "", "sizes.py": "SIZES = [1]", "ops.py": suite}
    Repo(bench.root / "perf").write(files)
    bench("kernreg", "run", "toy", "1.0", "--param", "n=5,6", "--no-publish")
    measured = bench.records()["1.0"].measurements
    assert {str(case): each.value for case, each in measured.items()} == {
        "ops.track_size(5)": 5,
        "ops.track_size(6)": 6,
    }


@pytest.mark.parametrize("newest", [{"toy/__init__.py": "def double(:"}, None])
@pytest.mark.slow
def test_another_version_lists_the_suite_if_the_newest_cannot(tmp_path, newest):
    suite = "from toy import double\ndef track_two(): return double(1)"
    bench = toy_with(tmp_path, suite, {"1.0": toy(2), "1.1": toy(2), "1.2": newest})
    bench("kernreg", "run", "toy", "1.0,1.1", "--no-publish")
    assert "Nothing is worse" in bench("kernreg", "compare", "toy", "1.0", "1.1")
    if newest:
        bench("kernreg", "run", "toy", "1.2", status=2)
        (row,) = bench.json("kernreg", "regressions", "--format", "json", status=1)
        assert (row["verdict"], row["after"]) == ("failed", "1.2")
