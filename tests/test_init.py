"""`kernreg init` for a library of one's own, and the workflows that it writes."""

import json
import shutil

import pytest
import yaml

from kernreg.cli.main import main
from kernreg.config.library import Library
from repos import GIT_ENV, WORKLOADS, Repo, kernel
from support import BIN, LEAN_TORCH, Bench


@pytest.fixture
def project(tmp_path):
    repo = Repo.create(tmp_path / "My-Project")
    files = {"src/toy/__init__.py": "", "src/toy/ops.py": kernel(), "tests/__init__.py": ""}
    repo.commit("Begin", {**files, "benchmarks/mine.py": "", ".gitignore": "home"})
    return Bench(repo.root, {"CUDA_VISIBLE_DEVICES": "", "PIP_NO_INDEX": "1"}), repo


def test_a_repository_gets_its_own_package_tracked(project):
    bench, repo = project
    assert "kernreg run toy HEAD" in bench("kernreg", "init")
    assert '"src/toy" = "toy"' in (repo.root / "benchmarks/toy/library.toml").read_text()
    assert (repo.root / ".gitignore").read_text().startswith("home\n/.kernreg/\n")
    assert sorted(path.name for path in repo.root.glob("benchmarks/*")) == ["mine.py", "toy"]
    assert "example.RmsNorm, 2 shapes, cannot run: needs a GPU" in bench("kernreg", "list")
    assert "No problems found" in bench("asv", "check")
    assert "tracks toy already" in bench("kernreg", "init", status=2)


@pytest.mark.parametrize(
    ("files", "taken"),
    [
        (["src/aaa/__init__.py", "src/fast/__init__.py", "a.py"], ["src/fast", "src/aaa"]),
        (["kernels.py", "setup.py"], ["kernels.py"]),
        ([], []),
    ],
)
def test_all_of_a_project_is_taken_from_a_folder_in_it(tmp_path, files, taken):
    Repo.create(tmp_path).commit("Begin", dict.fromkeys(files, ""))
    assert main(["init", str(tmp_path / "perf"), "--library", "fast"]) == 0
    copy = Library.load(tmp_path / "perf/benchmarks/fast").source.copy
    assert list(copy) == [*taken, "perf/benchmarks/fast/example_kernel.py"]


def test_a_built_in_library_comes_alone(project):
    bench, repo = project
    assert "tracks the releases of vllm" in bench("kernreg", "init", "--library", "VLLM")
    assert bench("kernreg", "list").count("releases") == 1
    config = json.loads((repo.root / "asv.conf.json").read_text())
    assert (config["repo"], config["html_dir"]) == ("benchmarks/vllm/releases.txt", "html/vllm")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--library", "../up"], "cannot name a library"),
        (["--library", "a-commits"], "cannot name a library"),
        (["src", "--library", "toy", "--github"], "only at the top"),
        (["--github"], "kernreg-gate.yml already exists"),
        (["docs"], "html has other files"),
    ],
)
def test_a_refusal_writes_nothing(project, arguments, message):
    bench, repo = project
    repo.commit("Mine", {".github/workflows/kernreg-gate.yml": "mine", "docs/html/index.html": ""})
    assert message in bench("kernreg", "init", *arguments, status=2)
    assert not repo.git("status", "--porcelain")


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
def test_the_workflows_pass_actionlint(project):
    bench, _ = project
    bench("kernreg", "init", "--github")
    assert "Found 0 errors in 2 files" in bench("actionlint", "-verbose")


def test_the_pages_actions_are_past_their_deprecated_node(project):
    bench, _ = project
    bench("kernreg", "init", "--github")
    nightly = yaml.safe_load((bench.root / ".github/workflows/kernreg-nightly.yml").read_text())
    used = (step.get("uses", "") for job in nightly["jobs"].values() for step in job["steps"])
    majors = [int(each.partition("@v")[2]) for each in used if "pages" in each]
    assert len(majors) == 2
    assert min(majors) >= 5


class Runner:
    """Runs a workflow's own scripts as GitHub would, with a stand-in for `gh`."""

    def __init__(self, bench, name, temp):
        self.bench, self.temp = bench, temp
        text = (bench.root / f".github/workflows/kernreg-{name}.yml").read_text()
        jobs = yaml.safe_load(text)["jobs"].values()
        self.scripts = {s["name"]: s["run"] for job in jobs for s in job["steps"] if "run" in s}
        (temp / "kernreg").mkdir(parents=True)
        (temp / "kernreg/bin").symlink_to(BIN)
        (temp / "gh").write_text('#!/bin/sh\necho "$*" >>"$RUNNER_TEMP/calls"\necho "$COMMENTS"\n')
        (temp / "gh").chmod(0o755)

    def __call__(self, step, status=0, **env):
        env = {
            **GIT_ENV,
            **dict.fromkeys(["RUNNER_TEMP", "RUNNER_TOOL_CACHE"], str(self.temp)),
            "GITHUB_OUTPUT": str(self.temp / "output"),
            "GITHUB_STEP_SUMMARY": str(self.temp / "summary"),
            "PATH": f"{self.temp}:{self.bench.environ()['PATH']}",
            **env,
        }
        return self.bench("bash", "-eo", "pipefail", "-c", self.scripts[step], status=status, **env)

    def outputs(self):
        pairs = (line.split("=", 1) for line in (self.temp / "output").read_text().splitlines())
        return {name.upper(): value for name, value in pairs}


