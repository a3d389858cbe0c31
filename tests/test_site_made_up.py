"""The site of results that no library has given yet, in a browser."""

import csv
import json
import random
import re
import shlex
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from test_machine_code import launching

from browsing import compared, open_page, rows_of, verdicts
from evaluation.regressions.project import Project, long_project
from kernreg.errors import Fault
from kernreg.model.measurement import Case, Checked, Conditions, Disturbance, Kernel, Outcome
from stored import DEVICE, ERROR, HOST, MEMORY, WALL, noisy, problem, sampled
from support import SERIES, ok
from traces import FLASH, STEP, Traced, traced

MARKUP = """</script><img src=x onerror=alert(1)><b id="planted">&amp; $(id) 'a"""
FORMULA = '=HYPERLINK("x");@SUM(1)'
HOSTILE = FORMULA + MARKUP


def published(stored):
    stored("publish", status=0)
    return stored.bench.root / "html"


def assert_inert(page):
    assert page.locator("#planted, img[src=x]").count() == 0


def assert_no_formula(site):
    cells = [
        cell
        for path in site.rglob("*.csv")
        for separator in ",;"
        for row in csv.reader(path.read_text("utf-8-sig").splitlines(), delimiter=separator)
        for cell in row
    ]
    assert any("HYPERLINK" in cell for cell in cells)
    assert not [cell for cell in cells if cell.startswith(("=", "@"))]


def test_a_reason_parameter_or_kernel_with_markup_stays_text(page, stored):
    case, kernels = Case(DEVICE.benchmark, (HOSTILE,)), (Kernel(f"k<{MARKUP}>", 1, 1e-4),)
    series = replace(SERIES, machine={**SERIES.machine, "gpu": MARKUP})
    track = [sampled(1e-4, kernels=kernels), problem(Outcome.SKIPPED, HOSTILE)]
    stored.add({case: track, DEVICE: [1e-4, 1e-4]}, series)
    site = published(stored)

    for kind in ("index", "kernreg/toy/index", "kernreg/toy/compare", "kernreg/toy/ops.W"):
        open_page(page, site, f"{kind}.html")
        assert HOSTILE in page.locator("main").inner_text()
        assert_inert(page)
    assert kernels[0].name in page.locator(".kernels").text_content()
    assert f"n {HOSTILE}" in page.locator("[name=shape] option").all_text_contents()
    assert_no_formula(site)
    # asv shows a machine's fields as HTML.
    assert "<" not in json.loads((site / "toy/index.json").read_text())["machines"]["box"]["gpu"]


def test_an_engines_step_reads_as_tokens_per_second(page, tmp_path, monkeypatch, capsys):
    engine = Traced.create(tmp_path, monkeypatch, capsys)
    slowed = traced(STEP | {FLASH: 1812}, spread=0)
    engine.store(traced(STEP, spread=0), slowed, slowed)
    site = published(engine)
    pages = ("index.html", "compare.html?base=1&head=2", "engine.Decode.html?version=2")
    for address in pages:
        open_page(page, site, f"kernreg/toy/{address}")
        expect(page.locator("main")).to_contain_text("5,316 → 5,054 tokens/s")
    assert rows_of(page.locator(".kernels"))[1][0] == "FlashAttnFwdSm90"
    open_page(page, site, "kernreg/toy/engine.Decode.html?version=3")
    expect(page.locator("#step")).to_contain_text("6.33 ms, or 5,054 tokens/s")


