"""`kernreg run` and the commands around it, on real wheels."""

import math
import os
import re
import signal
import socket
import urllib.request

import pytest

from kernreg.model.measurement import Outcome
from support import Bench, make_wheel, measured


def test_each_release_gets_its_own_outcome_and_reason(first_run):
    calls = {v: measured(r, "Double.time_call", 8) for v, r in first_run[0].records().items()}
    assert {version: each.outcome for version, each in calls.items()} == {
        "0.9": Outcome.SKIPPED,
        "1.0": Outcome.OK,
        "1.1": Outcome.FAILED,
        "1.2": Outcome.WRONG,
        "1.3": Outcome.OK,
    }
    assert calls["0.9"].reason == "this release has no module ops"
    assert calls["1.1"].reason.startswith("Cannot install toy 1.1: No matching distribution")
    assert calls["1.2"].reason == "the relative error is 0.5, and 0.01 is allowed"


def test_a_wrong_output_gets_no_time_in_asvs_columns(first_run):
    rows = first_run[0].asv_file("1.2")["results"]
    assert rows["ops.Double.time_call"][0] == [None, None]
    assert rows["ops.Double.track_first_call"][0] == [None]
    assert all(map(math.isnan, first_run[0].asv_file("0.9")["results"]["ops.Double.time_call"][0]))


def test_a_result_keeps_its_samples_facts_and_conditions(first_run):
    bench = first_run[0]
    call = measured(bench.records()["1.0"], "Double.time_call", 64)
    screened = [r for c, r in bench.records()["1.0"].superseded if str(c).endswith("time_call(64)")]
    assert [len(result.samples) for result in (*screened, call)] == [3, 8]
    assert all(0.002 < sample < 0.02 for sample in call.samples)
    assert call.facts == {"bytes": 512}
    assert call.conditions.build == "wheel"
    assert call.conditions.versions["helper"] == "3.0"
    assert "torch" in call.conditions.versions
    assert call.conditions.env["OMP_NUM_THREADS"] == "1"
    stored = "".join(path.read_text() for path in (bench.root / "results").rglob("*.json"))
    assert "hf_secret" not in stored
    assert str(bench.root) not in stored


def test_the_summary_names_the_step_and_each_problem_once(first_run):
    output = first_run[1]
    assert re.search(r"worse  ops.Double, 2 shapes: .* slower \(1.0 → 1.3, open", output)
    assert re.search(r"wrong  ops.Double, 2 shapes: .* \(1.0 → 1.2, fixed in 1.3", output)
    assert output.count("Cannot install toy 1.1") == 1
    assert "Findings: 1 open, 2 fixed." in output
    assert "runs on the CPU" not in output
    assert " left" in output
    assert "kernreg preview" in output


def test_the_hosts_torch_is_reused(first_run):
    cache = first_run[0].root / ".kernreg/made-by-kernreg"
    assert not list(cache.rglob("torch-*.dist-info"))
    assert len(list(cache.glob("envs/*/lib/*/site-packages/helper.py"))) == 1


def test_a_second_run_measures_only_the_release_that_did_not_install(measured_toy, tmp_path):
    before = measured_toy.records()
    assert "0 of 2 releases" in measured_toy("kernreg", "run", "TOY", "1.0,v1.3")
    files = {"toy/__init__.py": "", "toy/ops.py": "def double(x): return 2 * x"}
    make_wheel(measured_toy.root / "wheels", "toy", "1.1", files)
    output = measured_toy(
        "kernreg", "run", "-b", "time_call", "--no-confirm", KERNREG_CACHE=str(tmp_path / "c")
    )
    assert "1 of 4 releases" in output
    after = measured_toy.records()
    assert measured(after.pop("1.1"), "Double.time_call", 8).outcome is Outcome.OK
    assert after.items() <= before.items()


def test_a_failed_install_erases_no_result(measured_toy, tmp_path):
    before = measured(measured_toy.records()["1.0"], "Double.time_call", 8)
    (measured_toy.root / "wheels/toy-1.0-py3-none-any.whl").unlink()
    measured_toy.env["KERNREG_CACHE"] = str(tmp_path / "empty")
    for command in (["asv", "run", "1.0"], ["kernreg", "run", "1.0", "--force"]):
        assert "Cannot install toy 1.0" in measured_toy(*command, status=2)
    assert measured(measured_toy.records()["1.0"], "Double.time_call", 8) == before


