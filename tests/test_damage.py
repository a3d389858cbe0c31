"""A file that cannot be read is named, is left as it is, and never gives status 0."""

import json
import random
from functools import cache

import pytest

from kernreg.cli.main import main
from kernreg.measure import discovery
from kernreg.model.measurement import Conditions, Kernel
from kernreg.results.store import Store
from stored import DEVICE, sampled
from support import SERIES, contents_of, release

READERS = (["regressions"], ["compare", "toy", "1", "3"], ["show", "toy"], ["list"], ["publish"])


def conflicted(text):
    return f"<<<<<<< HEAD\n{text}=======\n{text}>>>>>>> nightly\n"


def path_of(stored, version):
    return Store(stored.bench.root / "results/toy").path(release(version), SERIES)


def test_a_conflict_is_named_in_every_format_and_no_reader_changes_a_file(stored):
    stored.add({DEVICE: [1e-4, 1e-4, 1e-4]})
    path = path_of(stored, "3")
    path.write_text(conflicted(path.read_text()))
    before, cause = contents_of(path.parents[2]), f"{path.name}, line 1: it has git's conflict"

    for command in (*READERS, ["export", "all.zip"]):
        assert cause in stored(*command, status=2)
    for command in READERS[:2]:
        for style in ("table", "markdown", "json"):
            assert main([*command, "--format", style]) == 2
            report = stored.capsys.readouterr().out
            assert cause in report
            assert "nothing is worse" not in report
    for command in (["publish"], ["compare", "1", "2"], ["run", "1"]):
        assert cause in " ".join(stored.bench("asv", *command, status=1).split())
    for page in ("index", "kernreg/toy/index", "kernreg/toy/compare"):
        text = (stored.bench.root / f"html/{page}.html").read_text()
        assert f"{path.name}, line 1" in text
        assert "state fine" not in text
        assert str(stored.bench.root) not in text
    assert contents_of(path.parents[2]) == before


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text[:100],
        lambda text: "",
        lambda text: "[" * 100_000,
        lambda text: text.replace('"kernreg"', '"other"'),
        lambda text: text.replace('"library": "toy"', '"library": "other"'),
        lambda text: text.replace('"release": "2"', '"release": "1"'),
        lambda text: text.replace('"machine": "box", ', ""),
        lambda text: text.replace('"results": {', '"results": {"ops.W.time_more": [], '),
    ],
)
def test_the_other_files_are_still_judged_and_a_doubt_has_the_keys_of_a_case(stored, edit):
    stored.add({DEVICE: [1e-4, 1e-4, 2e-4]})
    path = path_of(stored, "2")
    path.write_text(edit(path.read_text()))
    doubt, case = stored.rows("regressions", status=2)
    assert path.name in doubt["doubt"]
    assert (case["verdict"], case["doubt"]) == ("worse", None)
    assert doubt.keys() == case.keys()


def test_a_link_to_nowhere_and_a_conflict_in_the_list_of_benchmarks_are_errors(stored):
    stored.add({DEVICE: [1e-4, 1e-4, 1e-4]})
    (link := path_of(stored, "2")).unlink()
    link.symlink_to("gone")
    for command in READERS:
        assert link.name in stored(*command, status=2)
    link.unlink()
    listed = link.parents[1] / "benchmarks.json"
    listed.write_text(conflicted(listed.read_text()))
    for command in READERS:
        assert "benchmarks.json, line 1" in stored(*command, status=2)
    assert "benchmarks.json" in stored.rows(*READERS[1], status=2)[0]["doubt"]


def test_a_run_leaves_a_damaged_file_alone_and_goes_on(measured_toy):
    toy, store = measured_toy, Store(measured_toy.root / "results/toy")
    toy.declare("processes = 1")
    damaged, absent = (
        store.path(r.revision, r.series) for r in map(toy.records().get, ("1.2", "1.3"))
    )
    damaged.write_text(text := conflicted(damaged.read_text()))
    absent.unlink()
    said = toy("kernreg", "run", "1.2,1.3", "-b", r"time_call\(8", status=2)
    assert said.count("conflict markers") == 1
    assert (damaged.read_text(), absent.exists()) == (text, True)


def test_asv_reads_nothing_without_a_machines_file_and_a_run_writes_it(measured_toy):
    (path,) = measured_toy.root.glob("results/toy/*/machine.json")
    whole = path.read_text()
    path.write_text("{")
    assert "machine.json is missing or damaged" in measured_toy("asv", "publish", status=1)
    assert path.read_text() == "{"
    measured_toy("kernreg", "run", "1.0")
    assert path.read_text() == whole


def test_one_librarys_mistake_costs_no_other_its_findings(measured_toy):
    toy = measured_toy
    (toy.root / "benchmarks/other").mkdir()
    (toy.root / "benchmarks/other/library.toml").write_text("format = 1\nfrist = '1'")
    for command in (["run", "toy", "1.3"], ["regressions"]):
        said = toy("kernreg", *command, status=2)
        assert said.index("1.0 → 1.3") < said.index("other/library.toml, line 2")
    assert "ops.Double, 2 shapes" in toy("kernreg", "list", status=2)
    assert "Wrote 5 records" in toy("kernreg", "export", "all.zip")
    page = (toy.root / "html/index.html").read_text()
    assert all(words in page for words in ("1.0 → 1.3", "library.toml, line 2"))


ODD = [None, True, "x", "", -1, 0, 1e308, 10**30, [], [[]], {}, {"x": {}}, "0001-01-01T00:00+14:00"]


def slots(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_whatever_reads_from_a_mangled_results_file_can_be_reported(stored, monkeypatch, seed):
    monkeypatch.setattr(discovery, "describe", cache(discovery.describe))
    fields = {"kernels": (Kernel("k", 1, 1e-4),), "percentiles": (1.0, 2.0, 3.0), "facts": {"a": 1}}
    fields["conditions"] = Conditions("wheel", {"torch": "2"}, {"A": "1"}, "cpu")
    stored.add({DEVICE: [sampled(each, **fields) for each in (1e-4, 1e-4, 2e-4)]})
    draw = random.Random(seed)
    paths = [*[path_of(stored, "3")] * 4, stored.bench.root / "results/toy/benchmarks.json"]
    for _ in range(100):
        whole = (path := draw.choice(paths)).read_text()
        parent, key = draw.choice(list(slots(document := json.loads(whole))))
        parent[key] = draw.choice(ODD)
        if draw.random() < 0.2:
            del parent[key]
        path.write_text(json.dumps(document))
        for command in (["regressions", "--format", "json"], *READERS[1:3]):
            assert main(command) in (0, 1, 2)
            assert "Traceback" not in (said := stored.capsys.readouterr().err), document
            assert all(len(line) < 1000 for line in said.splitlines())
        path.write_text(whole)
