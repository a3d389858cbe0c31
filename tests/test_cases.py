"""A workload's cases need not be every combination, nor the same in every version."""

import json
import math

import pytest

from kernreg.model.measurement import Case
from support import Bench, contents_of

WORKLOADS = """
    import torch
    from kernreg import Cases, Workload, import_first

    class W(Workload):
        params = {params}
        param_names = ["heads", "kv_heads"]
        device, processes, first_calls = "cpu", 1, 1
        def setup(self, heads, kv_heads): ...
        def time_call(self, heads, kv_heads): return torch.ones(1)
        def reference(self, heads, kv_heads): return torch.ones(1)
        def track_group(self, heads, kv_heads): return heads // kv_heads
"""
LAYOUTS = [(32, 32), (16, 2), (64, 4)]
BY_VERSION = "Cases(lambda: import_first('toy.layouts').ALL)"


def toy_with(tmp_path, params, *layouts):
    """Make a release for each list of layouts. For None, the release lacks their module."""
    releases = {
        str(n): {"toy/__init__.py": ""} | ({"toy/layouts.py": f"ALL = {each}"} if each else {})
        for n, each in enumerate(layouts or [LAYOUTS], 1)
    }
    return Bench.with_toy(tmp_path, WORKLOADS.format(params=params), releases)


def groups(record):
    results = record.measurements.items()
    own = {c.params: m for c, m in results if c.metric == "track_group"}
    return {tuple(map(int, p)): m.value if m.samples else m.outcome for p, m in own.items()}


@pytest.mark.parametrize("program", ["kernreg", "asv"])
def test_three_layouts_are_three_cases_in_asvs_grid(tmp_path, program):
    bench = toy_with(tmp_path, f"Cases(iter({LAYOUTS}))")
    assert "ops.W, 3 shapes" in bench("kernreg", "list")
    bench(program, "run")

    assert groups(bench.records()["1"]) == {(32, 32): 1, (16, 2): 8, (64, 4): 16}
    values, axes, *_ = bench.asv_file("1")["results"]["ops.W.track_group"]
    assert axes == [["32", "16", "64"], ["32", "2", "4"]]
    assert [at for at, value in enumerate(values) if not math.isnan(value)] == [0, 4, 8]
    assert "0 of 1 release" in bench("kernreg", "run")
    assert "Starting" not in bench("asv", "run", "--skip-existing-successful")
    assert "Never measured" not in bench("kernreg", "regressions", status=2)
    assert "ops.W.track_group(16, 2)" in bench("asv", "compare", "1", "1")
    assert "no such case" in bench("asv", "run", "-b", r"group\(16, 4\)", status=1)


def test_a_case_that_is_dropped_is_retired_though_its_values_stay(tmp_path):
    bench = toy_with(tmp_path, "Cases([(8, 1), (8, 2), (4, 1), (4, 2)])")
    bench("kernreg", "run", "-b", "group", "--no-publish")
    bench.edit(", (4, 2)", "")

    assert "no workload lists them now: ops.W(4, 2)." in bench("kernreg", "regressions", status=2)


def test_the_settings_replace_one_column(tmp_path):
    bench = toy_with(tmp_path, "Cases([(8, 1), (16, 1), (16, 4)])")
    bench.edit("format = 1", "format = 1\nparams.heads = [32, 64]", "library.toml")
    bench("kernreg", "run", "-b", "group", "--no-publish")

    assert groups(bench.records()["1"]) == {(32, 1): 32, (64, 1): 64, (32, 4): 8, (64, 4): 16}


@pytest.mark.parametrize(
    ("params", "said"),
    [
        ("Cases([(1, 2), (3,)])", "one entry in param_names"),
        ("Cases([1, 2])", "one entry in param_names"),
        ("Cases([])", "from 1 to 10,000 cases"),
        ("Cases((1, n) for n in range(10**12))", "from 1 to 10,000 cases"),
        ("Cases((n, n) for n in range(101))", "join values that go together"),
        ("Cases([(1, object())])", "lasting reprs"),
    ],
)
def test_a_mistake_in_the_cases_is_named_with_its_line(tmp_path, params, said):
    (line,) = toy_with(tmp_path, params)("kernreg", "run", status=2).splitlines()

    assert "ops.py, line 6" in line
    assert said in line


