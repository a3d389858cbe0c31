"""Nothing stored is erased, or left out in silence, when the workloads or the host change."""

import json
import re
import shutil
from dataclasses import replace

import pytest

from kernreg.model.measurement import Case, Conditions, Outcome
from kernreg.results.store import Store
from stored import DEVICE, WALL, problem, sampled
from support import SERIES, contents_of, make_wheel, measured, record

WRONG, FAILED = problem(Outcome.WRONG), problem(Outcome.FAILED)
REGRESSIONS = ("kernreg", "regressions", "--format", "json")


def test_results_of_another_version_come_back_with_it(measured_toy):
    toy, before = measured_toy, measured_toy.records()
    found = toy.json(*REGRESSIONS, status=1)
    toy.declare("version = '2'; processes = 1")
    said = toy("kernreg", "run", "1.3", "-b", r"time_call\(8")
    assert "No workload claims" in said
    assert measured(toy.records()["1.3"], "Double.time_call", 8).version == "2"
    assert any(row["retired"] for row in toy.json(*REGRESSIONS, status=2))

    toy.edit("version = '2'; ", "")
    stored = contents_of(toy.root / "results")
    assert toy.json(*REGRESSIONS, status=1) == found
    assert contents_of(toy.root / "results") == stored

    assert "0 of 1 release" in toy("kernreg", "run", "1.3")
    after = toy.records()["1.3"]
    assert after.measurements == before["1.3"].measurements  # in asv's own columns
    assert [result.version for _, result in after.superseded].count("2") == 1


def test_a_renamed_workloads_history_is_named_and_can_be_claimed(stored):
    stored.add({DEVICE: [1e-4, 1e-4, WRONG], WALL: [1e-3, 1e-3, WRONG]})
    stored.bench.edit("W.params", "V.params")
    stored.bench.edit("class W(", "class V(")
    for style in ("table", "markdown", "json"):
        said = stored("regressions", "--format", style, status=2)
        assert "No workload claims 6 results on 1 to 3" in said
        assert "version 1 of ops.W" in said
    _, *rows = stored.rows("regressions", status=2)
    assert {(row["verdict"], row["after"], row["retired"]) for row in rows} == {
        ("wrong", "3", True)
    }
    assert "No workload claims" in stored("show", "toy", status=2)
    assert "No workload claims" in stored("compare", "toy", "2", "3", status=2)

    stored.bench.edit("budgets =", "former_names = ['W']; budgets =")
    stored.bench.edit("time_call", "time_forward")
    benchmarks = {row["benchmark"] for row in stored.rows("regressions", status=1)}
    assert benchmarks == {"ops.V.track_gpu_time", "ops.V.time_forward"}
    assert "wrong: V on 3" in stored("show", "toy", status=1)
    stored("compare", "toy", "2", "3", status=1)


def test_a_new_version_does_not_clear_what_it_has_not_measured(stored):
    other = Case("ops.Other.time_call", ("8",))
    stored.add({DEVICE: [1e-4, WRONG, WRONG], other: [1e-3] * 3})
    stored.bench.edit("budgets = (", "version = '1'; budgets = (")
    stored.bench.edit("budgets = [", "version = '2'; budgets = [")
    for command in (["regressions"], ["compare", "toy", "1", "3"], ["show", "toy"]):
        assert "ops.W was wrong from 2" in stored(*command, status=2)
    assert "ops.W was wrong" in stored.rows("regressions", status=2)[0]["doubt"]
    stored("show", "toy", "1", status=0)
    stored("publish", status=0)
    assert "state unknown" in (stored.bench.root / "html/index.html").read_text()

    stored.add({DEVICE: [sampled(1e-4, version="2")]}, first=3)
    assert "1 retired" in stored("regressions", status=0)


def test_a_former_name_displaces_no_result_of_the_present_one(stored):
    other = Case("ops.Other.track_gpu_time", ("8",))
    stored.add({DEVICE: [1e-4, WRONG], other: [on_torch("2", day=1)] * 2})
    stored.bench.edit("class Other", "class _Other")
    stored.bench.edit("budgets = [", "former_names = ['Other']; budgets = [")
    before = stored.bench.records()
    stored("export", "all.zip", status=0)
    stored("merge", "all.zip", status=0)
    assert stored.bench.records() == before
    assert "version 1 of ops.Other" in stored("regressions", status=1)


def test_results_that_no_library_claims_are_named(stored, tmp_path):
    stored.add({DEVICE: [1e-4, 1e-4]})
    shutil.copytree(tmp_path / "results/toy", tmp_path / "results/former")
    for command in (["regressions"], ["list"], ["publish"], ["export", "all.zip"]):
        assert re.search("No library claims .*former", stored(*command, status=0))
    assert "No library claims" in (tmp_path / "html/index.html").read_text()


def test_parameters_that_changed_their_names_are_an_error(stored):
    stored.add({DEVICE: [1e-4, 1e-4]})
    stored.bench.edit('["n"]', '["rows"]')
    assert "Raise its `version`" in stored("regressions", status=2)


def test_a_run_carries_a_history_over_to_its_new_name(measured_toy):
    toy, before = measured_toy, measured_toy.records()
    toy.edit("class Double(", "class Twice(")
    toy.declare("former_names = ['ops.Double']")
    toy("asv", "run", "1.0", "--dry-run", "--quick", "-b", r"time_call\(8")
    assert toy.records() == before
    assert "0 of 1 release" in toy("kernreg", "run", "1.3")
    for version, after in toy.records().items():
        assert {case.workload for case in after.measurements} == {"ops.Twice"}
        assert [*after.measurements.values()] == [*before[version].measurements.values()]
    assert "ops.Twice.time_call" in toy("asv", "compare", "1.0", "1.3")


