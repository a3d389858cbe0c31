"""`kernreg show`, and budgets."""

import pytest
from markdown_it import MarkdownIt

from kernreg.config.workspace import Workspace
from kernreg.environment.installs import Environments
from kernreg.measure.discovery import discover
from kernreg.model.measurement import Case, Outcome
from kernreg.model.series import Series
from kernreg.report.details import Results, tables
from kernreg.report.summary import over_budget
from stored import DEVICE, WALL, problem, sampled
from support import ROOT, SERIES, ok, record


def test_a_broken_budget_fails_without_a_new_measurement(measured_toy):
    toy = measured_toy
    cpu = toy.records()["1.0"].series.machine["cpu"]
    toy.declare(f"budgets = [Budget({cpu!r}, 0.02, where={{'n': 64}}), Budget('H200', 1e-9)]")
    assert "H200, which includes this machine" in toy("kernreg", "list")
    assert "20.0 ms" in toy("kernreg", "show", "toy", "1.0")
    said = toy("kernreg", "show", "toy", status=1)
    assert said.count("over budget") == 1
    assert "over budget: Double(64) on 1.3: time_call is" in said
    assert "must be under 20.0 ms" in said
    said = toy("kernreg", "run", "1.0,1.3")
    assert "slower, and over budget" in said
    assert said.count("Its budget is 20.0 ms.") == 1
    # It has not moved from itself, and fails all the same.
    rows = toy.json("kernreg", "compare", "toy", "1.3", "1.3", "--format", "json", status=1)
    (row,) = (row for row in rows if row["verdict"] == "worse")
    assert (row["params"], row["budget"], row["ratio"]) == ({"n": "64"}, 0.02, 1)


def test_a_wrong_output_fails_and_mistakes_are_named(measured_toy):
    toy = measured_toy
    assert "wrong: Double on 1.2" in toy("kernreg", "show", "toy", "v1.2", status=1)
    assert "No such results" in toy("kernreg", "show", "toy", "--machine", "other", status=2)
    toy.declare("baseline = 'ops.Duble'")
    assert "Did you mean ops.Double?" in toy("kernreg", "show", "toy", status=2)


def test_results_of_other_parameters_are_neither_shown_nor_judged(nunchaku):
    series = Series({**SERIES.machine, "gpu": "RTX 4090"}, SERIES.python, SERIES.timer)
    old = record("1", {Case("flux.Schnell.time_image", ("30",)): ok(99)}, series)
    assert not list(over_budget(results := Results(nunchaku["flux.Schnell"], old)))
    assert not tables(results, None)


@pytest.fixture(scope="module")
def nunchaku(tmp_path_factory):
    environments = Environments(tmp_path_factory.mktemp("cache"), print)
    return discover(Workspace(ROOT).library("nunchaku"), None, environments).workloads


@pytest.mark.parametrize(
    ("gpu", "limit"),
    [
        ("NVIDIA GeForce RTX 3090", 17.658531),
        ("NVIDIA GeForce RTX 4090", 7.14615),
        ("NVIDIA GeForce RTX 5090", 5.273268),
        ("NVIDIA GeForce RTX 3090 Ti", None),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", None),
        ("NVIDIA A100-SXM4-80GB", None),
    ],
)
def test_nunchakus_budget(nunchaku, gpu, limit):
    series = Series({**SERIES.machine, "gpu": gpu}, SERIES.python, SERIES.timer)

    def over(seconds, metric="time_image", params=("30", "True")):
        results = record("1", {Case(f"flux.Schnell.{metric}", params): ok(seconds)}, series)
        results = Results(nunchaku["flux.Schnell"], results)
        return [limit.value for *_, limit in results.budgeted() if any(over_budget(results))]

    assert over((limit or 99) * 1.0001) == ([pytest.approx(limit)] if limit else [])
    assert not over((limit or 99) * 0.9999)
    assert not over(99, params=("4", "True"))
    assert not over(99, params=("30", "False"))
    assert not over(99, metric="track_first_call")


def test_json_and_markdown_hold_what_the_table_does(stored):
    wrong = problem(Outcome.WRONG, "a | <b>reason</b> ``` @you")
    stored.add(
        {DEVICE: [sampled(1e-4, facts={"bytes": 8})], Case(WALL.benchmark, ("64",)): [wrong]}
    )
    wall, device = stored.rows("show", "toy", status=1)
    assert (device["benchmark"], device["params"]) == (DEVICE.benchmark, {"n": "8"})
    assert (device["value"], len(device["samples"]), device["facts"]) == (1e-4, 5, {"bytes": 8})
    assert (wall["outcome"], wall["value"], wall["reason"]) == ("wrong", None, wrong.reason)

    said = stored("show", "toy", "--format", "Markdown", status=1)
    page = MarkdownIt("commonmark").enable("table").render(said)
    assert "<td>100 µs</td>" in page
    assert "&lt;b&gt;reason&lt;/b&gt; ``` @you\n</code>" in page
