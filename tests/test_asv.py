"""Stock asv commands, as typed. Between them they use all that the plugin relies on in asv."""

import json
import re
import signal
import sys
import urllib.parse
import urllib.request
from dataclasses import replace
from pathlib import Path

import pytest
from asv.runner import BENCHMARK_RUN_SCRIPT

from kernreg.model.measurement import Outcome, Timer
from kernreg.results.store import Store
from support import SERIES, make_wheel, measured


def test_run_needs_no_machine_file_and_goes_on_past_bad_releases(toy):
    toy.declare("processes = 2")
    output = toy("asv", "run", "HEAD~10..HEAD", "-b", "time_call", status=2)
    assert output.count("Cannot install toy 1.1") == 1
    assert not (toy.root / "home/.asv-machine.json").exists()
    calls = [measured(record, "Double.time_call", 8) for record in toy.records().values()]
    assert [call.outcome for call in calls] == ["skipped", "ok", "failed", "wrong", "ok"]
    assert len(calls[1].samples) == 2
    again = toy("asv", "run", "1.3", "-b", "time_call", "--skip-existing-successful")
    assert "Starting" not in again


def test_compare_shows_spread_and_prefers_this_machine(measured_toy):
    elsewhere = replace(measured_toy.records()["1.0"], series=SERIES)
    Store(measured_toy.root / "results/toy").add(elsewhere)
    output = measured_toy("asv", "compare", "1.0", "1.3")
    assert "<1.0>" in output
    assert re.search(r"\| \+ +\| [\d.]+±[\d.]+ms +\| [\d.]+±[\d.]+ms .*time_call\(8\)", output)


def test_compare_never_pairs_two_timers(measured_toy):
    store, records = Store(measured_toy.root / "results/toy"), measured_toy.records()
    store.add(replace(records["1.0"], series=SERIES))
    store.add(replace(records["1.3"], series=replace(SERIES, timer=Timer.EVENTS)))
    output = measured_toy("asv", "compare", "1.0", "1.3", "--machine", "box")
    ratios = {line.split("|")[4].strip() for line in output.splitlines() if "ops." in line}
    assert ratios == {"n/a"}


def test_show_and_check_work_from_the_librarys_config(measured_toy):
    config = ("--config", "benchmarks/toy/asv.conf.json")
    assert "ops.Double.time_call" in measured_toy("asv", "show", "1.3", *config)
    assert measured_toy.records()["1.0"].revision.commit[:8] in measured_toy("asv", "show", *config)
    assert "No problems found" in measured_toy("asv", "check", *config)


def test_continuous_fails_on_a_slowdown(toy):
    toy.declare("processes = 1")
    output = toy("asv", "continuous", "1.0", "HEAD", "-b", r"time_call\(8", status=1)
    assert "PERFORMANCE DECREASED" in output


def test_find_names_the_slow_release(toy):
    toy.declare("processes = 1")
    (toy.root / "benchmarks/toy/releases.txt").write_text(
        "1.0 2026-01-01\n1.0.1 2026-01-02\n1.3 2026-01-03\n"
    )
    files = {"toy/__init__.py": "", "toy/ops.py": "def double(x): return 2 * x"}
    make_wheel(toy.root / "wheels", "toy", "1.0.1", files)
    output = toy("asv", "find", "HEAD~10..HEAD", r"time_call\(8")
    assert re.search(r"Greatest regression found: \w+ <1\.3>", output)


@pytest.mark.real
def test_publish_and_preview(measured_toy):
    measured_toy("asv", "publish")
    server = measured_toy.start("asv", "preview", "--port", "0", PYTHONUNBUFFERED="1")
    try:
        url = next(line for line in server.stdout if "Serving at" in line).split()[-1]
        index = json.load(urllib.request.urlopen(f"{url}index.json"))
        releases = urllib.request.urlopen(url + index["show_commit_url"]).read().decode()
        port = f"{urllib.parse.urlsplit(url).port:04X}"
        assert f"0100007F:{port} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()  # loopback
    finally:
        server.send_signal(signal.SIGINT)
        server.communicate()
    assert index["tags"] == {"0.9": 0, "1.0": 1, "1.1": 2, "1.2": 3, "1.3": 4}
    assert index["revision_to_hash"]["4"] == "1.3"
    assert 'id="1.3"' in releases
    assert index["revision_to_date"]["1"] == 1767312000000
    (graph,) = (measured_toy.root / "html/toy/graphs").glob("arch-*/**/*.time_call.json")
    points = dict(json.loads(graph.read_text()))
    assert points[4][0] == measured(measured_toy.records()["1.3"], "Double.time_call", 8).value


def test_options_that_shape_what_is_stored(measured_toy):
    before = measured_toy.records()
    one_case = ("asv", "run", "1.0", "-b", r"time_call\(8", "--quick")
    measured_toy(*one_case, "--dry-run")
    measured_toy(*one_case)
    assert measured_toy.records() == before
    measured_toy(*one_case, "--append-samples", "--parallel", "2")
    after = measured_toy.records()["1.0"]
    assert len(measured(after, "Double.time_call", 8).samples) == 8 + 1
    assert measured(after, "Double.time_call", 64) == measured(
        before["1.0"], "Double.time_call", 64
    )


def test_a_quick_result_is_measured_again_in_full(toy):
    toy.declare("processes = 2")
    toy("asv", "run", "1.0", "-b", "time_call", "--quick")
    assert len(measured(toy.records()["1.0"], "Double.time_call", 8).samples) == 1
    toy("kernreg", "run", "1.0", "-b", "time_call")
    assert len(measured(toy.records()["1.0"], "Double.time_call", 8).samples) == 2


def test_rm_keeps_the_notes_of_other_benchmarks(measured_toy):
    measured_toy("asv", "rm", "-y", "benchmark=*.time_call")
    record = measured_toy.records()["1.2"]
    assert "time_call" not in {case.metric for case in record.measurements}
    assert measured(record, "Double.track_error", 8).outcome is Outcome.WRONG


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "1.7..HEAD"], "toy has no release '1.7'"),
        (["compare", "1.0", "1.7"], "toy has no release '1.7'"),
        (["continuous", "0.9"], "lies before toy 0.9"),
        (["run", "--python=3.9"], "choose a Python with KERNREG_PYTHON"),
        (["run", "--profile"], "take no --profile"),
        (["run", "--python=same"], "only in kernreg's environment"),
    ],
)
def test_a_mistake_gets_one_message(toy, arguments, message):
    assert toy("asv", *arguments, status=1).count(message) == 1


def test_asvs_own_runner_finds_the_same_benchmarks(measured_toy, tmp_path):
    suite, result = measured_toy.root / "benchmarks/toy/workloads", tmp_path / "result.json"
    measured_toy(sys.executable, BENCHMARK_RUN_SCRIPT, "check", suite)
    measured_toy(sys.executable, BENCHMARK_RUN_SCRIPT, "discover", suite, result)
    fields = ("param_names", "type", "unit", "version", "timeout")
    theirs = {each["name"]: [each[f] for f in fields] for each in json.loads(result.read_text())}
    ours = json.loads((measured_toy.root / "results/toy/benchmarks.json").read_text())
    del ours["version"]
    assert theirs == {name: [each[f] for f in fields] for name, each in ours.items()}