def test_a_commits_subject_and_address_stay_text(page, stored, tmp_path):
    project = Project.write(tmp_path / "plain", [[(x, 0.01) for x in (1, 1, 2, 2)]], HOSTILE)
    config = json.loads(project.config.read_text()) | {"project": f"../{MARKUP}"}
    site = tmp_path / "plain/kernreg-html"
    for prefix, links in (("javascript:alert(1)//", 0), ("https://example.invalid/commit/", 2)):
        project.config.write_text(json.dumps(config | {"show_commit_url": prefix}))
        stored("publish", "--config", str(project.config), status=0)
        open_page(page, site, "index.html")
        assert_inert(page)
        page.get_by_role("link", name=MARKUP).click()
        expect(page.locator(".findings")).to_contain_text(HOSTILE)
        assert_inert(page)
        page.get_by_role("link", name=f"→ {project.commits[2][:8]}").last.click()
        expect(page.locator("#step h2")).to_contain_text(HOSTILE)
        assert_inert(page)
        assert page.locator("a[href*=':']").count() == links
    words = shlex.split(page.locator("pre").inner_text())
    assert words[:4] == ["asv", "continuous", *(commit[:8] for commit in project.commits[1:3])]
    assert words[-2:] == ["--config", "asv.conf.json"]
    assert_no_formula(site)


def test_skipped_failed_wrong_and_disturbed_points_have_their_reasons(page, stored):
    outcomes = [Outcome.SKIPPED, Outcome.SKIPPED, Outcome.FAILED, Outcome.WRONG]
    hot = sampled(1e-4, disturbances=(Disturbance.HEAT,))
    gaps = [problem(outcome, f"it is {outcome}") for outcome in outcomes]
    stored.add({DEVICE: [*gaps[:2], 1e-4, *gaps[2:], hot, None], HOST: [*6 * [0.1], 2.0]})
    open_page(page, published(stored), "kernreg/toy/ops.W.html?version=5")

    assert page.locator("#remarks li").all_inner_texts() == [
        "skipped on 1 to 2: it is skipped",
        "failed on 4: it is failed",
        "wrong on 5: it is wrong",
        "disturbed on 6: the GPU's temperature limit",
    ]
    assert page.locator("#chart .mark").all_text_contents() == ["∅", "∅", "!", "✕", "?"]
    assert page.locator("#chart .range").count() == 2
    cells = ["∅ skipped", "∅ skipped", "100 µs", "! failed", "✕ wrong", "? 0.0%"]
    assert rows_of(page.locator("#heatmap"))[1][1:] == cells
    expect(page.locator("#step")).to_contain_text("wrong, fixed by 6")

    page.get_by_label("Metric").select_option(label="host time")
    page.locator(".heatmap .worse").click()
    expect(page.locator("#step")).to_contain_text("Its budget is 1.00 s.")
    expect(page.locator("#chart .budget")).to_have_count(1)


@pytest.mark.parametrize(
    ("case", "track", "answer", "listed"),
    [
        (WALL, [1e-3, 1e-3], "Nothing is worse in 2 than in 1", None),
        (WALL, [1e-3, None], "Only toy 1 has results of 1 case", None),
        (WALL, [1e-3, sampled(2e-3, disturbances=(Disturbance.HEAT,))], "2 may be worse", "2.00×"),
        (
            WALL,
            [None, problem(Outcome.WRONG)],
            "2 is worse than 1: ops.W gives",
            "no result → wrong",
        ),
        (
            WALL,
            2 * [problem(Outcome.WRONG)],
            "2 is as bad as 1: ops.W gives wrong",
            "so before too",
        ),
        (HOST, [3.0, 1.5], "2 is as bad as 1: ops.W over budget", "over its budget of 1.00 s"),
    ],
)
def test_a_comparison_is_green_only_when_it_may_be(page, stored, case, track, answer, listed):
    stored.add({Case(DEVICE.benchmark, ("64",)): [1e-4, 1e-4], case: track})
    open_page(page, published(stored), "kernreg/toy/compare.html")
    assert answer in page.locator("#answer").inner_text()
    assert page.locator("#answer .fine").count() == answer.startswith("Nothing")
    assert not listed or listed in page.locator("#cases").inner_text()