@pytest.mark.parametrize("program", ["kernreg", "asv"])
def test_other_parameter_names_need_a_new_version(measured_toy, program):
    path = measured_toy.root / "benchmarks/toy/workloads/ops.py"
    path.write_text(path.read_text().replace('["n"]', '["m"]'))
    output = measured_toy(program, "run", status=2 if program == "kernreg" else 1)
    assert "Raise its `version`" in output


def test_other_parameters_add_series_and_lose_none(measured_toy):
    before = measured_toy.records()["1.0"]
    with (measured_toy.root / "benchmarks/toy/library.toml").open("a") as settings:
        settings.write("[params]\nn = [5]\n")
    measured_toy("kernreg", "run", "1.0", "-b", "time_call")
    after = measured_toy.records()["1.0"]
    assert measured(after, "Double.time_call", 5).facts == {"bytes": 40}
    assert after.only(before.measurements) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "tyo"], "There is no library 'tyo' here. Did you mean toy?"),
        (["run", "toy", "1.30"], "toy has no release '1.30'. Did you mean 1.3?"),
        (["run", "toy", "HAED~2..HEAD"], "Did you mean HEAD?"),
        (["run", "1.3..1.0"], "holds no release"),
        (["run", "toy", "1.0...1.3"], "is not a range"),
        (["run", "-b", "("], "is no regular expression"),
        (["run", "-b", "Triple"], "Its workloads are: ops.Double"),
        (["run", "--machine", "../up"], "cannot name a machine"),
        (["publish"], "no results to publish"),
        (["init", "."], "already exists"),
        (["merge", "asv.conf.json"], "was not written by a bundle"),
    ],
)
def test_a_mistake_gets_one_message_and_stores_nothing(toy, arguments, message):
    (line,) = toy("kernreg", *arguments, status=2).splitlines()
    assert message in line
    assert not (toy.root / "results").exists()


@pytest.mark.parametrize("command", ["run", "refresh", "bundle"])
@pytest.mark.slow
def test_an_unreachable_index_gets_one_message_and_blames_no_release(bare_toy, command):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}/simple"
        bare_toy.env = {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"http://me:secret@{address}",
        }
        output = bare_toy("kernreg", command, status=2)
    assert output.count(f"Cannot reach the package index at http://{address}") == 1
    assert "secret" not in output
    assert not bare_toy.records()


def test_a_missing_requirement_stops_the_run_once(bare_toy):
    (bare_toy.root / "wheels/helper-3.0-py3-none-any.whl").unlink()
    assert bare_toy("kernreg", "run", status=2).count("Cannot install helper") == 1
    assert not bare_toy.records()


def test_a_missing_gpu_is_said_before_anything_is_installed(tmp_path):
    bench = Bench(tmp_path, {"CUDA_VISIBLE_DEVICES": "", "PIP_NO_INDEX": "1"})
    assert "not in a workspace" in bench("kernreg", "list", status=2)
    bench("kernreg", "init")
    (line,) = bench("kernreg", "run", "sglang", status=2).splitlines()
    assert "needs a GPU" in line
    output = bench("asv", "run", "--config", "benchmarks/sglang/asv.conf.json", status=1)
    assert output.count("Nothing that was asked of sglang can run") == 1
    listed = bench("kernreg", "list")
    assert "verify_attention.SplitKV, 5 shapes, cannot run: needs a GPU" in listed
    assert "flux.SmallRandomWeights, 1 shape, can run" in listed
    assert not (tmp_path / ".kernreg").exists()
    assert [path.name for path in (tmp_path / "results/sglang").iterdir()] == ["benchmarks.json"]


def test_preview_serves_the_site_on_loopback(measured_toy):
    server = measured_toy.start("kernreg", "preview", "--port", "0")
    try:
        line = next(line for line in server.stdout if line.startswith("Serving at"))
        url = line.split()[2]
        assert url.startswith("http://127.0.0.1:")
        assert "1.0 → 1.3" in urllib.request.urlopen(url).read().decode()
        assert b"ops.Double.time_call" in urllib.request.urlopen(f"{url}toy/index.json").read()
    finally:
        server.send_signal(signal.SIGINT)
    server.communicate()
    assert server.returncode == 0
