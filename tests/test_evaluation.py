"""The parts of evaluation/ that need no GPU."""

import json
from pathlib import Path
from subprocess import CompletedProcess

import pytest
from conftest import WORKLOADS, ops

import in_process
from evaluation import confirm
from evaluation.regressions.__main__ import rates
from evaluation.regressions.planted import quiet_histories
from evaluation.regressions.project import Project, Step
from evaluation.timer import agreement, costs, hosts, tables
from evaluation.timer.__main__ import attention_only
from evaluation.timer.harness import Harness
from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.environment.installs import Environments
from kernreg.measure.discovery import discover
from kernreg.results.notes import note_json
from stored import beside_control
from support import NUMPY_BENCH, ROOT, Bench, make_wheel, needs_numpy_bench, release


@pytest.mark.real
def test_the_costs_are_taken_through_real_workers_and_plain_asv(measured_toy, monkeypatch):
    for name, value in measured_toy.environ().items():
        monkeypatch.setenv(name, value)
    library = Library.load(measured_toy.root / "benchmarks/toy")
    harness = Harness(
        library, release("1.0"), Path(measured_toy.env["KERNREG_CACHE"], "made-by-kernreg")
    )
    cases = harness.session.catalog.select(["time_call|error"])
    figures = {
        "release": costs.release_cost(harness, cases),
        "asv": costs.plain_asv_cost(harness, cases[:2]),
    }
    harness.session.quick = True
    figures["growth"] = costs.growth(harness, cases[:1], cases)
    assert (figures["release"]["cases"], figures["release"]["samples"]) == (4, 12)
    phases = figures["release"]["phases"].values()
    assert sum(phases) == pytest.approx(figures["release"]["seconds"], rel=0.1)
    assert figures["asv"]["seconds"] > 0.002
    assert all(each["host"] > 3 * 50e6 for each in figures["growth"])
    assert "| plain asv, one case (mean of 2) |" in tables.render(figures)


def test_a_step_is_narrowed_to_neighbours_and_then_confirmed(tmp_path, monkeypatch):
    releases = {"1.0": ops(), "1.1": ops(seconds=0.02), "1.2": ops(seconds=0.02)}
    workloads = WORKLOADS.replace("processes = 3", "processes = 1")
    toy = Bench.with_toy(tmp_path, workloads, releases, 'requires = ["helper"]\n')
    make_wheel(tmp_path / "wheels", "helper", "3.0", {"helper.py": ""})
    toy("kernreg", "run", "1.0,1.2", "-b", r"time_call\(8", "--no-publish")

    def kernreg(*words, **_):
        status, output, _ = in_process.run(
            ["kernreg", *words], tmp_path, toy.environ(), merged=False
        )
        return CompletedProcess(words, status, output)

    monkeypatch.setattr(confirm, "kernreg", kernreg)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(confirm, "OUTCOMES", file := tmp_path / "confirmed.json")
    monkeypatch.setattr("sys.argv", ["confirm", "toy", "--narrow"])
    confirm.main()
    (outcome,) = confirm.read_outcomes(file)
    assert [outcome[key] for key in ("before", "after", "verdict")] == ["1.0", "1.1", "worse"]
    assert not confirm.unconfirmed("toy", file)
    file.write_text(json.dumps({"cases": [outcome | {"verdict": "unsure"}]}))
    assert list(confirm.unconfirmed("toy", file)) == [("1.0", "1.1")]
    assert list(confirm.tally(["toy"], file))[-1] == "| toy | 0 | 0 | 0 | 1 | 0 |"


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        ({}, "repeated"),
        ({"machine": "other"}, "repeated"),
        ({"after": "b"}, "repeated between closer releases"),
        ({"after": "d"}, "not measured again"),
        ({"params": {"n": "64"}}, "not measured again"),
        ({"verdict": "same", "interval": [0.95, 1.05]}, "refuted"),
        ({"verdict": "same", "interval": [0.95, 1.15]}, "undecided"),
        ({"verdict": "same", "interval": [0.95, 1.05], "machine": "other"}, "undecided"),
        ({"verdict": "same", "interval": [0.95, 1.05], "after": "b"}, "undecided"),
        ({"verdict": "failed", "interval": None}, "undecided"),
    ],
)
def test_what_a_second_measurement_settles(outcome, expected):
    row = {"library": "toy", "benchmark": "W.time_call", "params": {"n": "8"}, "machine": "box"}
    row |= {"before": "a", "after": "c", "verdict": "worse", "ratio": 1.1}
    places = {name: at for at, name in enumerate("abcd")}
    assert confirm.standing(row, [row | outcome], places) == expected


