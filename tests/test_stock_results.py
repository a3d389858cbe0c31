"""`kernreg regressions --config` on projects that stock asv measured."""

import json
import math
import random
import shlex
import shutil
import subprocess

import pytest

from evaluation.regressions.project import Project, Step
from kernreg import limits
from kernreg.cli.main import main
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
    assert f"2.00× faster ({project.commits[3][:8]} → {project.commits[2][:8]}" in said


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
        edit(project, at, lambda document: document["params"].update(numpy="2"))
    edit(project, 2, set_row([[1], [], "0"]))
    assert rows(stored, project, 0) == []
    assert "Series env, numpy 2." in stored(
        "regressions", "--config", str(project.config), status=0
    )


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


def configure(project, **settings):
    project.config.write_text(json.dumps(json.loads(project.config.read_text()) | settings))


def written(tmp_path, *histories, unit="seconds"):
    rows = [[(value, 0) for value in each] for each in histories]
    return Project.write(tmp_path / "plain", rows, unit=unit)


@pytest.mark.parametrize(
    ("unit", "declared", "verdict"),
    [
        ("steps/s", {}, "worse"),
        ("GB / sec", {}, "worse"),
        ("TFLOPS", {}, "worse"),
        ("tokens per second", {}, "worse"),
        *((unit, {}, "worse") for unit in ("ops/min", "samples/hour", "tok/s/GPU", "Gbps")),
        ("s/step", {}, "better"),
        ("bytes", {}, "better"),
        ("score", {"bench.time_": True}, "worse"),
        ("errors/s", {"other": True, "bench": False}, "better"),
    ],
)
def test_a_metric_that_halves_is_judged_in_its_direction(stored, tmp_path, unit, declared, verdict):
    project = written(tmp_path, [8, 8, 8, 4, 4, 4])
    listing = project.config.with_name("results") / "benchmarks.json"
    listing.write_text(listing.read_text().replace("seconds", unit))
    configure(project, higher_is_better=declared)
    status = int(verdict == "worse")
    assert [(r["verdict"], r["ratio"]) for r in rows(stored, project, status)] == [(verdict, 0.5)]
    word = "faster" if unit == "s/step" else "lower"
    assert f"2.00× {word}" in stored("regressions", "--config", str(project.config), status=status)


@pytest.mark.parametrize(
    "noise",
    [
        lambda draw: draw.gauss(0, 1),
        lambda draw: abs(draw.gauss(0, 1)),
        lambda draw: draw.lognormvariate(0, 1),
    ],
)
def test_noise_of_any_width_is_hardly_ever_a_change(tmp_path, noise):
    draw = random.Random(0)
    project = written(tmp_path, *([noise(draw) for _ in range(60)] for _ in range(9)), unit="score")
    assert project.kernreg()[0] == []


def test_a_step_across_zero_is_found_in_noise(tmp_path):
    draw = random.Random(0)
    project = written(tmp_path, [draw.gauss(8 * (at >= 30), 1) for at in range(60)], unit="score")
    assert project.kernreg()[0] == [Step(series=0, at=30)]


def test_a_spike_in_a_series_that_alternates_is_not_left_open(tmp_path):
    project = written(tmp_path, [1, 1.3] * 3 + [12] + [1.3, 1] * 3 + [1.3])
    assert [step for step in project.kernreg()[0] if step.worse] == [Step(0, at=6, fixed_at=7)]


@pytest.mark.parametrize(("spread", "step"), [(0.02, 1.2), (0.05, 1.6)])
def test_the_other_series_tell_how_noisy_the_machine_is(tmp_path, spread, step):
    draw = random.Random(1)
    histories = [[draw.lognormvariate(0, spread) for _ in range(12)] for _ in range(400)]
    for history in histories[:100]:
        history[-1] *= step
    worse = {each.series for each in written(tmp_path, *histories).kernreg()[0] if each.worse}
    assert len(worse - {*range(100)}) <= 6
    assert len(worse & {*range(100)}) >= 90


def test_every_series_slowing_at_once_is_not_taken_for_a_noisy_machine(tmp_path):
    project = written(tmp_path, *[[1.1**at for at in range(8)]] * 12)
    assert len({step.series for step in project.kernreg()[0]}) == 12


