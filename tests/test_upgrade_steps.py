"""`kernreg upgrade` of an engine, whose steps decide."""

import json
import os
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from kernreg.config.workspace import Workspace
from kernreg.errors import Fault
from kernreg.jobs.diff import Differ
from kernreg.jobs.sources import described
from kernreg.measure.suites import Suites
from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Case, Disturbance, Outcome, Purpose
from kernreg.model.targets import TARGETS
from kernreg.results.store import Store
from stored import DEVICE, Stored, problem, sampled
from support import Bench, make_wheel, record, release
from traces import CACHE, FLASH, STEP, decode, traced

ENGINE = """
    from types import SimpleNamespace
    from kernreg import EngineStep
    from kernreg.engine_step import EngineMemory

    class Decode(EngineStep):
        params = [["llama-3.1-8b"], [1, 32], [1024], [{}]]
        param_names, device = ["model", "batch", "context", "arguments"], "DEVICE"

        @classmethod
        def deploy(cls, steps, *, small): return SimpleNamespace(memory=EngineMemory(1, 1))
        def check(self, *shape): return 0.0
        def setup(self, *shape): ...
        def facts(self, *shape): return {"tokens": 1, "layers": 1, "model_layers": 1, "gpus": 1}
        def time_engine_step(self, *shape):
            import toy
            toy.step()
"""
SLOWER = STEP | {FLASH: 1850}
WRONG = problem(Outcome.WRONG)


def steps(kernels=STEP, **options):
    return traced(STEP, 1, **options) | traced(kernels, 32, **options)


def broken(result):
    return steps() | dict.fromkeys(traced(STEP, 32), result)


def recording(results, **versions):
    seen = next(iter(results.values())).conditions
    seen = replace(seen, versions={**seen.versions, **versions})
    return {case: replace(result, conditions=seen) for case, result in results.items()}


def add_engine(root, device):
    source = textwrap.dedent(ENGINE).replace("DEVICE", device)
    (root / "benchmarks/toy/workloads/engine.py").write_text(source)
    with (root / "benchmarks/toy/library.toml").open("a") as settings:
        settings.write('[engine]\nkernels = ["attention"]\n')


@pytest.fixture
def upgrade(stored):
    """A kernel workload of the engine is 4 times slower in release 2."""

    def run(before, after, *options, status, old="toy==1", new="toy==2"):
        for version, results in (("1", before), ("2", after)):
            Store(stored.bench.root / "results/toy").add(record(version, results))
        for name, text in (("old", old), ("new", new)):
            (stored.bench.root / name).write_text(text.replace(" ", "\n"))
        return stored("upgrade", "old", "new", *options, status=status)

    add_engine(stored.bench.root, "cuda")
    stored.add({DEVICE: [1e-4, 4e-4]})
    return run


def test_a_slower_step_is_worse_and_says_why(upgrade, stored):
    said = upgrade(steps(), steps(SLOWER), status=1).splitlines()
    assert said[0].startswith("The upgrade is worse. In toy: engine.Decode 5,315 → 5,023 tokens/s")
    assert said[2] == "toy 1 → 2 on box: worse"
    assert said[3].startswith(
        "  llama-3.1-8b, 32 requests: 5,315 → 5,023 tokens/s (−5.5%). Attention"
    )
    rows = stored.rows("upgrade", "toy==1", "toy==2", status=1)
    assert {Case(row["benchmark"]).workload for row in rows} == {"engine.Decode"}
    assert "tokens/s" in stored("upgrade", "old", "new", "--format", "markdown", status=1)
    assert "$ kernreg compare" in stored("upgrade", "old", "new", "--all", status=1)


def test_kernel_workloads_decide_only_if_no_step_is_asked_for(upgrade):
    assert "ops.W" not in upgrade(steps(), steps(), status=0)
    assert "ops.W 4.00× slower" in upgrade({}, {}, "-b", "ops", status=1)