def test_dropped_shapes_are_retired_and_unmeasured_ones_are_named(stored):
    large = Case(DEVICE.benchmark, ("64",))
    stored.add({DEVICE: [1e-4, 2e-4], large: [1e-4, 1e-4]})
    stored("regressions", status=1)
    settings = stored.bench.root / "benchmarks/toy/library.toml"
    settings.write_text("format = 1\n[params]\nn = [64, 512]")
    for command in (["regressions"], ["compare", "toy", "1", "2"]):
        assert [r["params"] for r in stored.rows(*command, status=0) if r["retired"]] == [
            {"n": "8"}
        ]
        for style in ("table", "markdown"):
            said = stored(*command, "--format", style, status=0).splitlines()
            assert any("Retired" in line and "ops.W(8)" in line for line in said)
            assert any("measured" in line and "ops.W(512)" in line for line in said)
            assert any("1 retired" in line for line in said)
    assert "retired" in stored("show", "toy", status=0)
    stored("publish", status=0)
    page = (stored.bench.root / "html/kernreg/toy/index.html").read_text()
    assert all(words in page for words in ("<h2>Retired", "Never measured: ops.W(512)"))

    settings.write_text("format = 1\n[params]\nn = [512]")
    assert "Nothing is known" in stored("regressions", status=2)
    assert "no present case ran on both" in stored("compare", "toy", "1", "2", status=2)


def test_a_workload_that_has_always_failed_is_a_finding_until_it_is_acknowledged(stored):
    stored.add({DEVICE: [FAILED, FAILED], Case("ops.Other.time_call", ("8",)): [1e-3, 1e-3]})
    (row,) = stored.rows("regressions", "-b", "ops.W", status=1)
    assert (row["verdict"], row["before"], row["after"]) == ("failed", None, "1")
    (stored.bench.root / "benchmarks/toy/acknowledged.toml").write_text(
        'format = 1\n[[finding]]\nafter = "1"\nbench = "W"\nnote = "Known"'
    )
    assert "acknowledged" in stored("regressions", "-b", "ops.W", status=0)


def test_cases_that_never_ran_are_not_called_fine(stored):
    stored.add({DEVICE: [problem(Outcome.SKIPPED)] * 2})
    assert "Nothing is known" in stored("regressions", status=2)


@pytest.mark.parametrize("program", ["kernreg", "asv"])
@pytest.mark.real
@pytest.mark.slow
def test_another_triton_on_the_host_gets_a_series_of_its_own(measured_toy, tmp_path, program):
    toy, store = measured_toy, Store(measured_toy.root / "results/toy")
    before = {path: path.read_bytes() for path in store.paths()}
    toy.declare("processes = 1")
    make_wheel(tmp_path, "triton", "99.0", {})
    # A CUDA build of torch pins another triton, as this does.
    make_wheel(tmp_path, "torchaudio", "1.0", {}, requires=["triton==1.0"])
    for wheel in tmp_path.glob("*.whl"):
        shutil.unpack_archive(wheel, tmp_path / "host", "zip")
    toy.env["PYTHONPATH"] = str(tmp_path / "host")
    said = toy(program, "run", "1.0", "-b", r"time_call\(8", *["--force"] * (program == "kernreg"))
    assert "The stack differs" in said
    assert "triton 99.0" in said
    assert before.items() <= {path: path.read_bytes() for path in store.paths()}.items()
    (new,) = (each for each in store.records() if each.series.stack)
    assert new.series.env_name.endswith("-triton99.0")
    assert measured(new, "Double.time_call", 8).conditions.versions["triton"] == "99.0"
    if program == "kernreg":
        assert "0 of 1 release" in toy("kernreg", "run", "1.0", "-b", r"time_call\(8")
        index = json.loads((toy.root / "html/toy/index.json").read_text())
        assert new.series.stack in index["params"]["stack"]


def on_torch(version, value=1e-4, day=0):
    taken = sampled(value).taken.replace(day=1 + day)
    return sampled(value, conditions=Conditions(versions={"torch": version}), taken=taken)


def test_a_merge_keeps_another_stack_apart(stored, tmp_path):
    stored.add({DEVICE: [on_torch("2.13", 2e-4, day=1)]})
    stored("export", "other.zip", status=0)
    shutil.rmtree(tmp_path / "results")
    stored.add({DEVICE: [on_torch("2.11")]})
    for changed in (1, 0):
        assert f"{changed} new or changed" in stored("merge", "other.zip", status=0)
    records = Store(tmp_path / "results/toy").records()
    assert {r.series: r.measurements[DEVICE].value for r in records} == {
        SERIES: 1e-4,
        replace(SERIES, stack="torch2.13"): 2e-4,
    }

    # In the other direction the two series swap their names.
    stored("export", "both.zip", status=0)
    shutil.rmtree(tmp_path / "results")
    stored("merge", "other.zip", "both.zip", status=0)
    records = Store(tmp_path / "results/toy").records()
    assert {r.series.stack: r.measurements[DEVICE].value for r in records} == {
        "": 2e-4,
        "torch2.11": 1e-4,
    }


def test_within_a_series_a_result_on_another_stack_erases_none():
    old, new = on_torch("2.11"), on_torch("2.13", day=1)
    merged = record("1", {DEVICE: old}).merged(record("1", {DEVICE: new}))
    assert merged.results == [(DEVICE, old), (DEVICE, new)]
