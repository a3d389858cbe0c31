"""A worker measures the version that was asked for, and no other copy of the library."""

import json

import pytest

from kernreg.config import scaffold
from kernreg.config.library import Library
from repos import Repo
from support import ROOT, Bench, make_wheel

ROOT_FIRST = "import pathlib, sys\nsys.path.insert(0, str(pathlib.Path(__file__).parents[1]))\n"
COST = "def track_cost(): return pace.COST\n"
SCRIPT = '[[script]]\npath = "../../{}.py"\nlower = ["cost"]\nprocesses = 1\n'


def checkout(tmp_path, files, settings="", package="pace/__init__.py", source="COST = {}"):
    """A repository whose second commit costs five times as much, with a plain suite."""
    repo, bench = Repo.create(tmp_path / "pace"), Bench(tmp_path / "pace", {"PIP_NO_INDEX": "1"})
    repo.write({"pyproject.toml": '[project]\nname = "pace"\n', "suite/__init__.py": "", **files})
    for cost in (2, 10):
        repo.commit(f"Cost {cost}", {package: source.format(cost)})
    bench("kernreg", "init")
    toml = repo.root / "benchmarks/pace/library.toml"
    toml.write_text(f'workloads = "../../suite"\n{toml.read_text()}\n{settings}')
    return bench, repo


def compared(bench, status):
    command = ("kernreg", "compare", "pace", "HEAD~1", "HEAD", "--measure", "--format", "json")
    rows = bench.json(*command, status=status)
    return {row["benchmark"]: row for row in rows if "exit_status" not in row["benchmark"]}


@pytest.mark.real
@pytest.mark.slow
def test_a_checkout_on_the_path_does_not_take_the_place_of_a_commit(tmp_path):
    printing = "import pace\nprint({'cost': pace.COST})\n"
    files = {
        "suite/first.py": f"{ROOT_FIRST}import pace\n{COST}",
        "bench/inserts.py": ROOT_FIRST + printing,
        "beside.py": printing,
        "spawns.py": "import multiprocessing, sys\ndef work(): import beside; sys.stdout.flush()\n"
        "if __name__ == '__main__': multiprocessing.get_context('spawn').Pool(1).apply(work)",
        "starts.py": "import os, subprocess\n"
        f"subprocess.run(['python', '-c', {printing!r}], cwd=os.path.dirname(__file__))",
    }
    scripts = ("bench/inserts", "beside", "spawns", "starts")
    bench, _ = checkout(tmp_path, files, "".join(map(SCRIPT.format, scripts)))
    assert {name: row["values"] for name, row in compared(bench, 1).items()} == {
        f"{name}.track_cost": [2, 10] for name in ("first", "inserts", "beside", "spawns", "starts")
    }


@pytest.mark.real
def test_the_checkouts_code_under_another_name_gets_no_value(tmp_path):
    inner = ROOT_FIRST.replace("parents[1]", "parents[1] / 'pace'") + "import costs as pace\n"
    files = {
        "pace/__init__.py": "",
        "suite/inner.py": inner + COST,
        "suite/by_path.py": "import importlib.util as u, pathlib\n"
        "root = pathlib.Path(__file__).parents[1]\n"
        "spec = u.spec_from_file_location('k', root / 'pace/costs.py')\n"
        f"spec.loader.exec_module(pace := u.module_from_spec(spec))\n{COST}",
        "bench/inner_script.py": inner + "print({'cost': pace.COST})\n",
    }
    bench, _ = checkout(tmp_path, files, SCRIPT.format("bench/inner_script"), "pace/costs.py")
    bench("kernreg", "run", "pace", "HEAD~1", "--no-publish", status=2)
    (record,) = bench.records("pace").values()
    assert len(record.measurements) == 3
    for each in record.measurements.values():
        assert (each.outcome, each.fault) == ("failed", "workload")
        assert "pace/costs.py was imported from a checkout" in each.reason


@pytest.mark.real
def test_a_package_that_the_build_leaves_out_is_not_taken_from_the_checkout(tmp_path):
    files = {
        "pace/__init__.py": "from tables import COST",
        "suite/a.py": f"{ROOT_FIRST}import pace\n{COST}",
    }
    bench, repo = checkout(tmp_path, files, package="tables/__init__.py")
    toml = repo.root / "benchmarks/pace/library.toml"
    toml.write_text(toml.read_text().replace('"tables" = "tables"\n', ""))
    said = bench("kernreg", "run", "pace", "HEAD~1", "--no-publish", status=2)
    assert "the library imports tables" in said
    assert "Add it to [source.copy]" in said