def test_a_slower_kernel_within_a_step_is_told_and_does_not_decide(upgrade):
    said = upgrade(steps(), steps(STEP | {CACHE: 120}), status=0)
    assert "Within a step: reshape_and_cache_flash_kernel: 1.22× slower" in said


@pytest.mark.parametrize(
    ("before", "after", "status", "words"),
    [
        (steps(), broken(WRONG), 1, "The upgrade is worse. In toy: engine.Decode gives wrong"),
        (broken(WRONG), broken(WRONG), 1, "The upgrade is as bad as before."),
        (
            steps(),
            broken(problem(Outcome.FAILED, "no kernel")),
            1,
            "32 requests: failed. no kernel",
        ),
        (steps(), broken(problem(Outcome.SKIPPED)), 1, "no longer runs"),
        (steps(), broken(problem(Outcome.FAILED, fault=Fault.MACHINE)), 2, "not be measured"),
        (steps(), traced(STEP, 1), 2, "1 step of llama-3.1-8b did not run on both sides"),
        (broken(problem(Outcome.SKIPPED)), steps(), 2, "1 step of llama-3.1-8b did not run"),
        (steps(), steps(spread=0.2), 2, "engine.Decode is not shown to be as fast"),
        (steps(), {}, 2, "may not launch them. In toy: ops.W 4.00× slower"),
    ],
)
def test_a_step_that_is_broken_or_not_known_is_never_0(upgrade, before, after, status, words):
    assert words in upgrade(before, after, status=status)


@pytest.mark.parametrize(
    ("pins", "status"),
    [
        *[(pins, 1) for pins in ("torch==2.11.0", "torch==2.11.0+cu130", "torch>=2", "rich==1")],
        *[(pins, 2) for pins in ("torch==2.12.0", "torch==2.11.0+cu126", "torch<2", "-cpins")],
        ("torch@https://example.org/torch-2.11.0-py3-none-any.whl", 2),
        ("attention==2", 2),
    ],
)
def test_steps_that_ran_on_other_pins_are_shown_and_not_known(upgrade, stored, pins, status):
    (stored.bench.root / "pins").write_text("torch==2.12.0")
    sides = (steps(kernels, torch="2.11.0+cu130") for kernels in (STEP, SLOWER))
    sides = (recording(side, attention="1", rich="2") for side in sides)
    said = upgrade(*sides, new=f"toy==2 {pins}", status=status)
    assert "5,315 → 5,023 tokens/s" in said
    assert ("the steps ran with" in said) == (status == 2)


@pytest.mark.parametrize("new", ["toy==1 torch==2.12", "toy==2+cu129", "toy==1 rich==2"])
def test_stored_steps_say_nothing_of_another_stack_or_build(upgrade, new):
    assert "There is no verdict" in upgrade(steps(), steps(), new=new, status=2)


@pytest.mark.parametrize(
    ("old", "new", "recorded", "unknown"),
    [
        ("attention==1", "attention==2", {"attention": "2"}, ""),
        ("attention==1", "", {}, ""),
        ("attention==1", "", {"attention": "1"}, "attention 1 → none"),
        ("attention==1", "attention==2", {}, "attention 1 → 2"),
        ("", "attention==2", {"attention": "2"}, "attention none → 2"),
        ("", "nvidia-cublas-cu12==12", {}, "nvidia-cublas-cu12 none → 12"),
    ],
)
def test_a_change_beneath_the_engine_is_known_only_if_the_steps_ran_with_it(
    upgrade, old, new, recorded, unknown
):
    sides = recording(steps(), attention="1"), recording(steps(), **recorded)
    files = {"old": f"toy==1 torch==2.11.0 {old}", "new": f"toy==2 torch==2.11.0 {new}"}
    said = upgrade(*sides, **files, status=2 if unknown else 0)
    assert (f"Not known: {unknown}." in said) == bool(unknown)


