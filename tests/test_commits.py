"""A history of commits: measured by stock asv and by kernreg, stored, and published."""

import json
import re
import shlex
import shutil
from dataclasses import replace

import pytest

from kernreg.model.measurement import Outcome
from repos import BROKEN, MENDED, SLOW, WRONG, kernel, plant
from support import LEAN_TORCH, measured

CONFIG = ("--config", "benchmarks/toy/asv.conf.json")


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """Only `repo` is changed in the config of the releases."""
    bench, repo = plant(tmp_path_factory.mktemp("commits"))
    path = bench.root / CONFIG[1]
    path.write_text(json.dumps({**json.loads(path.read_text()), "repo": "../../../toy repo"}))
    return bench, repo, bench("asv", "run", "HEAD~10..HEAD", *CONFIG, status=2)


@pytest.fixture
def tracked(first, tmp_path):
    """A copy of both, with the results of that run."""
    bench, repo, _ = first
    for each in (bench, repo):
        shutil.copytree(each.root, tmp_path / each.root.name, ignore=lambda *_: [".kernreg"])
    env = {**bench.env, "KERNREG_CACHE": str(bench.root / ".kernreg")}
    return (
        replace(bench, root=tmp_path / bench.root.name, env=env),
        replace(repo, root=tmp_path / repo.root.name, hashes=list(repo.hashes)),
    )


def calls(bench):
    records = bench.records("toy-commits").values()
    return {each.revision.commit: measured(each, "Double.time_call") for each in records}


def test_asv_run_measures_the_last_ten_apart_from_the_releases(first):
    bench, repo, output = first
    stored = calls(bench)
    assert list(stored) == repo.hashes[-10:]
    faults = {repo.hashes.index(c): m.outcome for c, m in stored.items() if not m.samples}
    assert faults == {BROKEN: "failed", WRONG: "wrong", WRONG + 1: "wrong"}
    assert output.count(f"Building toy-commits {repo.hashes[BROKEN][:8]}") == 1
    assert not (bench.root / "results/toy").exists()


@pytest.mark.real
def test_asv_git_a_build_and_a_worker_as_processes(tracked):
    bench, repo = tracked
    commit = repo.commit("Triple", {"python/toy/ops.py": kernel(factor=3)})
    bench("asv", "run", "HEAD^!", *CONFIG, status=2)

    assert calls(bench)[commit].outcome is Outcome.WRONG


def test_a_failed_build_keeps_its_log_without_paths_or_logins(first):
    bench, repo, _ = first
    log = calls(bench)[repo.hashes[BROKEN]].conditions.build_log
    assert log.startswith("compiling toy/ops.py for https://example.invalid\n")
    assert log.endswith("SyntaxError: '(' was never closed")
    for path in (path for path in bench.root.glob("results/**/*") if path.is_file()):
        assert str(bench.root.parent) not in path.read_text()
    shown = bench.start("kernreg", "show", "toy-commits", repo.hashes[BROKEN][:8]).communicate()[0]
    assert log in shown


def test_asv_find_names_the_slow_commit(tracked):
    bench, repo = tracked
    output = bench("asv", "find", "HEAD~31..HEAD", "time_call", *CONFIG)
    assert f"Greatest regression found: {repo.hashes[SLOW][:8]}" in output


def test_stock_asv_compares_and_publishes_commits(tracked):
    bench, repo = tracked
    output = bench("asv", "compare", repo.hashes[SLOW - 1], "main", *CONFIG)
    assert re.search(r"\| \+ .*time_call", output)
    bench("asv", "publish", *CONFIG)
    index = json.loads((bench.root / "html/toy-commits/index.json").read_text())
    assert index["show_commit_url"] == "https://example.invalid/toy/commit/"


def test_stored_commits_need_no_repository_and_travel_whole(tracked):
    bench, repo = tracked
    shutil.rmtree(repo.root)
    bench("kernreg", "export", "all.zip")
    shutil.rmtree(bench.root / "results")
    bench("kernreg", "merge", "all.zip")

    rows = bench.json("kernreg", "regressions", "toy", "-b", "call", "--format", "json", status=1)
    found = {(r["verdict"], r["after"], r["fixed_in"]) for r in rows if r["verdict"] != "better"}
    at = repo.hashes
    planted = {("worse", at[SLOW], None), ("wrong", at[WRONG], at[MENDED])}
    assert planted | {("failed", at[BROKEN], at[BROKEN + 1])} <= found
    slow = next(row for row in rows if row["after"] == at[SLOW])
    assert slow["subject"] == "Wait <b>longer</b>"
    assert slow["link"] == f"https://example.invalid/toy/commit/{at[SLOW]}"
    assert "worse" in bench("kernreg", "compare", "toy-commits", "HEAD~7", "HEAD", status=1)


