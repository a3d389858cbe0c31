"""The main job with real diffusers wheels, from a kernreg installed outside the checkout."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from kernreg.model.measurement import Case, Outcome
from support import BIN, FROZEN, ROOT, Bench

pytestmark = [pytest.mark.index, pytest.mark.real, pytest.mark.slow]

SMALL = "flux.SmallRandomWeights"


def run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


def as_wheel(source):
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", source / "dist", source)
    return next(source.glob("dist/*.whl"))


def as_git_url(source):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Test"]):
        run("git", *command, cwd=source)
    return f"git+{source.as_uri()}"


def installed(folder, package):
    """A new workspace, driven by a kernreg whose source is gone."""
    source = folder / "source"
    ignored = shutil.ignore_patterns(".*", "html", "kernreg-bundle")
    shutil.copytree(ROOT, source, ignore=ignored)
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    python, quick = folder / "venv/bin/python", ("--quiet", "--no-compile")
    run(sys.executable, "-m", "pip", "--python", python, "install", *quick, package(source))
    shutil.rmtree(source)
    Bench(folder)(python.with_name("kernreg"), "init", "workspace")
    path = os.pathsep.join(map(str, [python.parent, BIN, os.environ["PATH"]]))
    return Bench(folder / "workspace", {"CUDA_VISIBLE_DEVICES": "", "PATH": path})


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return installed(tmp_path_factory.mktemp("from-wheel"), as_wheel)


def test_an_install_from_git_has_all_that_the_wheel_has(bench, tmp_path):
    def contents(workspace):
        package = next(workspace.root.parent.glob("venv/lib/*/site-packages/kernreg"))
        files = (path for path in package.rglob("*") if path.is_file() and path.suffix != ".pyc")
        return {path.relative_to(package): path.read_bytes() for path in files}

    from_git = installed(tmp_path, as_git_url)
    assert contents(from_git) == contents(bench)
    assert "flux.SmallRandomWeights, 1 shape, can run" in from_git("kernreg", "list", "diffusers")


def test_publishing_needs_neither_torch_nor_a_library(bench, tmp_path):
    own = Bench(tmp_path, {**bench.env, "PIP_NO_INDEX": "1"})
    assert "No module named 'torch'" in own.start("python", "-c", "import torch").communicate()[0]
    own("kernreg", "init")
    shutil.copytree(FROZEN / "results", tmp_path / "results", dirs_exist_ok=True)
    assert "do not import" not in own("kernreg", "publish")
    assert "RTX 4090" in (tmp_path / "html/kernreg/tables.html").read_text()
    assert not (tmp_path / ".kernreg").exists()


def test_the_docs_example_and_the_newest_release(bench):
    page = (ROOT / "docs/workloads.md").read_text()
    example, commands, *_ = re.findall(r"```\w[\w ]*\n(.*?)```", page, re.DOTALL)
    saved = bench.root / re.search(r"`(benchmarks/\S+\.py)`", page)[1]
    saved.write_text(f"{example}\nRmsNorm.processes = 1  # each imports diffusers")
    *_, shown = (bench(*shlex.split(command)) for command in commands.splitlines())
    saved.unlink()
    assert re.search(r"4096 +[\d.]+ [mµ]s", shown)

    bench("asv", "run", "0.43.0", "--quick", "-b", "Small.*track_error")
    results = bench.records("diffusers")["0.43.0"].measurements
    assert 0 < results[Case(f"{SMALL}.track_error", ("4",))].value < 1e-5


def test_the_main_job_on_an_old_release(bench):
    version = "0.30.3"
    with (bench.root / "benchmarks/diffusers/workloads/flux.py").open("a") as workloads:
        workloads.write("SmallRandomWeights.processes = 2  # each imports diffusers\n")
    assert "SmallRandomWeights(4)" in bench("kernreg", "run", version)
    assert (bench.root / "html/diffusers/index.json").exists()
    results = bench.records("diffusers")[version].measurements
    assert len(results[Case(f"{SMALL}.time_image", ("4",))].samples) == 2
    assert 0 < results[Case(f"{SMALL}.track_error", ("4",))].value < 1e-5

    # A slip in the real library, which changes no shape and raises nothing.
    (scheduler,) = bench.root.glob(
        f".kernreg/*/*/*{version}*/*/*/scheduling_flow_match_euler_discrete.py"
    )
    text = scheduler.read_text()
    scheduler.write_text(text.replace("prev_sample = sample + ", "prev_sample = sample + 0.99 * "))
    bench("asv", "run", version, "--quick", "-b", "Small.*time_image", status=2)
    results = bench.records("diffusers")[version].measurements
    assert results[Case(f"{SMALL}.time_image", ("4",))].outcome is Outcome.WRONG