def test_the_page_and_the_command_agree_on_any_results(page, stored):
    draw = random.Random(0)

    def result(usual):
        if draw.random() < 0.2:
            outcome = draw.choice([Outcome.SKIPPED, Outcome.FAILED, Outcome.WRONG])
            return problem(outcome, provisional=draw.random() < 0.5)
        value = usual * draw.choice([0, 1, 1, 1, 1.01, 1.03, 1.2, 1.7, 3])
        each = noisy(draw, value, draw.choice([0.001, 0.01, 0.1])) if value else ok(0.0)
        each = replace(each, checked=draw.choice(list(Checked)))
        return replace(each, disturbances=tuple(draw.sample(list(Disturbance), draw.randrange(2))))

    def recorded(case, each):
        if not each.samples or draw.random() < 0.2:
            return each
        if case == DEVICE:
            kernels = launching(1e-5, code=draw.choice("aab")).kernels
            conditions = Conditions(versions={"card": draw.choice("aab")})
            return replace(each, kernels=kernels, conditions=conditions)
        slowness, cpu = draw.choice([1, 1, 1.2, 1.7, 3]), draw.choice("aaab")
        if case == HOST:
            spread = draw.choice([0, 0.2])
            paces = [slowness * draw.lognormvariate(0, spread) for _ in each.samples]
            samples = tuple(pace * s for pace, s in zip(paces, each.samples, strict=True))
            each = replace(each, samples=samples, controls=tuple(1e-5 * pace for pace in paces))
        counts = {"synchronisations": 0, "launches": draw.choice([1, 1, 2])}
        return replace(each, counts=counts, conditions=Conditions(cpu=cpu))

    kinds = {DEVICE: 2e-5, HOST: 0.5, WALL: 5e-5, ERROR: 1e-3, MEMORY: 4096}
    stored.add(
        {
            Case(case.benchmark, (f"{n}{case.metric}",)): [
                recorded(case, result(usual)) for _ in range(5)
            ]
            for case, usual in kinds.items()
            for n in range(30)
        }
    )
    site, seen = published(stored), set()
    for base, head in ("12", "25", "34"):
        expected = verdicts(stored.rows("compare", "toy", base, head, status=1))
        open_page(page, site, f"kernreg/toy/compare.html?base={base}&head={head}")
        assert compared(page) == expected
        seen |= {verdict for *_, verdict in expected}
    assert len(seen) == 7

    open_page(page, site, "kernreg/toy/compare.html?base=4&head=3")
    assert "No verdict is published from 4 to 3" in page.locator(".headline").inner_text()
    assert {verdict for *_, verdict in compared(page)} == {"skipped"}


@pytest.mark.slow
def test_two_thousand_commits_stay_usable(page, stored, tmp_path):
    project, (step, *_) = long_project(tmp_path / "long", series=2)
    stored("publish", "--config", str(project.config), status=0)
    site, names = tmp_path / "long/kernreg-html", [commit[:8] for commit in project.commits]
    assert (site / "index.html").stat().st_size < 10_000
    open_page(page, site, "index.html")
    page.get_by_role("link", name=re.compile(rf"^bench.time_0 .* → {names[step]}")).click()

    expect(page.locator("#overview .mark.worse")).to_have_count(1)
    assert page.locator("#chart circle").count() == page.locator(".heatmap > tr > td").count() == 24
    assert page.locator("main :not(option)").count() < 500
    page.locator("#chart").press("End")
    expect(page.locator("#step h2")).to_contain_text(f"{names[-2]} → {names[-1]}")
    page.locator("#overview").click(position={"x": 65, "y": 40})
    expect(page.locator(".heatmap th").first).to_have_text(names[0])

    open_page(page, site, f"kernreg/made-up/compare.html?base={names[0]}&head={names[-1]}")
    assert ("bench.time_0", None, "worse") in compared(page)


def test_a_comparison_blames_no_version_for_a_retired_shape_or_a_workloads_mistake(page, stored):
    mistake = problem(Outcome.FAILED, fault=Fault.WORKLOAD)
    large = Case(DEVICE.benchmark, ("64",))
    stored.add(
        {DEVICE: [1e-4, 2e-4], large: [1e-4, mistake], Case(WALL.benchmark, ("64",)): [1, 1]}
    )
    stored.bench.edit("[8, 64]", "[64]")
    open_page(page, published(stored), "kernreg/toy/compare.html")
    assert "some cases could not be measured" in page.locator(".headline").inner_text()
    said = page.locator("#answer").inner_text()
    assert all(words in said for words in ("1 retired", "1 not measured, by the workload's"))
