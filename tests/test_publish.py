"""What `kernreg publish` says and writes, as far as it takes no browser."""

import csv
import html
import io
import re
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernreg.model.measurement import Case, Conditions, Kernel, Outcome
from kernreg.report.table import Cell, Table
from kernreg.site.addresses import slug
from kernreg.site.spreadsheets import write_table
from kernreg.text import printable
from stored import DEVICE, HOST, MEMORY, problem, sampled
from support import SERIES

SKIP, FAIL, WRONG = (problem(Outcome(name)) for name in ("skipped", "failed", "wrong"))


def launching(*names, each=1e-4, **fields):
    kernels = tuple(Kernel(name, 1, each) for name in names)
    return sampled(each * len(names), kernels=kernels, **fields)


def with_torch(value, version):
    return sampled(value, conditions=Conditions(versions={"torch": version}))


def text_of(stored, page="index.html"):
    stored("publish", status=0)
    markup = (stored.bench.root / "html" / page).read_text()
    return " ".join(html.unescape(re.sub("<[^>]*>", "", markup)).split())


@pytest.mark.parametrize(
    ("case", "track", "pattern"),
    [
        (DEVICE, [1e-4, 2e-4, 1e-4], r"Fixed 1 ops.W 2.00× slower \(1 → 2, fixed in 3"),
        (DEVICE, [1e-4, None, 2e-4, None, 1e-4], r"slower \(1 → 3, .* fix came between 3 and 5"),
        (DEVICE, [launching("a"), launching("a", "b")], "Open 1 .* Cause: an extra kernel is"),
        (DEVICE, [launching("a", "b"), launching("a")], "Better 1 .* Cause: a kernel is no"),
        (DEVICE, [with_torch(1e-4, "1"), with_torch(1.05e-4, "2")], "Open 1 .* Cause: torch chan"),
        (DEVICE, [1e-4, 4e-4, 4e-4, 1.2e-4], "worse ops.W 4.00× slower .* now 1.20× in 4"),
        (DEVICE, [1e-4, 2e-4, 2e-4, 3e-4], "worse ops.W 2.00× slower .* now 3.00× in 4"),
        (DEVICE, [WRONG, WRONG], r"gives wrong output \(from 1 on.* Cause: a reason"),
        (DEVICE, [1e-4, SKIP], r"no longer runs \(1 → 2\) Cause: a reason"),
        (MEMORY, [0.0, 4096], r"ops.W higher \(peak memory\)"),
        (HOST, [0.99, 1.0], "over budget .* host time 1.00 s, with a budget of 1.00 s"),
        (DEVICE, [FAIL, FAIL], r"ops.W fails \(from 1 on.* Cause: a reason"),
        (DEVICE, [SKIP, 1e-4], "not known .*nothing to compare"),
        (DEVICE, [1e-4, 1e-4], "toy 2 on box fine .* 1 of 2 shapes.* Not measured: 18 newer rel"),
    ],
)
def test_a_librarys_page_says_no_more_than_was_measured(stored, case, track, pattern):
    stored.add({case: track})
    assert re.search(pattern, text_of(stored, "kernreg/toy/index.html"))


def test_machines_are_never_mixed_and_an_acknowledged_finding_is_not_open(stored):
    stored.add({DEVICE: [1e-4, 2e-4]})
    stored.add({DEVICE: [3e-4, 3e-4]}, replace(SERIES, machine={"machine": "other"}))
    (stored.bench.root / "benchmarks/toy/acknowledged.toml").write_text(
        'format = 1\n[[finding]]\nafter = "2"\nbench = "W"\nnote = "we know"'
    )
    box, other = text_of(stored, "kernreg/toy/index.html").rsplit("toy 2 on other fine", 1)
    assert re.search("toy 2 on box fine .* Acknowledged 1 .* acknowledged: we know", box)
    assert "Acknowledged" not in other


def test_a_gain_in_one_shape_hides_no_regression_on_the_map(stored):
    stored.add(
        {DEVICE: [1e-4, 1.3e-4, 1.3e-4], Case(DEVICE.benchmark, ("64",)): [9e-4, 9e-4, 1e-4]}
    )
    stored("publish", status=0)
    markup = (stored.bench.root / "html/kernreg/toy/index.html").read_text()
    assert re.findall(r'<td class="(\w+)[^>]* title', markup) == ["sound", "worse", "worse"]


def test_a_sites_address_makes_its_feed_absolute_and_its_404_page_whole(stored, monkeypatch):
    stored.add({DEVICE: [1e-4, 2e-4]})
    site = stored.bench.root / "html"
    stored("publish", status=0)
    monkeypatch.setenv("KERNREG_SITE_URL", "https://me:secret@example.org/my/site")
    stored("publish", status=0)
    links = ElementTree.parse(site / "findings.atom").findall(".//{*}link")
    assert [(link.get("rel"), link.get("href").partition("?")[0]) for link in links] == [
        (None, "https://example.org/my/site/index.html"),
        ("self", "https://example.org/my/site/findings.atom"),
        (None, "https://example.org/my/site/kernreg/toy/ops.W.html"),
    ]
    assert 'href="/my/site/kernreg/toy/index.html"' in (site / "404.html").read_text()

    (site / "404.html").write_text("my own")
    stored("publish", status=0)
    assert (site / "404.html").read_text() == "my own"
    monkeypatch.setenv("KERNREG_SITE_URL", "example.org")
    assert "KERNREG_SITE_URL must be" in stored("publish", status=2)


def test_a_workload_opens_on_the_machine_that_ran_it(stored):
    stored.add({DEVICE: [SKIP] * 3})
    stored.add({DEVICE: [1e-4] * 2}, replace(SERIES, machine={"machine": "other"}))
    stored("publish", status=0)
    assert (
        "<option selected>other<" in (stored.bench.root / "html/kernreg/toy/ops.W.html").read_text()
    )


