"""`--with`, and asv's matrix: other dependencies than the host's, in series of their own."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

import stacks
from kernreg.environment.host import find_host
from kernreg.model.overrides import Overrides, Pin
from kernreg.results.store import Store
from repos import Repo
from stacks import QUICK, SLOW, library
from support import SERIES, make_wheel, measured

RUN = ("kernreg", "run", "toy", "--no-publish", "-b", "time_call")


@pytest.fixture
def bench(tmp_path):
    """Release 1.1 is slow with helper 2."""
    return stacks.workspace(tmp_path, {"1.0": library(), "1.1": library("helper.VERSION == 2")})


def by_stack(bench, name="toy"):
    """Return whether each result is slow, and the versions of its dependencies."""
    found = {}
    for record in Store(bench.root / "results" / name).records():
        each = measured(record, "Double.time_call")
        slow = each.value > (QUICK * SLOW) ** 0.5
        found[str(record.series.overrides), record.revision.label] = slow, each.conditions.versions
    return found


def test_each_stack_is_a_series_and_every_report_names_it(bench):
    bench(*RUN)
    assert "-cpu-with-helper-2.0" in bench(*RUN, "--with", "helper==2.0")
    assert "0 of 2 releases" in bench(*RUN, "--with", "HELPER == 2")
    results = by_stack(bench)
    assert len(results) == 4
    assert [key for key, (slow, _) in results.items() if slow] == [("helper==2.0", "1.1")]

    compare = ("kernreg", "compare", "toy", "1.0", "1.1")
    assert "helper" not in bench(*compare)
    said = bench(*compare, "--with", "helper>1", "--format", "markdown", status=1)
    assert "Stack: torch" in said
    assert "--with helper==2.0" in said
    (row,) = bench.json("kernreg", "regressions", "toy", "--format", "json", status=1)
    assert (row["stack"]["before"]["helper"], row["blame"]) == ("2.0", None)
    shown = bench("kernreg", "show", "toy", "--with", "helper==2")
    assert shown.count("On ") == shown.count("and helper 2.0.") == 1
    assert "--with chooses" in bench(*compare, "--with", "other==2", status=2)

    bench("kernreg", "export", "all.zip")
    assert "0 new or changed" in bench("kernreg", "merge", "all.zip")


def test_bisect_searches_on_the_stack_that_is_asked_for(bench):
    bisect = ("kernreg", "bisect", "toy", "1.0", "1.1", "-b", "time_call")
    assert "--with helper==2.0" in bench(*bisect, "--with", "helper==2.0", status=1)


@pytest.mark.real
@pytest.mark.slow
def test_stock_asv_runs_a_matrix(bench):
    bench.edit("processes = 3", "processes = 1")
    config = json.loads((bench.root / "asv.conf.json").read_text())
    config["matrix"] = {"req": {"helper": [None, "v2.0"], "pip+other": ""}}
    (bench.root / "asv.conf.json").write_text(json.dumps(config))
    bench("asv", "run", "HEAD^!", "-b", "time_call")
    results = {stack: slow for (stack, _), (slow, _) in by_stack(bench).items()}
    assert results == {"other==2.0": False, "helper==2.0 other==2.0": True}
    assert "0 of 1 release" in bench(*RUN, "1.1", "--with", "other==2", "--with", "helper==2")
    bench("asv", "publish")
    index = json.loads((bench.root / "html/toy/index.json").read_text())
    assert sorted(index["params"]["with"]) == sorted(results)

    config["matrix"] = {"env": {"A": "1"}}
    (bench.root / "asv.conf.json").write_text(json.dumps(config))
    assert "library.toml" in bench("asv", "run", status=1)
    (bench.root / "asv.conf.json").write_text(json.dumps(config | {"matrix": {"req": ["helper"]}}))
    assert "must have an object" in bench("asv", "run", status=1)


def test_pinned_gives_each_release_what_it_asks_for(bench):
    bench.edit("processes = 3", "processes = 1")
    for number, release in enumerate(("1.0", "1.1"), 1):
        stacks.dependency(bench, "triton", number)
        needs = ["never-installed", "torch", f"triton=={number}; sys_platform == 'linux'"]
        make_wheel(bench.root / "wheels", "toy", release, library(), needs)
    bench(*RUN, "--with", "Pinned")
    bench(*RUN, "1.1", "--with", "pinned", "--with", "triton==1.0")
    assert {key: versions["triton"] for key, (_, versions) in by_stack(bench).items()} == {
        ("pinned", "1.0"): "1.0",
        ("pinned", "1.1"): "2.0",
        ("pinned triton==1.0", "1.1"): "1.0",
    }


def test_a_range_keeps_its_version_along_a_history_and_is_recorded(bench):
    bench.edit("processes = 3", "processes = 1")
    stacks.dependency(bench, "helper", 3, ["deep"])
    stacks.dependency(bench, "deep", 1)
    bench(*RUN, "1.0", "--with", "helper==3")
    stacks.dependency(bench, "deep", 2)
    bench(*RUN, "1.0", "--with", "deep==2")
    bench(*RUN, "1.1", "--with", "helper==3")
    results = by_stack(bench)
    assert [results["helper==3", each][1]["deep"] for each in ("1.0", "1.1")] == ["1.0", "1.0"]

    stacks.dependency(bench, "helper", 4, ["deep >= 1.*.x ("])
    assert "helper" in bench(*RUN, "1.0", "--with", "helper==4", status=2)
    assert "has a wheel for the host" in bench("kernreg", "bundle", "--with", "helper==9", status=2)


def test_pinned_on_another_host_is_another_series(bench, monkeypatch):
    bench.edit("processes = 3", "processes = 1")
    bench(*RUN, "1.0", "--with", "pinned")
    host = find_host()
    other = replace(host, packages={**host.packages, "triton": "9"})
    monkeypatch.setattr("kernreg.environment.virtualenvs.find_host", lambda: other)
    assert "The stack differs" in bench(*RUN, "1.1", "--with", "pinned")
    assert len({record.series for record in bench.records().values()}) == 2


def test_a_reference_that_calls_the_library_is_not_shared_between_releases(bench):
    for release, factor in (("1.0", 2), ("1.1", 3)):
        files = library() | {"toy/__init__.py": f"FACTOR = {factor}"}
        make_wheel(bench.root / "wheels", "toy", release, files)
    bench.edit("self.x + self.x", 'self.x * __import__("toy").FACTOR')
    bench(*RUN, "--with", "pinned")
    outcomes = [measured(each, "Double.time_call").outcome for each in bench.records().values()]
    assert outcomes == ["ok", "wrong"]


def test_commits_take_a_dependency_and_their_own_pins(bench, tmp_path):
    bench.edit('==1.0"]', '==1.0"]\n[source.copy]\ntoy = "toy"', "library.toml")
    bench.edit("processes = 3", "processes = 1")
    repo = Repo.create(tmp_path / "repo")
    for number in (1, 2):
        stacks.dependency(bench, "triton", number)
        pins = {"pyproject.toml": f'[project]\ndependencies = ["triton=={number}"]'}
        repo.commit(f"Take triton {number}", library("helper.VERSION == 2") | pins)
    bench(*RUN, "--repo", repo.root, "--with", "pinned", "--with", "helper==2")
    results = by_stack(bench, "toy-commits").values()
    assert [(slow, each["triton"]) for slow, each in results] == [(True, "1.0"), (True, "2.0")]


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        (["helper==9"], "Cannot install helper 9"),
        (["helper>9"], "2.0, 1.0"),
        (["helper==2.0,<2"], "2.0, 1.0"),
        (["helper==1", "helper==2"], "cannot both"),
        (["Toy==1.0"], "not a dependency of toy"),
        (["helper=2"], "triton==3.7.1"),
        (["wheels/helper-2.0-py3-none-any.whl"], "PIP_FIND_LINKS"),
        (["helper @ file:///helper.whl"], "PIP_FIND_LINKS"),
        (["kernreg==1"], "another project"),
    ],
)
def test_a_mistake_is_named_and_stores_nothing(bench, asked, words):
    assert words in bench(*RUN, *(f"--with={each}" for each in asked), status=2)
    assert not Store(bench.root / "results/toy").paths()


NAMES = st.from_regex(r"[a-z]{1,30}(-[a-z0-9]{1,9})?", fullmatch=True)
VERSIONS = st.from_regex(r"([0-9]!)?[0-9]{1,3}(\.[0-9]){0,3}(rc1)?(\+cu13)?", fullmatch=True)


@given(st.lists(st.builds(Pin, NAMES, VERSIONS.map(Version)), max_size=12), st.booleans())
def test_overrides_survive_their_text_and_name_a_file(pins, pinned):
    overrides = Overrides.of(pins, pinned=pinned)
    assert Overrides.parse(str(overrides)) == overrides
    name = replace(SERIES, overrides=overrides).env_name
    assert len(name) < 120
    assert (name == SERIES.env_name) == (not overrides)