def test_the_site_has_subjects_and_links(tracked, page):
    bench, repo = tracked
    bench("kernreg", "publish")
    page.goto((bench.root / "html/index.html").as_uri())
    page.get_by_role("link", name="toy-commits", exact=True).click()
    assert "“Wait <b>longer</b>”" in page.inner_text("main")
    page.get_by_role("link", name=re.compile(f"→ {repo.hashes[SLOW][:8]}")).first.click()
    link = page.get_by_role("link", name=f"{repo.hashes[SLOW][:8]} upstream")
    assert link.get_attribute("href") == f"https://example.invalid/toy/commit/{repo.hashes[SLOW]}"
    assert (bench.root / "html/toy-commits/graphs").is_dir()


def test_run_takes_what_is_new_from_an_address_and_keeps_to_the_branch(tracked):
    bench, repo = tracked
    run = ("kernreg", "run", "toy", "--repo", repo.root.as_uri())
    repo.git("checkout", "-b", "side")
    side = repo.commit("Try something", {"python/toy/ops.py": kernel(factor=5)})
    repo.git("checkout", "main")
    output = bench(*run[:3], "main..side", *run[3:])
    assert "keep to main, and leave out 1 commit" in output
    assert f"{side[:8]} is “Try something”" in output

    new = repo.commit("Stop waiting", {"python/toy/ops.py": kernel()})
    output = bench(*run[:3], "NEW", *run[3:])
    assert "1 of 2 commits to measure" in output
    assert calls(bench)[new].outcome is Outcome.OK
    assert f"fixed in {new[:8]}" in output
    left_out = f"1 of the measured commits, such as {side[:8]}, which are not on the tracked"
    assert left_out in bench("kernreg", "regressions", "-b", "call")
    assert left_out in bench("kernreg", "publish")


def test_the_working_tree_is_compared_and_left_untouched(tracked):
    bench, repo = tracked
    repo.write({"python/toy/ops.py": "from toy.fresh import double"})
    repo.git("add", "--all")
    repo.write({"python/toy/fresh.py": kernel(seconds=0.3)})
    before = repo.state()
    command = ("kernreg", "compare", "toy", "HEAD", "--measure", "--repo", "../toy repo")
    (row,) = bench.json(*command, "-b", "call", "--rounds", "1", "--format", "json", status=1)
    assert (row["verdict"], row["before"], row["after"]) == ("worse", repo.hashes[-1], "WORKTREE")
    assert repo.state() == before

    repo.write({"python/toy/fresh.py": kernel(factor=3)})
    command = row["reproduce"].replace("…", str(repo.root))
    assert "wrong  ops.Double" in bench(*shlex.split(command), status=1)


def test_a_full_build_goes_through_the_projects_own_backend(tracked):
    bench, repo = tracked
    backend = f"""
        import pathlib, zipfile
        FIELDS = ["Metadata-Version: 2.1", "Name: toy", "Version: 1"]
        def build_wheel(folder, *_, **__):
            with zipfile.ZipFile(f"{{folder}}/toy-1-py3-none-any.whl", "w") as wheel:
                wheel.writestr("toy/ops.py", pathlib.Path("../generated.txt").read_text())
                wheel.writestr("sitecustomize.py", {LEAN_TORCH!r})
                wheel.writestr("toy-1.dist-info/METADATA", "\\n".join(FIELDS))
                wheel.writestr("toy-1.dist-info/WHEEL", "Wheel-Version: 1.0")
                wheel.writestr("toy-1.dist-info/RECORD", "")
            return "toy-1-py3-none-any.whl"
    """
    settings = """
        [build-system]
        requires = ["torch==0.1"]
        build-backend = "backend"
        backend-path = ["."]
    """
    files = {"python/backend.py": backend, "python/pyproject.toml": settings}
    commit = repo.commit("Build", {**files, "generated.txt": kernel(factor=7)})
    output = bench("kernreg", "run", "toy", "HEAD", "--repo", repo.root, "--build", "full")
    assert f"kernreg run toy-commits {commit[:8]} --force" in output
    assert "--build full" in output
    (record,) = bench.records("toy-commits", build="full").values()
    assert measured(record, "Double.time_call").outcome is Outcome.WRONG


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run toy --repo ~nobody-at-all/x HEAD", "Cannot read a git repository at"),
        ("run toy --repo file:///nowhere", "Cannot clone file:///nowhere"),
        ("run toy HEAD..HEAD --repo REPO", "holds no commit"),
        ("run toy WORKTREE --repo REPO", "Uncommitted changes are not stored"),
        ("run toy --repo REPO --build wheel", "of a commit must be source or full"),
        ("run toy --build full", "of a release must be wheel or source"),
        ("compare toy HEAD --repo REPO", "uncommitted changes, add --measure"),
        ("compare toy 1.0 --measure", "Name a second version"),
        ("compare toy-commits HEAD v9", "have no 'v9'"),
    ],
)
def test_a_mistake_gets_one_message(tracked, arguments, message):
    bench, repo = tracked
    words = [repo.root if word == "REPO" else word for word in arguments.split()]
    assert message in bench("kernreg", *words, status=2).splitlines()[-1]