def test_what_another_case_measured_is_not_claimed_for_this_one(stored):
    other = Case("ops.Other.time_call", ("8",))
    gappy = [1e-4, 2e-4, None, None, 1e-4, None]
    stored.add({DEVICE: gappy, MEMORY: [4096] * 6, other: [1e-4] * 6})
    said = text_of(stored, "kernreg/toy/index.html")
    assert "Not measured on 6: 1 shape of ops.W" in said
    assert "ops.W not known" in said
    assert "the fix came between 2 and 5" in said


def test_a_release_that_asv_cannot_place_costs_only_asvs_graphs(stored):
    stored.add({DEVICE: [1e-4, 2e-4]}, first=20)
    assert "asv's graphs of toy are left out" in stored("publish", status=0)
    said = text_of(stored, "kernreg/toy/index.html")
    assert "slower (20 → 21" in said
    assert "asv's graphs" not in said


def test_a_budget_is_set_beside_the_newest_result(stored):
    stored.add({HOST: [0.5, 0.5], Case(HOST.benchmark, ("64",)): [0.5, 1.5]})
    said = text_of(stored, "kernreg/tables.html")
    assert re.search(r"n 81.00 s2.*500 mswithin budget .*n 641.00 s2.*1.50 sover budget", said)


def test_publishing_goes_on_without_workloads_and_installs_nothing(stored):
    stored.add({DEVICE: [1e-4, 2e-4]})
    (stored.bench.root / "benchmarks/toy/workloads/ops.py").write_text("import toy")
    assert "lack titles, budgets and tables" in stored("publish", status=0)
    assert re.search("2.00× slower.*No budget was checked", text_of(stored))
    assert not (stored.bench.root / ".kernreg").exists()


def test_publishing_lists_workloads_with_the_installation_of_the_last_run(toy):
    toy.edit("import torch", "import torch, toy")
    toy("kernreg", "run", "toy", "1.0", "-b", r"time_call\(8", "--no-publish")
    assert "lack titles" not in toy("kernreg", "publish")
    (file,) = toy.root.glob(".kernreg/made-by-kernreg/scratch/listed-*.json")
    sound = file.read_text()
    for damaged in (sound[:-9], sound.replace('"format": 1', '"format": 2'), "[]"):
        file.write_text(damaged)
        shutil.rmtree(toy.root / "html")  # or the pages would be left as they are
        assert "lack titles" in toy("kernreg", "publish")


def test_a_refused_publication_leaves_the_last_one_and_the_next_leaves_nothing_stale(stored):
    stored.add({DEVICE: [1e-4, 2e-4]})
    site, peaks = stored.bench.root / "html", stored.bench.root / "results/peaks.json"
    stored("publish", status=0)
    first = set(site.glob("kernreg/toy/data/*"))
    stored.add({DEVICE: [1e-4]}, first=3)
    peaks.write_text('{"format": 1, "bytes_per_second": {"box": 0}}')
    assert "peaks.json is damaged" in stored("publish", status=2)
    assert set(site.glob("kernreg/toy/data/*")) == first
    peaks.unlink()
    stored("publish", status=0)
    assert first - set(site.glob("kernreg/toy/data/*"))
    assert sorted(path.name for path in site.iterdir()) == [
        "404.html",
        "findings.atom",
        "index.html",
        "kernreg",
        "toy",
    ]


@given(st.text("=+-@;, \t\r\n\"'1.ea"))
def test_no_cell_is_a_formula_and_no_text_is_lost(text):
    file = io.StringIO()
    write_table(file, Table("", [{"name": Cell(text), "time": Cell.amount(-1.5, "s")}]))
    (row,) = csv.DictReader(io.StringIO(file.getvalue().removeprefix("\ufeff")))
    assert (row["time (s)"], row["format"]) == ("-1.5", "1")
    assert row["name"].replace("'", "") == printable(text).replace("'", "")
    if row["name"].lstrip().startswith(("=", "+", "-", "@")):
        assert float(row["name"]) <= 0


@given(st.text(), st.text())
def test_each_name_has_a_plain_file_name_of_its_own(one, other):
    assert re.fullmatch(r"[A-Za-z0-9-][\w.-]{,100}", slug(one), re.ASCII)
    assert (slug(one) == slug(other)) == (one == other)


def test_a_blank_or_failed_cell_moves_no_column_of_a_csv():
    rows = [
        {"n": Cell("8"), "a": Cell(""), "b": Cell.amount(2.0, "s")},
        {"n": Cell("64"), "a": Cell.amount(1.0, "s"), "b": Cell("failed")},
    ]
    write_table(file := io.StringIO(), Table("", rows, about={"n": "8", "k": "128"}))
    assert file.getvalue().removeprefix("\ufeff").splitlines() == [
        "n,a (s),b (s),b,k,format",
        "8,,2.0,,128,1",
        "64,1.0,,failed,128,1",
    ]


def test_a_tie_has_no_winner_and_a_csv_has_the_fixed_parameters(stored):
    stored.add({DEVICE: [1.01e-4], Case("ops.Other.track_gpu_time", ("8",)): [1e-4]})
    stored.bench.edit("budgets = [", "operation = 'norm'; budgets = [")
    said = text_of(stored, "kernreg/tables.html")
    assert re.search(r"Of 1 shape, toy 1 \(ops.\w+\) and toy 1 \(ops.\w+\) tie on 1", said)
    assert "is fastest on" not in said
    (path,) = stored.bench.root.glob("html/kernreg/tables/norm*.csv")
    (row,) = csv.DictReader(path.read_text("utf-8-sig").splitlines())
    assert row["n"] == "8"