@pytest.mark.parametrize(
    ("factor", "spread", "card", "status"),
    [(0.98, 0.001, "a", 0), (1.015, 0.001, "a", 0), (1, 0.2, "a", 2), (0.98, 0.001, "b", 2)],
)
def test_upgrade_and_compare_agree_on_an_unsure_step(upgrade, stored, factor, spread, card, status):
    moved = {name: time * factor for name, time in STEP.items()}
    after = recording(steps(moved, spread=spread, run=1), card=card)
    assert ", unsure)" in upgrade(steps(), after, status=status)
    stored("compare", "toy", "1", "2", "-b", "^engine", status=status)


def test_kernel_workloads_that_are_selected_beside_a_step_are_noted(upgrade):
    said = upgrade(steps(), steps(), "-b", "engine", "-b", "ops", status=0)
    assert "do not decide, since -b selects a step too. In toy: ops.W 4.00× slower" in said
    assert "do not decide" not in upgrade({}, {}, "-b", "engine", status=0)


def test_the_stack_and_the_date_are_those_of_the_reported_cases(upgrade, stored):
    before, after = (steps(torch=version, run=400) for version in ("2.12.0", "2.14.0"))
    day = f"{after[decode()].taken:%Y-%m-%d}"
    kernels = recording({DEVICE: sampled(1e-4)}, torch="2.9.0")
    said = upgrade(before | kernels, after | kernels, "--format", "markdown", status=0)
    Store(stored.bench.root / "results/toy").add(record("3", kernels))
    for report in (said, stored("regressions", "toy", "-b", "^engine", status=2)):
        assert f"engine: torch 2.12.0 on 1; torch 2.14.0 on 2. Taken on {day}," in report
        assert "2.9.0" not in report


@pytest.mark.parametrize("cause", [Disturbance.POWER, Disturbance.HEAT])
def test_the_power_limit_is_not_reported_of_a_step(upgrade, stored, cause):
    sides = (steps(kernels, disturbances=(cause,)) for kernels in (STEP, SLOWER))
    for said in (upgrade(*sides, "--all", status=1), stored("show", "toy", "2", status=0)):
        assert (cause in said) == (cause is Disturbance.HEAT)


def test_a_diff_takes_the_stack_of_the_kernel_workloads(stored):
    kernels = recording({DEVICE: sampled(1e-4)}, triton="3.6.0")
    results = kernels | recording(steps(run=400), triton="3.8.0")
    Store(stored.bench.root / "results/toy").add(record("3", results))
    differ = Differ(Workspace(stored.bench.root).library("toy"), TARGETS["sm90"], (), print)
    assert "triton==3.6.0" in map(str, differ._stored_stack().pins)


def store_in(root, name, version, results):
    """Store results of a built-in library, at the present versions of its workloads."""
    specs = described(Workspace(root).library(name), Caveats()).workloads
    results = {c: replace(own, version=specs[c.workload].version) for c, own in results.items()}
    store = Store(root / "results" / name)
    store.add(replace(record(version, results), revision=release(version, name)))
    (store.folder / "benchmarks.json").write_text('{"version": 2}')


def test_a_real_upgrade_fits_a_screen(tmp_path, monkeypatch, capsys):
    """Its kernels and those of triton, which is beneath it, are far slower."""
    command = Stored(Bench.with_libraries(tmp_path), capsys)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    silu = Case("layers.SiluAndMul.track_gpu_time", ("16", "14336"))
    decode_attention = Case(
        "vllm.attention.Decode.track_gpu_time", ("32", "2048", "32", "8", "128")
    )
    for at, (vllm, triton) in enumerate([("0.23.0", "3.6.0"), ("0.24.0", "3.7.1")]):
        results = steps(SLOWER if at else STEP, torch="2.11.0+cu130")
        for case, result in traced(STEP | {FLASH: 9e4 + 9e3 * at}, 4096).items():
            results[Case(f"engine.Prefill.{case.metric}", (case.params[0], "4096", "{}"))] = result
        store_in(tmp_path, "vllm", vllm, results | {silu: sampled(1e-5 * 4**at)})
        store_in(tmp_path, "triton", triton, {decode_attention: sampled(1e-5 * 4**at)})
        others = [f"some-package-{number}=={at + 1}" for number in range(200)]
        (tmp_path / vllm).write_text("\n".join([f"vllm=={vllm}", f"triton=={triton}", *others]))

    words = ("upgrade", "0.23.0", "0.24.0", "--model", "llama-3.1-8b")
    said = command(*words, status=1)
    assert len(said.splitlines()) < 20
    assert said.count("tokens/s") == 1 + 3
    assert "Silu" not in said
    assert "In triton" not in said
    assert "some-package-99 1 → 2" in command(*words, "--all", status=1)
    assert "some-package-99 1 → 2" in command(*words, "--format", "json", status=1)
    assert "In triton" in command(*words, "-b", "^vllm", status=1)
    # With no vllm, the kernels that triton borrows from it are not this deployment's.
    for version in ("3.6.0", "3.7.1"):
        (tmp_path / version).write_text(f"triton=={version}\nnumpy==2.0")
    assert "vllm.attention" not in command("upgrade", "3.6.0", "3.7.1", status=2)
    # A bare pin says nothing of the deployment, so all of triton's workloads count.
    assert "vllm.attention" in command("upgrade", "triton==3.6.0", "triton==3.7.1", status=1)


