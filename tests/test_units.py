"""A value keeps its unit and its direction, and an impossible one is a failure."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernreg.model.units import conversion, parse_unit
from support import Bench

RATE = """
    import torch
    from kernreg import Budget, Workload, import_first

    class K(Workload):
        device, processes, first_calls = "cpu", 6, 0
        budgets = [Budget("core", 50, metric="track_rate"), Budget("core", 5, metric="track_rate")]

        def setup(self): ...
        def time_call(self): return torch.ones(1)
        def reference(self): return torch.ones(1)
        def track_rate(self): return import_first("toy").RATE
        track_rate.unit = "tok/s/GPU"
"""
LATENCY = """
import toy
def track_latency(): return toy.SECONDS * SCALE
SCALE, track_latency.unit = {}, {!r}
"""


def toy(tmp_path, suite, sources, settings=""):
    releases = {f"1.{n}": {"toy.py": source} for n, source in enumerate(sources)}
    return Bench.with_toy(tmp_path, suite, releases, settings)


def rows(bench, *command, status=0):
    return bench.json("kernreg", *command, "--format", "json", status=status)


@pytest.mark.parametrize(
    "unit",
    [
        "ops/s",
        "ops/min",
        "samples/hour",
        "tok/s/GPU",
        "tokens/GPU/s",
        "Gbps",
        "MBps",
        "TFLOPS",
        "TOPS",
        "it/s",
        "fps",
        "kHz",
        "GB / sec",
        "tokens per second",
        "requests_per_sec",
        "tokens/s (decode)",
        "1/s",
        "tokens/(s*GPU)",
        "tokens-per-second",
        "tok/gpu-s",
        "throughput (tok/s)",
    ],
)
def test_a_rate_is_known_however_it_is_spelt(unit):
    assert parse_unit(unit).is_rate


@pytest.mark.parametrize(
    "unit", ["seconds", "ms/token", "s/it", "bytes", "ops", "ms/s", "steps", ""]
)
def test_other_units_are_no_rates(unit):
    assert not parse_unit(unit).is_rate


@pytest.mark.parametrize(
    ("old", "new", "factor"),
    [
        ("ms", "us", 1e3),
        ("seconds", "ms", 1e3),
        ("GiB", "bytes", 2**30),
        ("Gbps", "MB/s", 125),
        ("ops/min", "ops/s", 1 / 60),
        ("TFLOPS", "GFLOP/s", 1e3),
        ("tokens/s", "tok/ms", 1e-3),
        ("unit", "GB/s", 1),
        ("ms", "tokens/s", None),
        ("tok/s", "tok/s/GPU", None),
    ],
)
def test_like_units_convert(old, new, factor):
    assert conversion(old, new) == pytest.approx(factor)


@given(st.text("smunkGBbip/ _er()µ1.", max_size=12), st.sampled_from(["ms", "GB/s", "score"]))
def test_any_unit_converts_to_itself_and_back_again(unit, other):
    assert conversion(unit, unit) == 1
    there, back = conversion(unit, other), conversion(other, unit)
    assert (there, back) == (None, None) or there * back == pytest.approx(1)


def test_budgets_the_site_and_stock_asv_take_a_falling_rate_for_worse(tmp_path, page):
    bench = toy(tmp_path, RATE, [f"RATE = {rate}" for rate in (100, 100, 100, 10, 10, 10)])
    bench("kernreg", "run", "HEAD~6..HEAD", "-b", "rate")
    assert rows(bench, "show", "toy", "1.0")[0]["budget"] == 50
    assert "is 10 tok/s/GPU, and must be above 50" in bench("kernreg", "show", "toy", status=1)
    (row,) = rows(bench, "compare", "toy", "1.2", "1.3", status=1)
    assert (row["verdict"], row["budget"]) == ("worse", 50)

    for pair, mark in ((("1.2", "1.3"), "+"), (("1.3", "1.2"), "-")):
        (line,) = (each for each in bench("asv", "compare", *pair).splitlines() if "rate" in each)
        assert line.split("|")[1].strip() == mark
    assert "PERFORMANCE DECREASED" in bench(
        "asv", "continuous", "1.2", "1.3", "-b", "rate", status=1
    )
    assert "<1.3>" in bench("asv", "find", "1.0..1.5", "track_rate").splitlines()[-1]
    for command in (("asv", "publish"), ("kernreg", "publish")):
        bench(*command)
        (found,) = json.loads((tmp_path / "html/toy/regressions.json").read_text())["regressions"]
        assert found[4:6] == [10, 100]

    page.goto(f"{(tmp_path / 'html/kernreg/toy/compare.html').as_uri()}?base=1.2&head=1.3")
    page.get_by_text("over its budget of 50").first.wait_for()
    page.goto(f"{(tmp_path / 'html/kernreg/toy/compare.html').as_uri()}?base=1.3&head=1.2")
    page.get_by_text("10.0× higher").first.wait_for()
    assert not page.get_by_text("over its budget").count()


@pytest.mark.parametrize("stored_by_format_1", [False, True])
def test_a_result_keeps_its_unit_when_the_metric_gets_another(tmp_path, stored_by_format_1):
    bench = toy(tmp_path, LATENCY.format(1e3, "ms"), ["SECONDS = 0.004"] * 2)
    workload = tmp_path / "benchmarks/toy/workloads/ops.py"

    def shown(version):
        return [(row["value"], row["unit"]) for row in rows(bench, "show", "toy", version)]

    bench("kernreg", "run", "1.0", "--no-publish")
    for path in tmp_path.glob("results/toy/*/*-*.json") if stored_by_format_1 else ():
        assert ', "unit": "ms"' in path.read_text()
        path.write_text(path.read_text().replace(', "unit": "ms"', ""))
    workload.write_text(LATENCY.format(1e6, "us"))
    assert shown("1.0") == [(4000, "us")]
    bench("kernreg", "run", "1.1", "--no-publish")
    assert [(r["verdict"], r["ratio"]) for r in rows(bench, "compare", "toy", "1.0", "1.1")] == [
        ("same", 1)
    ]
    assert "|       1 |" in bench("asv", "compare", "1.0", "1.1")

    workload.write_text(LATENCY.format(1e9, "cycles"))
    bench("kernreg", "run", "1.1", "--no-publish")
    assert "No workload claims" in bench("kernreg", "compare", "toy", "1.0", "1.1", status=2)
    workload.write_text(LATENCY.format(1e3, "ms"))
    assert shown("1.0") == shown("1.1") == [(4, "ms")]


def test_a_unit_that_comes_from_the_library_is_converted(tmp_path):
    suite = "import toy\ndef track_latency(): return toy.VALUE\ntrack_latency.unit = toy.UNIT\n"
    bench = toy(tmp_path, suite, ["VALUE, UNIT = 4, 'ms'", "VALUE, UNIT = 4000, 'us'"])
    (row,) = rows(bench, "compare", "toy", "1.0", "1.1", "--measure")
    assert (row["verdict"], row["values"], row["unit"]) == ("same", [4000, 4000], "us")


def test_an_impossible_value_is_a_failure(tmp_path):
    suite = """
        import toy
        def track_time(): return toy.VALUES[0]
        def track_stall(): return toy.VALUES[0]
        def track_rate(): return toy.VALUES[1]
        def track_loss(): return toy.VALUES[1]
        track_time.unit, track_stall.unit, track_rate.unit = "seconds", "seconds", "it/s"
    """
    script = (
        '[[script]]\npath = "s.py"\nlower = ["ms", "p50_ms", "latency", "misses"]\nprocesses = 1'
    )
    bench = toy(tmp_path, suite, ["VALUES = 4, 4", "VALUES = 0, -1"], script)
    printed = "import toy\na, b = toy.VALUES\nprint(dict(ms=a, p50_ms=b, latency=a, misses=a))"
    (tmp_path / "benchmarks/toy/s.py").write_text(printed)
    bench("kernreg", "run", "--no-publish")
    verdicts = {
        r["benchmark"]: r["verdict"] for r in rows(bench, "compare", "toy", "1.0", "1.1", status=1)
    }
    failed = ("ops.track_time", "ops.track_rate", "s.track_ms", "s.track_p50_ms", "s.track_latency")
    assert {name for name in verdicts if verdicts[name] == "failed"} == {*failed}
    assert {verdicts[n] for n in ("s.track_misses", "ops.track_loss", "ops.track_stall")} == {
        "better"
    }
