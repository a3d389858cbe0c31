"""Commits on a GPU. With -s, each test prints how long it took."""

import textwrap
import time

import pytest
from packaging.version import Version
from test_gpu_compare import KERNEL, WORKLOADS

from kernreg.history.index import Index
from repos import Repo
from support import Bench

pytestmark = pytest.mark.gpu


def timed(bench, *command, **options):
    began = time.monotonic()
    output = bench(*command, **options)
    print(output, f"\n{command[1]} took {time.monotonic() - began:.0f} s")
    return output, time.monotonic() - began


@pytest.mark.alone
@pytest.mark.slow
def test_three_percent_is_bisected_among_32_commits(tmp_path):
    """From an empty cache, over all metrics, and with other code in each commit."""
    repo, culprit = Repo.create(tmp_path / "repo"), 21
    for number in range(32):
        text = textwrap.dedent(KERNEL.format(percent=3 * (number >= culprit)))
        repo.commit(f"Change {number}", {"toy.py": f"{text}# {number}\n"})
    settings = '[source.copy]\n"toy.py" = "toy.py"\n[params]\nblocks = [528]\nturns = [3200, 9600]'
    bench = Bench.with_toy(tmp_path / "workspace", WORKLOADS, {}, settings)
    command = ("kernreg", "bisect", "toy", "HEAD~31", "HEAD", "--repo", repo.root)
    output, seconds = timed(bench, *command, status=1)
    assert output.splitlines()[-1] == f"First bad commit: {repo.hashes[culprit]} Change {culprit}"
    assert "Kernel churn slowed" in output
    assert seconds < 300


@pytest.mark.alone
@pytest.mark.index
@pytest.mark.slow
def test_vllms_faster_awq_shows_between_two_commits(tmp_path):
    repo = Repo.create(tmp_path / "vllm")
    for version in ("0.34.0", "0.35.0"):
        repo.commit_archive(Index().source_archive("vllm", Version(version), tmp_path))
    bench = Bench.with_libraries(tmp_path / "workspace")
    command = ("kernreg", "run", "vllm", "HEAD~2..HEAD", "--repo", repo.root, "-b", r"awq\.Cuda\.")
    _, seconds = timed(bench, *command)
    (row,) = bench.json(
        *("kernreg", "compare", "vllm-commits", "HEAD^", "HEAD", "--format", "json"),
        *("-b", r"Cuda\.track_gpu_time\(18944, 4736\)"),
    )
    print(row["values"], row["ratio"])
    assert (row["verdict"], row["after"]) == ("better", repo.hashes[1])
    assert 1 / 3.6 < row["ratio"] < 1 / 2.7
    assert seconds / 2 < 60


def test_the_example_of_init_works_as_it_is_told(tmp_path):
    repo = Repo.create(tmp_path / "repo")
    repo.commit("Begin", {"mine/__init__.py": "", ".gitignore": "home"})
    bench = Bench(repo.root, {"PIP_NO_INDEX": "1"})
    bench("kernreg", "init")
    repo.commit("Track the kernels with kernreg")
    timed(bench, "kernreg", "run", "mine", "HEAD")
    (record,) = bench.records("mine").values()
    assert {each.outcome for each in record.measurements.values()} == {"ok"}

    path = repo.root / "benchmarks/mine/example_kernel.py"
    path.write_text(path.read_text().replace("num_warps=8", "num_warps=32"))
    command = ("kernreg", "compare", "mine", "HEAD", "--measure", "-b", "gpu_time")
    output, _ = timed(bench, *command, status=1)
    assert "Kernel rms_norm_kernel slowed" in output
