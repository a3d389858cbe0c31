"""A dependency as the tracked library, with the workloads of a library that stands on it."""

import shutil
import sys

import pytest

import stacks
from kernreg.config import scaffold
from kernreg.config.library import Library
from repos import Repo
from stacks import library

BORROW = 'format = 1\n[borrow.toy]\nat = "1.0"\nmodules = ["ops"]\n'
QUICKLY = ("-b", "time_call")


@pytest.fixture
def bench(tmp_path):
    """helper has no workload of its own. Its second release slows toy 1.0, and not toy 1.1."""
    bench = stacks.workspace(tmp_path, {"1.0": library("helper.VERSION == 2"), "1.1": library()})
    folder = shutil.copytree(tmp_path / "benchmarks/toy", tmp_path / "benchmarks/helper")
    (folder / "workloads/ops.py").unlink()
    (folder / "releases.txt").write_text("1.0 2026-01-01\n2.0 2026-01-02\n")
    config = folder / "asv.conf.json"
    config.write_text(config.read_text().replace("toy", "helper"))
    borrow(bench, BORROW)
    return bench


def borrow(bench, settings):
    (bench.root / "benchmarks/helper/library.toml").write_text(settings)


@pytest.mark.slow
def test_a_release_of_the_dependency_is_found_and_is_not_its_own_confounder(bench):
    bench("kernreg", "run", "helper", "--no-publish", *QUICKLY)
    (row,) = bench.json("kernreg", "regressions", "helper", "--format", "json", status=1)
    assert (row["benchmark"], row["after"]) == ("toy.ops.Double.time_call", "2.0")
    assert row["conditions"] == {}
    (result,) = bench.records("helper")["2.0"].measurements.values()
    assert result.conditions.versions["toy"] == "1.0"

    said = bench("kernreg", "explain", "helper", "1.0", "2.0", "-o", "out", status=1)
    assert "helper==2.0 toy==1.0" in said
    install = ("install", "-q", "--no-deps", "--target", "site", "toy==1.0", "helper", "other")
    bench(sys.executable, "-m", "pip", *install)
    assert "wall time" in bench(sys.executable, "out/reproduce.py", PYTHONPATH="site")

    # Other kernels start another history, and the old one stays stored.
    borrow(bench, BORROW.replace("1.0", "1.1"))
    assert "2 of 2 releases" in bench("kernreg", "run", "helper", "--no-publish", *QUICKLY)
    assert bench.json("kernreg", "regressions", "helper", "--format", "json") == []


@pytest.mark.real
def test_stock_asv_runs_borrowed_workloads(bench):
    bench.edit("processes = 3", "processes = 1")
    bench("asv", "run", "--config", "benchmarks/helper/asv.conf.json", "HEAD^!", *QUICKLY)
    (result,) = bench.records("helper")["2.0"].measurements.values()
    assert result.value > stacks.SLOW


def test_a_users_own_kernels_are_borrowed_at_a_commit(bench, tmp_path):
    repo = Repo.create(tmp_path / "repo")
    kept = repo.commit("The kernel", library("helper.VERSION == 2"))
    repo.commit("Another", library())
    own = f'releases = false\nrepo.url = "{repo.root}"\nsource.copy = {{toy = "toy"}}\nrequires'
    bench.edit("requires", own, "library.toml")
    borrow(bench, f'format = 1\n[borrow.toy]\nat = "{kept}"')
    said = bench("kernreg", "bisect", "helper", "1.0", "2.0", *QUICKLY, status=1)
    assert "toy.ops.Double" in said
    assert "holds no repository" in bench("kernreg", "bundle", "helper", status=2)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"1.0"', '"HEAD"', "a version, or the full hash"),
        ('"1.0"', '"7"', "change [borrow]"),
        ('"ops"', '"opps"', "ops"),
        ("borrow.toy", "borrow.toys", "no other library 'toys'"),
        ("borrow.toy", "borrow.helper", "no other library 'helper'"),
        ("modules", "module", "modules"),
    ],
)
def test_a_mistake_is_named(bench, old, new, words):
    borrow(bench, BORROW.replace(old, new))
    assert words in bench("kernreg", "run", "helper", *QUICKLY, status=2)


def test_the_lender_is_no_dependency_to_replace(bench):
    assert "[borrow]" in bench("kernreg", "run", "helper", "--with", "toy==1.1", status=2)


def test_a_requirement_of_the_lenders_may_be_left_out(bench):
    borrow(bench, f'{BORROW}without = ["Other"]')
    needs = Library.load(bench.root / "benchmarks/helper").requirements(None)
    assert [need.name for need in needs] == ["helper"]


def test_init_brings_the_lender_along():
    assert {"benchmarks/triton/library.toml", "benchmarks/sglang/library.toml"} <= {
        *scaffold.built_in("triton")
    }
