"""`kernreg regressions --config` on projects that stock asv measured."""

import json
import math
import shlex
import shutil
import subprocess

import pytest

from evaluation.regressions.project import Project
from support import NUMPY_BENCH, Bench, needs_numpy_bench

STEP = [(value, 0.01) for value in (1, 1, 1, 2, 2, 2)]


@pytest.fixture
def project(tmp_path):
    return Project.write(tmp_path / "plain", [STEP])


def rows(stored, project, status):
    return stored.rows("regressions", "--config", str(project.config), status=status)


def edit(project, at, change):
    (path,) = project.config.parent.glob(f"results/box/{project.commits[at][:8]}-*")
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))
    return path


def set_row(row):
    return lambda document: document["results"].update({"bench.time_0": row})


def test_what_real_asv_wrote_is_read_and_the_command_reproduces_it(tmp_path):
    bench, suite = Bench(tmp_path), tmp_path / "benchmarks"
    suite.mkdir()
    (suite / "__init__.py").write_text(
        "import os\n"
        "def track_size(n): return n * int(os.environ['FACTOR'])\n"
        "track_size.params, track_size.param_names = [0, 5], ['n']\n"
    )
    commits = Project.write(tmp_path, [STEP[:2]]).commits
    shutil.rmtree(tmp_path / "results")
    bench("asv", "machine", "--yes")
    for commit, factor in zip(commits, "13", strict=True):
        bench("asv", "run", "-E", "existing", "--set-commit-hash", commit, FACTOR=factor)

    command = ("kernreg", "regressions", "--config", "asv.conf.json", "--format", "json")
    (row,) = bench.json(*command, status=1)
    assert (row["params"], row["ratio"], [row["before"], row["after"]]) == ({"n": "5"}, 3, commits)
    assert shlex.split(row["reproduce"])[:4] == ["asv", "continuous", *(c[:8] for c in commits)]


def test_git_gives_the_order_and_dates_do_without_it(stored, project):
    for at in range(len(STEP)):
        edit(project, at, lambda document, at=at: document.update(date=-at))
    (row,) = rows(stored, project, 1)
    assert (row["verdict"], row["after"]) == ("worse", project.commits[3])

    # Nothing is cloned, and the config may be as people save it.
    config = '\ufeff// ours\r\n{"version": 1, "repo": "https://example.invalid/x.git",}'
    project.config.write_text(config)
    said = stored("regressions", "--config", str(project.config), status=0)
    assert "go by date" in said
    assert f"{project.commits[3][:8]} → {project.commits[2][:8]}  time 2.00× faster" in said


def test_commits_of_other_branches_are_left_out_and_counted(stored, project):
    git = ["git", "-C", project.config.with_name("repo"), "update-ref", "refs/heads/main"]
    subprocess.run([*git, project.commits[2]], check=True)
    assert ": 3 of the measured" in stored("regressions", "--config", str(project.config), status=0)


@pytest.mark.parametrize(
    ("row", "verdict"),
    [([None, [], "1"], "failed"), ([[None], []], "failed"), ([[math.nan], [], "1"], "lost")],
)
def test_asvs_failures_and_skips_are_findings(stored, project, row, verdict):
    edit(project, -1, set_row(row))
    assert [each["verdict"] for each in rows(stored, project, 1)] == [verdict, "worse"]


def test_other_environments_and_benchmark_versions_are_not_mixed_in(stored, project):
    for at in (0, 1):
        edit(project, at, lambda document: document["params"].update(ram="more"))
    edit(project, 2, set_row([[1], [], "0"]))
    assert rows(stored, project, 0) == []
    assert "(env, ram more)" in stored("regressions", "--config", str(project.config), status=0)


def test_a_parameter_value_that_was_retired_is_left_out(stored, project):
    definition = {"param_names": ["n"], "params": [["1"]], "unit": "seconds"}
    path = project.config.parent / "results/benchmarks.json"
    path.write_text(json.dumps({"bench.time_0": definition}))
    for at in range(len(STEP)):
        edit(project, at, set_row([[1, math.nan if at else 1], [["1", "2"]]]))
    assert rows(stored, project, 0) == []


def test_a_commit_is_acknowledged_by_its_short_hash(stored, project):
    short = project.commits[3][:7].upper()
    text = f'format = 1\n[[finding]]\nafter = "{short}"\nbench = "."\nnote = "n"'
    project.config.with_name("acknowledged.toml").write_text(text)
    assert rows(stored, project, 0)[0]["acknowledged"] == "n"


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda document: document.update(version=1), "asv update"),
        (lambda document: document.pop("results"), "is damaged"),
        (set_row([["fast"], [], "1"]), "is damaged"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(stored, project, change, said):
    path = edit(project, 0, change)
    output = stored("regressions", "--config", str(project.config), status=2)
    assert said in output
    assert path.name in output


@pytest.mark.parametrize("text", ["", "[]", '{"results_dir": 5}', '{"results_dir": "none"}'])
def test_a_config_that_leads_to_no_results_is_named(stored, project, text):
    project.config.write_text(text)
    assert str(project.config) in stored("regressions", "--config", str(project.config), status=2)


@needs_numpy_bench
def test_numpys_results_are_read(stored, tmp_path):
    config = tmp_path / "numpy.json"
    config.write_text(json.dumps({"repo": "absent", "results_dir": str(NUMPY_BENCH / "results")}))
    found = stored.rows("regressions", "--config", str(config), status=1)
    files = (json.loads(path.read_text()) for path in NUMPY_BENCH.glob("results/i7/*-*.json"))
    dates = {each["commit_hash"]: each["date"] for each in files}
    assert all(dates[row["before"]] <= dates[row["after"]] for row in found)
    assert {row["machine"] for row in found} == {"i7"}
    assert (found[0]["params"], round(found[0]["ratio"], 1)) == ({"rng": "'PCG64'"}, 1.8)