@pytest.mark.parametrize(
    ("value", "width", "found"), [(1.12, 0.01, 1), (1.12, 0.3, 0), (1.3, 3, 1)]
)
def test_a_wide_interval_excuses_only_a_small_step(tmp_path, value, width, found):
    project = Project.write(tmp_path, [[(1, 0.01)] * 11 + [(value, width)]])
    assert len(project.kernreg()[0]) == found


@pytest.mark.parametrize(
    ("thresholds", "found"),
    [({".*": 0.5}, []), ({r"bench\.time_0@main": 0.5, ".*": 0.01}, [1]), ({"time_0": 0.5}, [0, 1])],
)
def test_the_configs_thresholds_hold(tmp_path, thresholds, found):
    project = written(tmp_path, *[[1] * 4 + [1.2] * 4] * 2)
    configure(project, regressions_thresholds=thresholds)
    assert sorted(step.series for step in project.kernreg()[0]) == found


@pytest.mark.parametrize(("first", "status"), [(None, 0), (3, 0), (2, 1), ("main", 0), ("v9", 1)])
def test_the_configs_first_commits_hold(stored, project, first, status):
    name = project.commits[first][:8] if isinstance(first, int) else first
    configure(project, regressions_first_commits={".*": name})
    said = stored("regressions", "--config", str(project.config), status=status)
    assert ("regressions_first_commits leaves it out" in said) == (status == 0)
    assert ("names v9, which is not found" in said) == (first == "v9")


@pytest.mark.parametrize(
    "setting",
    [
        {"regressions_thresholds": {"(": 0.1}},
        {"regressions_thresholds": {".*": "much"}},
        {"regressions_thresholds": {".*": -1}},
        {"regressions_first_commits": ["main"]},
        {"regressions_first_commits": {".*": ""}},
        {"regressions_first_commits": {".*": []}},
        {"higher_is_better": {".*": "no"}},
    ],
)
def test_a_bad_setting_is_named(stored, project, setting):
    configure(project, **setting)
    (key,) = setting
    assert f"{key} must map" in stored("regressions", "--config", str(project.config), status=2)


def test_a_pattern_that_would_match_for_hours_is_refused(stored, project, monkeypatch):
    monkeypatch.setattr(limits, "MATCHING", 0.2)
    configure(project, regressions_thresholds={"((.*)*)*Z": 0.1})
    said = stored("regressions", "--config", str(project.config), status=2)
    assert "regressions_thresholds in" in said
    assert "takes over" in said


def test_a_series_goes_on_when_its_machine_changes_and_says_so(stored, project):
    for at in range(len(STEP)):
        ram = "1004" if at >= 3 else "1000"
        edit(project, at, lambda document, ram=ram: document["params"].update(ram=ram))
    (row,) = rows(stored, project, 1)
    assert (row["ratio"], row["conditions"]) == (2, {"ram": ["1000", "1004"]})


@pytest.mark.parametrize("levels", [(0, 8, 4), (-8, -2, -4)])
def test_no_ratio_is_given_where_there_is_none(stored, tmp_path, levels):
    project = written(tmp_path, [each for each in levels for _ in range(4)], unit="score")
    said = stored("regressions", "--config", str(project.config), status=1)
    assert "×" not in next(line for line in said.splitlines() if "(" in line)


def test_a_time_of_zero_is_a_failure(stored, tmp_path):
    project = written(tmp_path, [4, 4, 4, 0, 0, 0])
    assert [row["verdict"] for row in rows(stored, project, 1)] == ["failed"]


def test_two_commits_of_any_project_are_compared_as_its_history_has_them(tmp_path, capsys):
    project = written(tmp_path, [1] * 5 + [2] * 5, [1] * 10)

    def verdicts(base, head, status):
        words = ["compare", "--config", str(project.config), base, head, "--format", "json"]
        assert main(words) == status
        return [row["verdict"] for row in json.loads(capsys.readouterr().out or "[]")]

    assert verdicts(project.commits[4][:8], "main~4", status=1) == ["worse", "same"]
    assert verdicts("main~1", "main", status=0) == ["same", "same"]
    assert verdicts("main", "absent", status=2) == []


def test_a_count_that_is_0_or_1_at_random_has_no_regression(tmp_path):
    draw = random.Random(0)
    counts = [[draw.randrange(2) for _ in range(60)] for _ in range(20)]
    histories = [[(count, 0) for count in history] for history in counts]
    assert Project.write(tmp_path, histories, unit="calls").kernreg()[0] == []