@pytest.mark.real
def test_the_hosts_copy_does_not_stand_in_for_a_module_that_a_release_lacks(tmp_path):
    """The tests' own Python has `filelock`, and this release of it has no such module."""
    suite = "def track_size():\n    import filelock\n    return 1\n"
    bench = Bench.with_toy(tmp_path, suite, {"1": None}, 'distribution = "filelock"')
    make_wheel(tmp_path / "wheels", "filelock", "1", {"renamed.py": ""})
    said = bench("kernreg", "run", "--no-publish", status=2)
    assert "filelock/__init__.py was imported from a checkout or from the host" in said


@pytest.mark.real
@pytest.mark.parametrize("name", ["diffusers", "vllm"])
@pytest.mark.slow
def test_stock_asv_measures_the_commits_of_a_repository_with_a_built_in_name(tmp_path, name):
    repo, bench = Repo.create(tmp_path / name), Bench(tmp_path / name, {"PIP_NO_INDEX": "1"})
    for cost in (1, 2, 2, 10):
        repo.commit(
            "Change", {f"{name}/__init__.py": f"COST = {cost}", "log": repo.git("count-objects")}
        )
    bench("kernreg", "init")
    workload = f"def track_cost():\n    import {name}\n    return {name}.COST\n"
    repo.write({f"benchmarks/{name}/workloads/example.py": workload})

    bench("asv", "run", "HEAD~3..HEAD")
    (line,) = [
        each for each in bench("asv", "compare", "HEAD~1", "HEAD").splitlines() if "cost" in each
    ]
    assert [cell.strip() for cell in line.split("|")[1:5:3]] == ["+", "5"]
    bench("asv", "publish")
    index = json.loads((repo.root / f"html/{name}/index.json").read_text())
    assert set(repo.git("rev-list", "-3", "HEAD").split()) <= set(
        index["revision_to_hash"].values()
    )


@pytest.mark.parametrize("name", scaffold.built_in_names())
def test_in_a_clone_of_a_built_in_library_its_workloads_track_that_clone(tmp_path, name):
    repo, bench = Repo.create(tmp_path / "fork"), Bench(tmp_path / "fork")
    landmark = Library.load(ROOT / "benchmarks" / name).repo.known_by[0]
    repo.commit("Start", {f"{landmark}/file": ""})
    assert f"tracks the commits of {name}" in bench("kernreg", "init", "--library", name)

    library = Library.load(repo.root / "benchmarks" / name)
    assert (library.name, library.of_commits, library.location) == (name, True, str(repo.root))
    assert library.requires == Library.load(ROOT / "benchmarks" / name).requires
    config = json.loads((repo.root / "asv.conf.json").read_text())
    assert (config["repo"], config["results_dir"], config.get("dvcs")) == (
        ".",
        f"results/{name}",
        None,
    )


@pytest.mark.index
@pytest.mark.real
@pytest.mark.slow
def test_init_alone_makes_asv_measure_the_commits_of_a_clone_of_diffusers(tmp_path):
    repo, bench = Repo.create(tmp_path / "clone"), Bench(tmp_path / "clone")
    for cost in (1, 2):
        files = {"src/diffusers/__init__.py": f"COST = {cost}", "src/diffusers/pipelines/a.py": ""}
        repo.commit("Change", files)
    bench("kernreg", "init")
    workload = "def track_cost():\n    import diffusers\n    return diffusers.COST\n"
    repo.write({"benchmarks/diffusers/workloads/cost.py": workload})
    assert (repo.root / "benchmarks/diffusers/workloads/flux.py").exists()

    bench("asv", "run", "HEAD~1..HEAD", "-b", "track_cost")
    (record,) = bench.records("diffusers").values()
    assert record.revision.commit == repo.git("rev-parse", "HEAD").strip()
    assert [each.value for each in record.measurements.values()] == [2]


def test_a_run_takes_the_history_that_the_workspaces_config_names(planted):
    bench, repo = planted[:2]
    config = bench.root / "asv.conf.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"repo": str(repo.root)}))
    assert "2 of 2 commits" in bench("kernreg", "run", "HEAD~2..HEAD", "--dry-run")
