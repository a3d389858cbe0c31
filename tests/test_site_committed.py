"""Reading the site of the frozen results in a browser, on a desktop and on a phone."""

import csv
import re
import shutil
import signal
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect
from two_machines import H200

from browsing import compared, open_page, rows_of
from kernreg.model.measurement import Case
from kernreg.results.peaks import read_peaks
from stored import DEVICE, HOST
from support import FROZEN, SERIES, Bench

pytestmark = pytest.mark.index

PEAKS = read_peaks(FROZEN / "results/peaks.json")["NVIDIA-H200"]
DECODE = "kernreg/flashinfer/decode.Paged.html"
KINDS = ["index.html", "kernreg/tables.html", "kernreg/vllm/index.html"]
KINDS += ["kernreg/vllm/compare.html", "kernreg/vllm/awq.CudaGrouped.html"]
KINDS += ["kernreg/toy/engine.Decode.html"]


@pytest.fixture
def site(two_machines):
    return two_machines.root / "html"


@pytest.fixture(params=[1200, 360], ids=["desk", "phone"])
def screen(request, page):
    page.set_viewport_size({"width": request.param, "height": 740})
    return page


@pytest.fixture(params=["from disk", "under a sub-path"])
def address(request, site):
    if request.param == "from disk":
        yield site.as_uri()
        return
    handler = partial(SimpleHTTPRequestHandler, directory=site.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/html"
        server.shutdown()


def test_from_the_front_page_to_a_regression_its_kernels_and_asvs_graph(page, address):
    page.goto(f"{address}/index.html?machine={H200}")
    page.get_by_role("link", name="flashinfer", exact=True).click()
    sentence = r"paged decode up to 13\.\d× slower.* \(0\.5\.3 → 0\.6\.0, fixed in 0\.6\.4"
    page.get_by_role("link", name=re.compile(sentence)).click()

    expect(page.locator("#step h2")).to_contain_text("0.5.3 → 0.6.0")
    launches = rows_of(page.get_by_role("region", name="Kernels, by how far"))
    assert [[cell.splitlines()[0] for cell in row[:3]] for row in launches[:3]] == [
        ["Kernel", "0.5.3", "0.6.0"],
        ["PrefillWithKVCacheKernel", "not launched", "222 µs"],
        ["BatchPrefillWithPagedKVCacheKernel", "12.0 µs", "not launched"],
    ]
    expect(page.locator("#chart .mark").first).to_have_text(re.compile(r"▲ 13\.\d×"))
    assert page.locator(".heatmap .worse.severe").count() == 4
    diff = "https://github.com/flashinfer-ai/flashinfer/compare/v0.5.3...v0.6.0"
    expect(page.get_by_role("link", name="Diff from 0.5.3")).to_have_attribute("href", diff)
    expect(page.locator("pre")).to_have_text(
        r"kernreg compare flashinfer 0.5.3 0.6.0 --measure -b '^decode\.Paged\.track_gpu_time\b'"
    )

    page.get_by_role("link", name="asv's graph of this shape").click()
    expect(page.locator("#title")).to_have_text("decode.Paged.track_gpu_time")
    page.wait_for_selector("#main-graph canvas")
    (line,) = page.evaluate("$('#main-graph').data('plot').getData().map(each => each.data)")
    assert [round(value * 1e6) for _, value in line[:2]] == [16, 222]
    for tab, drawn in (
        ("Benchmark grid", "#summarygrid-display canvas"),
        ("Benchmark list", "#summarylist-body td"),
        ("Regressions", "#regressions-body th"),
    ):
        page.get_by_role("link", name=tab).click()
        page.wait_for_selector(drawn)
    page.get_by_role("link", name="← kernreg").click()
    expect(page.locator("h1")).to_have_text("flashinfer")


def test_the_front_page_is_small_and_says_what_each_answer_covers(page, site):
    open_page(page, site, f"index.html?machine={H200}")
    assert len(page.content()) + (site / "kernreg/static/site.css").stat().st_size < 200_000
    expect(page.locator(".lead")).to_contain_text("kernreg times GPU kernel libraries")
    page.locator("details").evaluate_all("all => all.forEach(fold => fold.open = true)")
    rows = {row[0].split()[0]: row[1:] for row in rows_of(page.locator(".states:visible"))[1:]}
    assert "Not run: needs compute capability" in rows["nunchaku"][0]
    assert "Nothing is measured" in rows["nunchaku"][1]
    assert "Stack: torch 2.11.0+cu130 and triton 3.6.0" in rows["flashinfer"][1]
    assert "1 newer release" in rows["sgl-kernel"][1]


@pytest.mark.parametrize("address", ["index.html", "kernreg/flashinfer/index.html"])
def test_a_few_presses_of_tab_reach_a_finding(page, site, address):
    open_page(page, site, address)
    focused = []
    for _ in range(14):
        page.keyboard.press("Tab")
        focused.append(page.evaluate("document.activeElement.classList[0]"))
    assert "finding" in focused


def test_a_missing_page_leads_back_to_the_site(browser, two_machines):
    server = two_machines.start("kernreg", "preview", "--port", "0")
    page = browser.new_page()
    root = server.stdout.readline().split()[2]
    assert page.goto(f"{root}kernreg/vllm/no/such.html").status == 404
    expect(page.locator("body")).to_have_css("font-size", "16px")
    page.get_by_role("link", name="vllm").click()
    expect(page.locator("h1")).to_have_text("vllm")


def test_from_a_librarys_map_to_a_steps_launches_and_blame(screen, site):
    open_page(screen, site, f"kernreg/vllm/index.html?machine={H200}")
    shown = screen.locator(".map tbody th:visible")
    assert shown.count() == 4
    screen.get_by_role("searchbox").fill("FP8 quant")
    expect(shown).to_have_text(["per-group FP8 quantisation", "per-token FP8 quantisation"])
    screen.get_by_label("Model").select_option("deepseek-v3 on 8 GPUs")
    screen.wait_for_url(re.compile("model=deepseek"))
    screen.reload()
    expect(shown).to_have_text(["per-group FP8 quantisation"])

    screen.locator(".map a:visible", has_text=re.compile(r"▲ 1\.23×")).first.click()
    expect(screen.locator("#step h2")).to_contain_text("0.22.1 → 0.23.0")
    expect(screen.locator("#step")).to_contain_text("Blame: vllm")
    _, (kernel, before, after, _) = rows_of(
        screen.get_by_role("region", name="Kernels, by how far")
    )
    assert kernel == "per_token_group_quant_8bit_kernel"
    assert "47 registers" in before
    assert "48 registers" in after
    assert screen.locator(".kernels code").first.bounding_box()["height"] < 40

    screen.locator(".heatmap td.first").first.click()
    expect(screen.locator("#step h2")).to_contain_text("0.21.0")
    expect(screen.locator("#step h2")).to_be_in_viewport()


def test_a_filter_says_when_it_finds_nothing(page, site):
    open_page(page, site, "kernreg/vllm/index.html?name=zzz&model=mine")
    expect(page.get_by_role("alert")).to_contain_text("No shape comes from “mine”")
    expect(page.locator("[data-nothing]:visible")).to_have_count(1)
    expect(page.locator("h2:visible")).to_have_count(0)


def test_a_small_step_is_fainter_than_a_large_one(page, site):
    green, greens = "cell => Number(getComputedStyle(cell).backgroundColor.split(' ')[2])", {}
    for library in ("flashinfer", "vllm"):
        open_page(page, site, f"kernreg/{library}/index.html")
        for cell in page.locator(".map td:visible", has_text=re.compile(r"▲ [\d.]+×")).all():
            greens[float(cell.inner_text().strip("▲ ×"))] = cell.evaluate(green)
    by_size = [greens[ratio] for ratio in sorted(greens)]
    assert by_size == sorted(by_size, reverse=True)
    assert by_size[0] > by_size[-1]


def test_the_feed_leads_to_each_step(page, site):
    open_page(page, site, "index.html")
    feed = ElementTree.parse(site / page.get_by_role("link", name="Feed").get_attribute("href"))
    links = {
        entry.findtext("{*}title"): entry.find("{*}link").get("href")
        for entry in feed.iterfind("{*}entry")
    }
    title = rf"vllm on {H200}: per-group FP8 quantisation 1\.23× slower.*"
    (link,) = (links[name] for name in links if re.fullmatch(title, name))
    open_page(page, site, link)
    expect(page.locator("#step h2")).to_contain_text("0.22.1 → 0.23.0")


def test_stock_asvs_pages_name_versions_and_need_no_cdn(page, two_machines, tmp_path):
    bench = Bench.frozen(tmp_path / "workspace")
    bench.real = True
    shutil.copytree(two_machines.root / ".kernreg/npm", bench.root / ".kernreg/npm")
    options = ("--config", "benchmarks/flashinfer/asv.conf.json", "--html-dir", tmp_path / "site")
    bench("asv", "publish", *options)
    server = bench.start("asv", "preview", *options, "--port", "0", PYTHONUNBUFFERED="1")
    try:
        page.goto(next(line for line in server.stdout if "Serving at" in line).split()[-1])
        page.get_by_role("link", name="Benchmark list").click()
        page.get_by_role("link", name="decode.Paged.track_gpu_time").first.click()
        expect(page.locator("#main-graph > div", has_text="0.6.13")).to_have_css("rotate", "-55deg")
        page.get_by_role("link", name="Regressions").click()
        page.locator("#regressions-body").get_by_role("link", name="0.6.14").first.click()
        expect(page.locator(":target")).to_contain_text("0.6.14, 2026-07-02")
    finally:
        server.send_signal(signal.SIGINT)
        server.communicate()


def test_the_address_holds_the_choice_and_says_what_it_lacks(page, site):
    open_page(page, site, "kernreg/vllm/compare.html?machine=NVIDIA-H100-80GB-HBM3&base=9.9")
    page.reload()
    expect(page.locator("#answer")).to_contain_text("“9.9” is not measured on NVIDIA-H100")
    page.get_by_label("GPU").select_option(H200)
    page.get_by_label("Series").select_option(label="built from source")
    for side in ("head", "base"):
        page.locator(f"[name={side}]").select_option("0.35.0")
    expect(page.locator("#answer")).to_have_text("Choose two different versions")
    page.locator("[name=base]").select_option("0.33.0")
    page.wait_for_url(re.compile("base=0.33.0"))
    page.reload()
    expect(page.locator("#answer")).to_contain_text(re.compile(r"Better: .*AWQ up to 3\.\d+× fast"))

    page.locator("[data-verdict=better] details").evaluate_all("all => all.map(it => it.open = 0)")
    page.locator("[data-verdict=better] summary").first.click()
    page.locator("[data-verdict=better] a").first.click()
    expect(page.locator("#step h2")).to_contain_text("0.33.0 → 0.35.0")
    page.get_by_label("Metric").select_option(label="wall time")
    expect(page.locator("pre")).to_contain_text(r"time_call\b' --build source")
    page.locator("[name=machine]").select_option(label="from wheels")
    expect(page.locator("pre")).not_to_contain_text("source")
    expect(page.locator("[data-series]:visible .remark").first).not_to_contain_text("source")
    open_page(page, site, f"{DECODE}?version=9.9")
    expect(page.get_by_role("alert")).to_contain_text("no results for the version “9.9”")


def test_a_mistyped_address_gets_no_verdict_and_a_machine_goes_by_its_name(page, site):
    open_page(page, site, "kernreg/vllm/compare.html?base=0.24.0&haed=0.33.0")
    expect(page.get_by_role("alert")).to_contain_text("no “haed”")
    assert not compared(page)
    choice = "machine=NVIDIA-H100-80GB-HBM3&base=0.24.0&head=0.33.0"
    open_page(page, site, f"kernreg/vllm/compare.html?{choice}")
    expect(page.locator("#notice")).to_be_empty()
    expect(page.locator("#answer")).to_contain_text(re.compile(r"Better: .* 1\.5\d× faster"))


def test_an_address_without_a_gpu_gets_one_that_has_its_versions(page, stored):
    stored.add({DEVICE: [1e-4, 1e-4], HOST: [1e-5, 1e-5]})
    stored.add({DEVICE: [1e-4, 2e-4]}, replace(SERIES, machine={"machine": "other"}), first=3)
    stored("publish", status=0)
    open_page(page, stored.bench.root / "html", "kernreg/toy/compare.html?base=3&head=4")
    expect(page.locator("#answer h2")).to_have_text("3 → 4 on other")
    expect(page.locator("#gpu")).to_have_value("other")


def test_a_shape_that_one_gpu_lacks_is_named_and_comes_back(page, stored):
    stored.add({DEVICE: [1e-4], Case(DEVICE.benchmark, ("64",)): [2e-4]})
    stored.add({DEVICE: [3e-4]}, replace(SERIES, machine={"machine": "other"}))
    stored("publish", status=0)
    open_page(page, stored.bench.root / "html", "kernreg/toy/ops.W.html?machine=box&shape=64")
    page.locator("#gpu").select_option("other")
    expect(page.get_by_role("alert")).to_contain_text("other has no results for the shape “64”")
    page.locator("#gpu").select_option("box")
    expect(page.locator("#step")).to_contain_text("200 µs")


def test_without_scripts_a_page_has_the_answer_of_every_gpu(browser, site):
    page = browser.new_page(java_script_enabled=False)
    page.goto((site / "kernreg/toy/index.html").as_uri())
    assert sorted(page.locator(".state:visible").all_inner_texts()) == ["fine", "worse"]


def test_the_keyboard_alone_reaches_every_cell(page, site):
    open_page(page, site, f"{DECODE}?shape=8,(1, 17, 2049, 8191),32,8,128")
    for _ in range(16):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.id") == "chart":
            break
    for key in ("Home", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowUp"):
        page.keyboard.press(key)
    expect(page.locator("#step h2")).to_contain_text("0.6.3 → 0.6.4")
    page.wait_for_url(re.compile("shape=1,16384,16,2,128"))
    expect(page.locator(".heatmap [aria-current]")).to_have_class(re.compile("better severe"))


@pytest.mark.parametrize("kind", KINDS)
def test_a_page_fits_a_dark_phone_and_marks_all_that_it_colours(page, site, kind):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    open_page(page, site, kind)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(19, 22, 27)"
    marks = "all => all.map(badge => getComputedStyle(badge, '::before').content)"
    assert "none" not in page.locator(".badge").evaluate_all(marks)


def test_the_tables_and_their_csv(screen, site):
    open_page(screen, site, f"kernreg/tables.html?machine={H200}")

    def table(title):
        heading = screen.get_by_role("heading", name=re.compile(title))
        heading.click()
        section = screen.locator("details:visible", has=heading)
        link = section.get_by_role("link", name="CSV").get_attribute("href")
        with (site / "kernreg" / link).open(encoding="utf-8-sig", newline="") as file:
            return section, list(csv.DictReader(file))

    section, rows = table("^AWQ dequantisation$")
    headings, *_, largest = rows_of(section)
    assert {heading.split()[0] for heading in headings[1:]} == {"sgl-kernel", "vllm"}
    seconds = [float(rows[-1][f"{heading} (seconds)"]) for heading in headings[1:]]
    fastest = section.locator("tr").last.locator(".fastest")
    expect(fastest).to_contain_text([f"{min(seconds) * 1e6:.0f} µs"])
    moved = 18944 * 4736 * (4 + 16) + 18944 // 128 * 4736 * (16 + 4)
    share = moved / seconds[0] / PEAKS["bytes"]
    assert float(rows[-1][f"{headings[1]} (share of peak)"]) == pytest.approx(share)
    assert largest[1].endswith(f"{share:.0%} of peak bandwidth")
    assert rows[-1]["machine"] == "NVIDIA-H200"

    section, rows = table("^scaled FP8 GEMM")
    heading, row = rows_of(section)[0][1], rows[-1]
    flops = 2 * int(row["m"]) * 14336 * 8192
    share = flops / float(row[f"{heading} (seconds)"]) / PEAKS["float8"]
    assert rows_of(section)[-1][1].endswith(f"{share:.0%} of peak arithmetic")

    presets = table("^TurboQuant")[1]
    assert [round(float(row["ratio"]), 2) for row in presets] == [2.03, 2.92]
    assert {"Encode device (seconds)", "Decode wall (seconds)", "correlation"} < presets[0].keys()
    section = table("its budget")[0]
    budgets = [row[:1] + row[2:] for row in rows_of(section)]
    assert ["RTX 4090", "7.15 s", "not measured"] in budgets
    expect(section).to_contain_text("needs compute capability 7.5")
    assert screen.evaluate("document.documentElement.scrollWidth <= innerWidth")