def test_measuring_takes_the_steps_alone_and_stores_those_on_the_releases_own_pins(
    stored, measurer, monkeypatch
):
    add_engine(stored.bench.root, "cuda")
    monkeypatch.setattr(Suites, "lock", lambda *_: {"torch": "2.11.0", "rich": "1"})
    measurer.truth[decode(32)] = [6e-3, 7e-3]
    for name, pins in (("old", "toy==1\nprivate==1"), ("new", "toy==2\nprivate==2")):
        (stored.bench.root / name).write_text(f"{pins}\ntorch==2.11.0")
    assert "Not tracked: private." in stored("upgrade", "old", "new", "--measure", status=1)
    ((purpose, _, cases),) = measurer.runs
    assert (purpose, {case.workload for case in cases}) == (Purpose.COMPARISON, {"engine.Decode"})
    stored("upgrade", "old", "new", status=1)


@pytest.mark.real
@pytest.mark.slow
def test_each_side_of_an_engine_runs_on_its_pins_and_only_kernels_are_blamed(tmp_path):
    bench = Bench.with_toy(
        tmp_path, "", {"1.0": None, "1.1": None}, 'requires = ["x"]\n', bare=True
    )
    add_engine(tmp_path, "cpu")
    bench.env |= {"CUDA_VISIBLE_DEVICES": "", "PIP_CONFIG_FILE": os.devnull}
    step = "import time, attention, web\ndef step(): time.sleep(0.004 * attention.COST * web.COST)"
    for version in ("1.0", "1.1"):
        make_wheel(tmp_path / "wheels", "toy", version, {"toy.py": step}, ["attention", "web"])
    # A whole environment hides the host's packages, and this brings torch back.
    host = {"host.pth": f"{Path(torch.__file__).parents[1]}\n"}
    for version in (1, 2, 3):
        cost = f"COST = {3 if version == 2 else 1}"
        make_wheel(tmp_path / "wheels", "attention", version, {"attention.py": cost, **host})
        make_wheel(tmp_path / "wheels", "web", version, {"web.py": cost})

    def shares(new):
        (tmp_path / "old").write_text("toy==1.0\nattention==1\nweb==1\nprivate==1")
        (tmp_path / "new").write_text(new.replace(" ", "\n"))
        options = ("--measure", "-b", ", 32,", "--rounds", "1", "--format", "json")
        rows = bench.json("kernreg", "upgrade", "old", "new", *options, status=1)
        row = next(row for row in rows if row["verdict"] == "worse")
        assert row["ratio"] == pytest.approx(3, rel=0.1), json.dumps(row)
        return row["blame"], [share["distribution"] for share in row["shares"]]

    assert shares("toy==1.1 attention==2 web==3") == (["attention"], ["toy", "attention"])
    assert shares("toy==1.0 attention==3 web==2")[0] == ["the other packages"]
    assert not (tmp_path / "results").exists()
