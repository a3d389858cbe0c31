"""Tags on release branches, long ranges, and what a copied build knows of itself."""

import pytest

from kernreg.history.tags import read_tags
from repos import WORKLOADS, Repo, kernel
from support import Bench, measured

SETTINGS = """
    releases = false
    [repo]
    url = "../../../repo"
    [source.copy]
    "toy" = "toy"
"""
ASKS_ITS_VERSION = "import importlib.metadata\n__version__ = importlib.metadata.version('toy')\n"


@pytest.fixture
def repo(tmp_path):
    repo = Repo.create(tmp_path / "repo")
    repo.commit("Start", {"toy/__init__.py": ASKS_ITS_VERSION, "toy/ops.py": kernel()})
    return repo


@pytest.fixture
def bench(tmp_path):
    bench = Bench.with_toy(tmp_path / "workspace", WORKLOADS, {}, SETTINGS)
    bench.env["CUDA_VISIBLE_DEVICES"] = ""
    return bench


def test_tags_on_release_branches_have_a_history_and_go_by_name(bench, repo, tmp_path):
    for number, tag in enumerate(("v0.9.0", "v0.10.0", "v0.11.0")):
        repo.commit(f"Work {number}", {"toy/ops.py": kernel(number, factor=2 + (number == 2))})
        repo.git("switch", "--create", f"{tag}-release")
        repo.commit(f"Release {tag}", {"toy/version.py": f"# {tag}"})
        repo.git("tag", "--annotate", "--message", tag, tag)
        repo.git("switch", "main")
    repo.git("tag", "nightly")
    assert "--tags goes with" not in (
        said := bench("kernreg", "run", "toy", "HEAD~9..HEAD", "--tags")
    )
    assert "gives wrong output (v0.10.0 → v0.11.0" in said
    assert list(bench.records()) == ["v0.9.0", "v0.10.0", "v0.11.0"]

    bench("kernreg", "export", tmp_path / "all.zip")
    (bench.root / "results").rename(tmp_path / "old")
    bench("kernreg", "merge", tmp_path / "all.zip")
    said = bench("kernreg", "regressions", status=1)
    assert "avoid v0.11.0" in said
    assert "Left out" not in said
    rows = bench.json(
        "kernreg", "compare", "toy", "v0.10.0", "v0.11.0", "--format", "json", status=1
    )
    assert [row["verdict"] for row in rows] == ["wrong", "wrong"]
    assert "toy v0.9.0" in bench("kernreg", "show", "toy", "v0.9.0")
    assert "toy v0.10.0" in bench("kernreg", "show", "toy", "v0.10.0-release", "--repo", repo.root)
    bench("kernreg", "publish")
    assert "avoid v0.11.0" in (bench.root / "html/index.html").read_text()

    # The branch is judged apart, for a release may have a fix that it lacks.
    bench("kernreg", "run", "toy", "HEAD~2,HEAD", "--no-publish")
    rows = bench.json("kernreg", "regressions", "--format", "json", status=1)
    steps = {(r["before"], r["after"]) for r in rows if r["verdict"] == "wrong"}
    assert steps == {(repo.hashes[1], repo.hashes[5]), (repo.hashes[4], repo.hashes[6])}


def test_commits_with_equal_files_are_measured_once_and_a_range_can_be_thinned(bench, repo):
    for number in range(1, 7):
        change = {"toy/ops.py": kernel(seconds=0.04)} if number == 3 else {"README": str(number)}
        repo.commit(f"Change {number}", change)
    names = [each[:8] for each in repo.hashes]
    plan = bench("kernreg", "run", "toy", "HEAD~9..HEAD", "--dry-run", "--every", "4")
    assert [name for name in names if name in plan] == [names[2], names[6]]
    plan = bench("kernreg", "run", "toy", "HEAD~9..HEAD", "--dry-run")
    assert "2 of 7 commits to measure" in plan
    assert f"{names[6]}: takes the results of {names[3]}" in plan

    bench("kernreg", "run", "toy", "HEAD~9..HEAD", "--no-publish", "--no-confirm")
    times = [measured(bench.records()[name], "Double.time_call") for name in names]
    assert len({each.taken for each in times}) == 2
    assert [each.taken_on[:8] for each in times] == ["", *[names[0]] * 2, "", *[names[3]] * 3]
    (step,) = bench.json("kernreg", "regressions", "--format", "json", status=1)
    assert (step["verdict"], step["after"]) == ("worse", repo.hashes[3])
    rows = bench.json("kernreg", "compare", "toy", "HEAD~1", "HEAD", "--format", "json")
    assert {row["verdict"] for row in rows} == {"same"}


def test_a_step_among_unmeasured_commits_names_none_of_them(bench, repo):
    repo.commit("Break it", {"toy/ops.py": kernel(factor=3)})
    repo.commit("Innocent", {"README": ""})
    said = " ".join(bench("kernreg", "run", "toy", "HEAD~9..HEAD", "--every", "2").split())
    first, _, last = (each[:8] for each in repo.hashes)
    assert f"one of 2 commits. `kernreg bisect toy {first} {last}" in said
    assert "Innocent" not in said + (bench.root / "html/kernreg/toy/index.html").read_text()


def test_no_tag_comes_before_its_ancestor(bench, repo):
    repo.git("tag", "20240101")
    for tag, factor in (("v1.0", 2), ("v1.1", 3)):
        repo.commit(tag, {"toy/ops.py": kernel(1, factor=factor)})
        repo.git("tag", tag)
    repo.git("switch", "--create", "backport", "v1.0")
    repo.commit("Backport", {"README": ""})
    repo.git("tag", "v1.0.1")
    repo.git("switch", "main")
    bench("kernreg", "run", "toy", "HEAD~9..HEAD", "--tags", "--no-publish")
    order = [each.tag for each in read_tags(bench.root / "results/toy", "toy")]
    assert order == ["20240101", "v1.0", "v1.0.1", "v1.1"]
    assert "fixed" not in bench("kernreg", "regressions", status=1)
    assert "With --tags" in bench("kernreg", "run", "toy", "v1.0..main", "--tags", status=2)
