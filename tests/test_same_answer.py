"""The pages say what the commands say, also of results with gaps, doubts and errors."""

import html
import json
import re
import shutil
from dataclasses import replace

import pytest

from kernreg.model.measurement import Case, Outcome
from stored import DEVICE, HOST, problem, sampled
from support import SERIES

OTHER = Case("ops.Other.track_gpu_time", ("8",))
DOUBT = sampled(1.5e-3, 0.35)


def published(stored, page):
    stored("publish", status=0)
    return html.unescape((stored.bench.root / "html" / page).read_text())


def headline_on_front_page(stored):
    return re.search(r'(?s)<p class="headline">.*?</p>', published(stored, "index.html"))[0]


def comparisons(stored):
    """The state and the headline of each pair that the comparison page can show."""
    published(stored, "index.html")
    files = (stored.bench.root / "html/kernreg/toy/data").glob("*.js")
    pattern = r'"state":\["(\w+)","[^"]*"\],"headline":("[^"]*")'
    pairs = (pair for file in files for pair in re.findall(pattern, file.read_text()))
    return {(state, json.loads(headline)) for state, headline in pairs}


def test_a_headline_links_to_the_finding_that_it_names(stored):
    stored.add({DEVICE: [1e-3, 2e-3, None, None], OTHER: [1e-3, 1e-3, 1e-3, DOUBT]})
    assert "ops.Other perhaps" in stored("regressions", status=1).splitlines()[1]
    headline = headline_on_front_page(stored)
    assert "ops.Other perhaps" in headline
    assert re.findall(r"kernreg/toy/([\w.]+)\.html", headline) == ["ops.Other"]


def test_the_map_draws_a_doubt_for_as_long_as_it_lasts(stored):
    stored.add({DEVICE: [1e-3, DOUBT, DOUBT, DOUBT]})
    assert "still so in 4" in stored("regressions", status=2)
    cells = re.findall(r'<td class="(\w+)[^"]*" title', published(stored, "kernreg/toy/index.html"))
    assert cells == ["sound", "unsure", "unsure", "unsure"]


def test_a_comparison_whose_base_never_ran_is_not_known(stored):
    stored.add({DEVICE: [problem(Outcome.FAILED, provisional=True), 1e-3]})
    stored("compare", "toy", "1", "2", status=2)
    assert {state for state, _ in comparisons(stored)} == {"unknown"}


def test_a_comparison_rests_on_every_series_of_its_gpu(stored):
    stored.add({DEVICE: [1e-3, 1e-3]})
    stored.add({OTHER: [1e-3, 2e-3]}, replace(SERIES, python="3.13"))
    ((state, headline),) = comparisons(stored)
    assert state == "worse"
    assert headline in stored("compare", "toy", "1", "2", status=1)


def test_workloads_that_do_not_import_do_not_clear_a_broken_budget(stored):
    stored.add({HOST: [2.0, 2.0]})
    assert "over budget" in headline_on_front_page(stored)
    workloads = stored.bench.root / "benchmarks/toy/workloads/ops.py"
    workloads.write_text(f"import nothing_of_the_kind\n{workloads.read_text()}")
    assert "not known" in headline_on_front_page(stored)


@pytest.mark.parametrize("damaged", ["toy", "zoo"])
def test_one_librarys_damaged_file_leaves_the_others_answer(stored, damaged):
    root = stored.bench.root
    shutil.copytree(root / "benchmarks/toy", root / "benchmarks/zoo")
    for library in ("toy", "zoo"):
        stored.add({DEVICE: [1e-3, 1e-3]}, library=library)
    (root / "results" / damaged / "box/bad-x.json").write_text("{")
    states = dict(re.findall(r"(?m)^(\w+) 2 on box: (.*)", stored("regressions", status=2)))
    assert states == {"toy": "fine", "zoo": "fine"} | {damaged: "not known"}


def test_a_page_follows_the_engines_that_come_to_pin_its_library(stored):
    stored.add({DEVICE: [1e-3, 2e-3]})
    assert "engine pins" not in published(stored, "kernreg/toy/index.html")
    (engine := stored.bench.root / "benchmarks/engine").mkdir()
    (engine / "library.toml").write_text('format = 1\n[engine]\nkernels = ["toy"]\n')
    assert "engine pins" in published(stored, "kernreg/toy/index.html")