def test_the_evaluation_takes_only_sglangs_attention(tmp_path):
    library = attention_only(Workspace(ROOT).library("sglang"), tmp_path)
    workloads = discover(library, None, Environments(tmp_path, print)).workloads
    assert list(workloads) == ["verify_attention.Extend", "verify_attention.SplitKV"]


def test_a_call_under_ncu_is_the_sum_of_its_kernels():
    log = """==PROF== Connected to process 1
"ID","Kernel Name","Metric Unit","Metric Value"
"0","one(float *, int)","ns","1,500"
"1","two","ns","500"
"2","void kernel<heaviside_kernel_cuda>()","ns","900"
"3","one(float *, int)","ns","1,000"
"4","void kernel<heaviside_kernel_cuda>()","ns","900"
"""
    assert agreement.ncu_calls(log) == [2e-6, 1e-6]


def test_the_tables_give_each_timer_its_value_and_spread():
    def runs(*values, **more):
        return [
            {label: {"value": value, "cost": 0.02, **more} for label in agreement.KERNELS}
            for value in values
        ]

    figures = {
        "kernreg": runs(0.99e-6, 1e-6, 1.01e-6, samples=[1e-6], host=1e-5),
        "peers": [{"loop": run} for run in runs(90e-6, 100e-6, 110e-6)],
        "ncu": dict.fromkeys(agreement.KERNELS, 2e-6),
    }
    text = tables.render(figures)
    assert "| 8 MiB multiply | 2.00 | 1.00, 1.00% | 100.0, 10.00% |" in text
    assert "| spread between single processes | 0.00%, 0.00% | 10.00%, 10.00% |" in text


def test_host_times_are_tallied_with_their_controls_and_without():
    def run(slowness):
        for call in ("torch", "triton", "cublas", "layer"):
            for extra, seconds in (("none", 2e-5), ("planted", 2.3e-5)):
                each = beside_control(seconds, slowness)
                shape, note = (repr(call), repr(extra)), note_json(each, [each.conditions], [])
                yield "kernels.Short.track_host_time", shape, each.samples, note
                yield "kernels.Short.track_gpu_time", shape, [1e-4] * 5, note | {"controls": []}

    table = {name: cells for name, *cells in hosts.rows([run(1), run(1.2), run(1.4)])}
    assert table["spread of host time between runs: median, worst"] == [
        "16.7%, 16.7%",
        "0.0%, 0.0%",
    ]
    assert table["15% more host time, found"] == ["0 of 24 (0.0%)", "24 of 24 (100.0%)"]
    assert table["times left unsure"][1] == "0 of 24 (0.0%)"


@needs_numpy_bench
def test_the_targets_on_real_noise_hold(tmp_path):
    histories = quiet_histories(NUMPY_BENCH)["first"]
    newest, inside, fixed, alarms, _ = (s[0] for _, s in rates(histories, tmp_path, asv=False))
    assert len(histories) == 328
    assert newest >= 0.85
    assert inside >= 0.95
    assert fixed >= 0.9
    assert alarms <= 0.01


def test_asv_and_kernreg_read_the_made_up_project_alike(tmp_path):
    levels = ([1] * 12, [1] * 5 + [2] * 7)
    project = Project.write(tmp_path, [[(value, 0.01) for value in each] for each in levels])
    assert project.kernreg()[0] == project.asv() == [Step(series=1, at=5)]


def test_the_timers_kernels_replace_none_of_sglangs_files():
    (own,) = ROOT.glob("evaluation/timer/kernels.py")
    assert not (Workspace(ROOT).library("sglang").suite / own.name).exists()
