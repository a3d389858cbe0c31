"""The parts of evaluation/ that need no GPU."""

import subprocess
from pathlib import Path

import pytest

from evaluation.regressions.__main__ import rates
from evaluation.regressions.planted import TUNING, sample_stretches
from evaluation.regressions.project import Project, Step
from evaluation.timer import agreement, costs, tables
from evaluation.timer.__main__ import attention_only
from evaluation.timer.harness import Harness
from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.environment.installs import Environments
from kernreg.measure.discovery import discover
from support import NUMPY_BENCH, ROOT, needs_numpy_bench, release


@pytest.mark.real
@pytest.mark.slow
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


@pytest.mark.real
def test_the_peers_can_load_a_workload_that_imports_the_common_package(toy, tmp_path, monkeypatch):
    for name, value in toy.environ().items():
        monkeypatch.setenv(name, value)
    (common := toy.root / "benchmarks/common").mkdir()
    (common / "__init__.py").touch()
    (toy.root / "benchmarks/toy/workloads/__init__.py").write_text("import common\n")
    library = Library.load(toy.root / "benchmarks/toy")
    harness = Harness(library, release("1.0"), toy.root / ".kernreg/made-by-kernreg")
    python, env = harness.process()
    load = (
        "import pickle, sys; from kernreg.worker.suite import load_workload\n"
        "print(load_workload(pickle.load(sys.stdin.buffer)['suite'], 'ops.Double').__name__)"
    )
    job = agreement.write_job(harness, tmp_path).read_bytes()
    assert subprocess.check_output([python, "-P", "-c", load], input=job, env=env) == b"Double\n"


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


@needs_numpy_bench
def test_the_targets_on_real_noise_hold(tmp_path):
    stretches = sample_stretches(NUMPY_BENCH, TUNING, 1000)
    found = [ours for _, _, (ours, _) in rates(stretches, tmp_path, asv=False)]
    newest, inside, fixed, alarms, _, _ = found
    # The limits allow for the sampling error of about 800 step-free stretches.
    assert newest >= 0.83
    assert inside >= 0.93
    assert fixed >= 0.87
    assert alarms <= 0.017


def test_asv_and_kernreg_read_the_made_up_project_alike(tmp_path):
    levels = ([1] * 12, [1] * 5 + [2] * 7)
    project = Project.write(tmp_path, [[(value, 0.01) for value in each] for each in levels])
    assert project.kernreg()[0] == project.asv() == [Step(series=1, at=5)]


def test_the_timers_kernels_replace_none_of_sglangs_files():
    (own,) = ROOT.glob("evaluation/timer/kernels.py")
    assert not (Workspace(ROOT).library("sglang").suite / own.name).exists()
