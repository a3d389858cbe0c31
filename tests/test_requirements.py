"""A version gets what it declares and cannot do without, and is never blamed for what it lacks."""

import pytest

import stacks
from repos import WORKLOADS, Repo
from support import Bench, make_wheel, measured

SETTINGS = """
    releases = false
    requires = ["helper==1.0"]
    [repo]
    url = "../../../repo"
    [source.copy]
    "toy" = "toy"
"""


def importing(line):
    return {"toy/__init__.py": "", "toy/ops.py": f"{line}\ndef double(x): return x * 2\n"}


def project(*needs):
    return {"pyproject.toml": f"[project]\nname = 'toy'\ndependencies = {list(needs)}"}


@pytest.fixture
def bench(tmp_path):
    bench = Bench.with_toy(tmp_path / "workspace", WORKLOADS, {}, SETTINGS)
    bench.env["CUDA_VISIBLE_DEVICES"] = ""
    stacks.dependency(bench, "helper", 1)
    stacks.dependency(bench, "helper", 2, files={"helper.py": "NEW = 1"})
    make_wheel(bench.root / "wheels", "vendor_cutlass_dsl", "4.0", {"cutlass.py": ""})
    make_wheel(bench.root / "wheels", "pillowcase", "1.0", {"PIC.py": ""})
    return bench


@pytest.mark.slow
def test_each_commit_gets_what_it_needs_and_no_more(bench, tmp_path):
    repo = Repo.create(tmp_path / "repo")
    listed = (
        "\ufeff# of the wheel\r\n--pre\r\nVendor-Cutlass-DSL>=4  # norms\r\nunused\r\ntorch==1\r\n"
    )
    for files in (
        importing("import helper") | {"requirements.txt": "unused"},
        importing("import cutlass") | {"requirements.txt": listed},
        importing("from helper import NEW") | project("helper>=2"),
        importing("import PIC") | project("pillowcase"),
        importing("import unobtainable") | project("unobtainable"),
        importing("from helper import NEWER") | project("helper>=3"),
        importing("import undeclared") | project(),
    ):
        repo.commit("Change", files)
    bench("kernreg", "run", "toy", "HEAD~9..HEAD", "--no-publish", status=2)
    times = [measured(bench.records()[each[:8]], "Double.time_call") for each in repo.hashes]
    assert [each.outcome for each in times] == ["ok"] * 4 + ["failed"] * 3
    assert [each.conditions.versions["helper"] for each in times[:3]] == ["1.0", "1.0", "2.0"]
    assert times[1].conditions.versions["Vendor-Cutlass-DSL"] == "4.0"
    for each, words in zip(times[4:], ("unobtainable", "helper>=3", "`requires`"), strict=True):
        assert (each.fault, words in each.reason) == ("machine", True), each.reason

    rows = bench.json("kernreg", "regressions", "--format", "json", status=2)
    assert {row["fault"] for row in rows if row["verdict"] == "failed"} == {"machine"}
    compare = ("kernreg", "compare", "toy", repo.hashes[0], "--measure", "-b", "error")
    bench(*compare, repo.hashes[1])
    assert "machine's fault" in bench(*compare, repo.hashes[5], status=2)


def test_a_suite_that_imports_its_library_is_listed_with_what_that_declares(bench, tmp_path):
    Repo.create(tmp_path / "repo").commit(
        "Start", importing("import cutlass") | project("vendor-cutlass-dsl")
    )
    (bench.root / "benchmarks/toy/workloads/ops.py").write_text(
        "import toy.ops\ndef track_one(): return 1"
    )
    assert "ops.track_one, 1 shape, can run" in bench("kernreg", "list")


@pytest.mark.parametrize(
    ("use", "declared", "fault"),
    [
        ("from torch import of_tomorrow", {"requirements.txt": "torch>=99"}, "machine"),
        ("import torch.of_tomorrow", project("torch>=99; python_version > '3'"), "machine"),
        ("import torch; torch.nn.of_tomorrow", project("Torch>=99"), "machine"),
        ("import torch; torch.misspelt", project("torch>=2"), "library"),
        ("import helper; helper.misspelt", project("torch>=99"), "library"),
    ],
)
def test_a_torch_that_a_commit_rules_out_is_not_its_fault(bench, tmp_path, use, declared, fault):
    repo = Repo.create(tmp_path / "repo")
    repo.commit("Start", importing(""))
    repo.commit("Change", {"toy/ops.py": f"def double(x): {use}"} | declared)
    bench("kernreg", "run", "toy", "HEAD", "--no-publish", status=2)
    failure = measured(bench.records()[repo.hashes[1][:8]], "Double.time_call")
    assert (failure.outcome, failure.fault) == ("failed", fault), failure.reason
    compare = ("kernreg", "compare", "toy", *repo.hashes, "--measure", "-b", "error")
    compared = " ".join(bench(*compare, status=2 if fault == "machine" else 1).split())
    for said in (failure.reason, compared):
        assert ("--with 'torch>=99'" in said) == (fault == "machine")
