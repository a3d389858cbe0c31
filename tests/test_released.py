"""What was written for kernreg at d9d6722, or stored by it, goes on working.

`released/workspace` is as that commit left it after real runs on a CPU, but that the results of the
machine "box" are made up, and were stored by its code. `released/reports.json` has its reports.
Never write either again with a later version.
"""

import json
import shutil

import pytest

import kernreg
from kernreg.cli.main import main
from kernreg.results.codec import encode, read_record
from kernreg.results.store import Store
from released.releases import RELEASES
from support import ROOT, Bench, contents_of, make_wheel

RELEASED = ROOT / "tests/released"
REPORTS = json.loads((RELEASED / "reports.json").read_text())


@pytest.fixture
def bench(tmp_path, monkeypatch):
    root = shutil.copytree(RELEASED / "workspace", tmp_path / "workspace")
    for version, files in RELEASES.items():
        make_wheel(root / "wheels", "toy", version, files)
    monkeypatch.chdir(root)
    wheels = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": (root / "wheels").as_uri()}
    return Bench(root, {**wheels, "CUDA_VISIBLE_DEVICES": ""})


def test_its_results_open_whole():
    paths = [p for folder in RELEASED.glob("workspace/results/toy*") for p in Store(folder).paths()]
    assert len(paths) == 9
    for path in paths:
        written = json.dumps(encode(read_record(path))) + "\n"
        assert written == path.read_text().replace('"format": 1', '"format": 2')


@pytest.mark.parametrize("command", REPORTS)
def test_its_commands_give_the_same_findings(bench, capsys, command):
    then = REPORTS[command]
    assert main([*command.split(), "--format", "json"]) == then["status"]
    rows = json.loads(capsys.readouterr().out)
    assert all(row.keys() >= then["rows"][0].keys() for row in rows)
    assert sure(rows) == sure(then["rows"])


def sure(rows):
    """Ratios and intervals are not promised, and so neither are the verdicts on small moves."""
    keys = (
        "benchmark",
        "params",
        "machine",
        "before",
        "after",
        "verdict",
        "reason",
        "acknowledged",
    )
    large = (row for row in rows if row["ratio"] is None or not 1 / 1.5 < row["ratio"] < 1.5)
    return {json.dumps([row[key] for key in keys]) for row in large}


def test_its_other_commands_run_and_its_export_merges(bench):
    stored = contents_of(bench.root / "results")
    for command, status in [
        ("list", 0),
        ("show toy 1.0 --machine cpu", 0),
        ("show toy", 1),
        ("publish", 0),
    ]:
        assert main(command.split()) == status
    assert "ops.Double.time_call" in bench("asv", "compare", "1.0", "1.1", "--machine", "cpu")
    assert contents_of(bench.root / "results") == stored

    records = [bench.records(name) for name in ("toy", "toy-commits")]
    everything = Store(bench.root / "results/toy").records()
    shutil.rmtree(bench.root / "results")
    assert main(["merge", "export.zip"]) == 0
    assert contents_of(bench.root / "results").keys() == stored.keys()
    assert [bench.records(name) for name in ("toy", "toy-commits")] == records
    assert Store(bench.root / "results/toy").records() == everything


def test_its_workloads_run_to_the_same_outcomes(bench):
    names = {"Budget", "Gpu", "Sampling", "Skip", "Workload", "WrongOutput", "import_first"}
    assert names <= set(kernreg.__all__)
    bench("kernreg", "run", "toy", "1.1,1.2", "--force", "--machine", "here", "--build", "wheel")
    outcomes = {
        (each.series.machine_name, each.revision.name): {
            c: m.outcome for c, m in each.measurements.items()
        }
        for each in Store(bench.root / "results/toy").records()
    }
    for version in ("1.1", "1.2"):
        assert outcomes["here", version] == outcomes["cpu", version]