@pytest.fixture
def tracking(project):
    """The example gets a workload for the CPU beside it."""
    bench, repo = project
    bench("kernreg", "init", "--github")
    with (repo.root / "benchmarks/toy/library.toml").open("a") as settings:
        settings.write('"lean.py" = "sitecustomize.py"\n')
    repo.commit("Track it", {"benchmarks/toy/workloads/ops.py": WORKLOADS, "lean.py": LEAN_TORCH})
    return bench, repo


def test_the_gate_tells_a_regression_from_an_error(tracking, tmp_path):
    bench, repo = tracking
    step, comment = Runner(bench, "gate", tmp_path / "runner"), repo.root / "verdict.md"
    repo.commit("Get it wrong", {"src/toy/ops.py": kernel(factor=3)})
    step("Compare")
    step("Write the verdict", NUMBER="7", **step.outputs())
    assert comment.read_text().startswith("### kernreg: 1 open finding")
    assert "`git fetch origin pull/7/merge`" in comment.read_text()
    assert "`benchmarks/toy/acknowledged.toml`" in comment.read_text()
    assert "title=Regression" in step("Pass or fail", status=1, **step.outputs())
    assert not step("Pass or fail", **step.outputs() | {"STATUS": "0"})

    repo.commit("Mistype", {"benchmarks/toy/workloads/ops.py": "class"})
    step("Compare")
    step("Write the verdict", **step.outputs())
    assert "This is not a regression" in comment.read_text()
    assert "title=No verdict" in step("Pass or fail", status=2, **step.outputs())

    for comments in ("", "11\n12"):
        step("Post it", GITHUB_REPOSITORY="a/b", NUMBER="7", COMMENTS=comments)
    _, new, _, edited = (step.temp / "calls").read_text().splitlines()
    assert new.endswith("repos/a/b/issues/7/comments --field body=@verdict.md")
    assert "PATCH repos/a/b/issues/comments/12 " in edited


def test_a_pull_request_can_accept_its_own_slowdown(tracking, tmp_path):
    bench, repo = tracking
    step, base = Runner(bench, "gate", tmp_path / "runner"), repo.git("rev-parse", "HEAD")
    repo.git("checkout", "-b", "slower")
    for up_to, status in ((2, "1"), (100, "0")):
        entry = f'before = "{base[:8]}"\nup_to = {up_to}\nbench = "Double"\nnote = "n"'
        accepted = {"benchmarks/toy/acknowledged.toml": f"format = 1\n[[finding]]\n{entry}"}
        repo.git("reset", "--hard", base)
        repo.commit("Slow it", {"src/toy/ops.py": kernel(seconds=0.03), **accepted})
        step("Compare")
        assert step.outputs()["STATUS"] == status


@pytest.mark.slow
def test_the_nightly_run_measures_each_commit_once(tracking, tmp_path):
    bench, repo = tracking
    said = []
    repo.git("checkout", "-b", "dev")
    for night in ("one", "two"):
        clone = Bench(repo.clone(tmp_path / night).root, bench.env)
        step, env = (
            Runner(clone, "nightly", tmp_path / f"{night} runner"),
            {"RESULTS": "kept", "BRANCH": "dev"},
        )
        Repo(clone.root).git("remote", "set-head", "origin", "--delete")
        step("Restore the results", **env)
        said.append(step("Measure what is new"))
        step("Keep the results", **env)
        assert (clone.root / "html/index.html").exists()
        repo.commit("Get it wrong", {"src/toy/ops.py": kernel(factor=3)})
    assert "2 of 2 commits to measure" in said[0]
    assert "1 of 2 commits to measure" in said[1]
    assert repo.git("rev-list", "--count", "kept") == "2"
    step("Fail on an open regression", status=1)
    assert "wrong" in (step.temp / "summary").read_text()


@pytest.mark.parametrize(
    ("declared", "package", "name"),
    [
        ("Liger-Kernel", "liger_kernel", "liger_kernel"),
        ("fast.kernels", "fk", "fast_kernels"),
        ("flashinfer-python", "flashinfer", "flashinfer"),
        ("sglang-kernel", "sgl_kernel", "sgl-kernel"),
    ],
)
def test_a_library_is_named_after_its_pyproject(tmp_path, declared, package, name):
    files = {f"src/{package}/__init__.py": "", "benchmark/__init__.py": ""}
    files["pyproject.toml"] = f'\ufeff[project]\r\nname = "{declared}"\r\n'
    Repo.create(tmp_path).commit("Begin", files)
    assert main(["init", str(tmp_path)]) == 0
    assert "benchmark" not in Library.load(tmp_path / "benchmarks" / name).source.copy


def test_the_root_config_follows_only_when_its_library_is_gone(project):
    bench, repo = project
    config = repo.root / "asv.conf.json"
    bench("kernreg", "init", "--library", "first")
    assert "is left as it is" in bench("kernreg", "init", "--library", "second")
    assert json.loads(config.read_text())["project"] == "first"
    shutil.rmtree(repo.root / "benchmarks/first")
    bench("kernreg", "init")
    assert json.loads(config.read_text())["project"] == "toy"
    assert "No problems found" in bench("asv", "check")

    for mine in (f"// mine\n{config.read_text()}", "{ broken"):
        config.write_text(mine)
        shutil.rmtree(repo.root / "benchmarks/toy")
        assert "is left as it is" in bench("kernreg", "init")
        assert config.read_text() == mine