@pytest.mark.parametrize("program", ["kernreg", "asv"])
def test_each_version_lists_its_own_cases(tmp_path, program):
    bench = toy_with(tmp_path, BY_VERSION, [(8, 1), (8, 2)], [(8, 2), (4, 4)])
    assert "shapes by version" in bench("kernreg", "list")
    bench(program, "run", "1,2", "-b", "group")

    assert {version: groups(record) for version, record in bench.records().items()} == {
        "1": {(8, 1): 8, (8, 2): 4, (4, 4): "skipped"},
        "2": {(8, 1): "skipped", (8, 2): 4, (4, 4): 1},
    }
    (lost,) = bench.json("kernreg", "regressions", "--format", "json", status=1)
    assert (lost["verdict"], lost["params"]) == ("lost", {"heads": "8", "kv_heads": "1"})
    assert "does not list it" in lost["reason"]


def test_listed_cases_last_from_run_to_run_and_travel(tmp_path):
    bench = toy_with(tmp_path, BY_VERSION, None, [(8, 1)], [(4, 2)])
    assert "ops.W lists no case: this release has no" in bench("kernreg", "run", "1", status=2)
    assert "may list more cases of ops.W" in bench("kernreg", "run", "2", "--dry-run")
    bench("kernreg", "run", "2")
    bench("kernreg", "run", "3")
    assert groups(bench.records()["3"]) == {(8, 1): "skipped", (4, 2): 2}

    stored = contents_of(tmp_path / "results")
    bench("kernreg", "export", "all.zip")
    (tmp_path / "results").rename(tmp_path / "before")
    bench("kernreg", "merge", "all.zip")
    listed = json.loads((tmp_path / "results/toy/benchmarks.json").read_text())
    assert sorted(listed["ops.W.track_group"]["cases"]) == [["4", "2"], ["8", "1"]]
    assert contents_of(tmp_path / "results").keys() == stored.keys()
    assert Case("ops.W.track_first_call", ("8", "1")) in bench.records()["2"].measurements


def test_an_interleaved_comparison_and_a_search_take_the_cases_of_their_ends(tmp_path):
    bench = toy_with(tmp_path, BY_VERSION, [(8, 1), (8, 2)], [(8, 1), (8, 2)], [(8, 2)])
    command = ("kernreg", "compare", "toy", "1", "3", "--measure", "-b", "group")
    rows = bench.json(*command, "--format", "json", status=1)

    assert {row["params"]["kv_heads"]: row["verdict"] for row in rows} == {"1": "lost", "2": "same"}
    said = bench("kernreg", "bisect", "toy", "1", "3", "-b", "group", status=1)
    assert said.endswith("First bad release: 3\n")


def test_a_metric_says_which_way_is_better(tmp_path):
    bench = toy_with(tmp_path, "Cases([(8, 1)])", [8], [4])
    metrics = """
    def track_score(self, *shape): return import_first("toy.layouts").ALL[0]
    def track_rate(self, *shape): return self.track_score()
    def track_errors(self, *shape): return self.track_score()
    track_rate.unit = track_errors.unit = "1/s"
    track_score.higher_is_better, track_errors.higher_is_better = True, False
    """
    bench.edit("heads // kv_heads", f"1\n{metrics}")
    bench.edit('"cpu", 1, 1', '"cpu", 3, 0')
    chosen = ("-b", "score|rate|errors")
    bench("kernreg", "run", *chosen, "--no-publish")
    rows = bench.json("kernreg", "compare", "toy", "1", "2", *chosen, "--format", "json", status=1)
    verdicts = {row["benchmark"].partition("track_")[2]: row["verdict"] for row in rows}
    assert verdicts == {"score": "worse", "rate": "worse", "errors": "better"}
