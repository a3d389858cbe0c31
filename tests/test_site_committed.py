"""The site of the committed results, in a browser."""

import csv
import json
import re
import resource
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect

from browsing import compared, open_page, rows_of, verdicts
from kernreg.cli.main import main
from kernreg.results.peaks import read_peaks
from support import ROOT, Bench

pytestmark = pytest.mark.index

DECODE = "kernreg/flashinfer/decode.Paged.html"
KINDS = ["index.html", "kernreg/tables.html", "kernreg/vllm/index.html"]
KINDS += ["kernreg/vllm/compare.html", "kernreg/vllm/awq.Cuda.html"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    bench = Bench.with_libraries(tmp_path_factory.mktemp("my site"))
    bench.real = True
    shutil.copytree(ROOT / "results", bench.root / "results", dirs_exist_ok=True)
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    assert "note:" not in bench("kernreg", "publish", NPM_CONFIG_OFFLINE="false")
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before < 30
    return bench.root / "html"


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
    page.goto(f"{address}/index.html")
    sentence = r"paged decode up to 4\.\d+× slower in 0\.6\.0, fixed in 0\.6\.4: another kernel is"
    page.get_by_role("link", name=re.compile(sentence)).click()

    expect(page.locator("#step h2")).to_contain_text("0.5.3 → 0.6.0")
    assert rows_of(page.get_by_role("region", name="Kernels before and after")) == [
        ["Kernel", "0.5.3", "0.6.0"],
        ["PrefillWithKVCacheKernel", "not launched", "390 µs"],
        ["BatchPrefillWithPagedKVCacheKernel", "85.0 µs", "not launched"],
    ]
    assert page.locator("#chart .mark").all_text_contents() == ["▲ 4.59×", "▼ 4.66×"]
    assert page.locator(".heatmap .worse").count() == 4
    diff = "https://github.com/flashinfer-ai/flashinfer/compare/v0.5.3...v0.6.0"
    expect(page.get_by_role("link", name="Diff from 0.5.3")).to_have_attribute("href", diff)
    expect(page.locator("pre")).to_have_text(
        r"kernreg compare flashinfer 0.5.3 0.6.0 --measure -b '^decode\.Paged\.track_gpu_time\b'"
    )

    page.get_by_role("link", name="asv's graph of this shape").click()
    expect(page.locator("#title")).to_have_text("decode.Paged.track_gpu_time")
    page.wait_for_selector("#main-graph canvas")
    (line,) = page.evaluate("$('#main-graph').data('plot').getData().map(each => each.data)")
    assert [round(value * 1e6) for _, value in line[:2]] == [85, 390]
    for tab, drawn in (
        ("Benchmark grid", "#summarygrid-display canvas"),
        ("Benchmark list", "#summarylist-body td"),
        ("Regressions", "#regressions-body th"),
    ):
        page.get_by_role("link", name=tab).click()
        page.wait_for_selector(drawn)
    page.get_by_role("link", name="← kernreg").click()
    expect(page.locator("h1")).to_have_text("flashinfer")


def test_the_front_page_is_small_and_gives_each_librarys_state(page, site):
    open_page(page, site, "index.html")
    assert len(page.content()) + (site / "kernreg/static/site.css").stat().st_size < 100_000
    states = {name: cells[:2] for name, *cells in rows_of(page.locator(".states"))[1:]}
    assert len(states) == 9
    assert "Stack: triton 3.6.0 on 2.11.0; triton 3.8.0 on" in states["torch"][1]
    assert states["vllm"][0] == "0.35.0"
    verdict, coverage, stack, unmeasured = states["vllm"][1].splitlines()
    assert unmeasured.startswith("Never measured: attention.Decode")
    assert "6 shapes of sglang.decode_attention.Grouped" in states["torch"][1]
    assert stack == "Stack: torch 2.11.0+cu130 and triton 3.6.0."
    assert verdict == "No open regression in what is measured"
    assert all(words in coverage for words in ("CUDA AWQ", "on 8 of 21 releases"))
    assert states["sglang"][1].startswith("2 open regressions: up to 1.12× slower than 0.5.16")
    for name, (_, state) in states.items():
        assert re.search(f"Nothing (else )?of {name} is measured", state)
    assert states["nunchaku"][1].startswith("Not run: needs compute capability")
    assert "newer releases" in states["sgl-kernel"][1]


def test_no_link_is_dead(site):
    pages = [site / "index.html", *site.glob("kernreg/**/*.html")]
    links = {
        (path.parent / unquote(link)).resolve()
        for path in pages
        for link in re.findall(r'(?:href|src)="(?!data:)([^"?#]+)', path.read_text())
    }
    assert len(links) > len(pages) > 30
    assert not [link for link in links if not link.is_file()]


@pytest.mark.parametrize(
    ("library", "base", "head"),
    [
        ("flashinfer", "0.5.3", "0.6.0"),
        ("flashinfer", "0.7.8", "0.6.13"),
        ("sglang", "0.5.16", "1.0.1"),
    ],
)
def test_a_shared_comparison_has_the_commands_verdicts(
    page, site, library, base, head, monkeypatch, capsys
):
    monkeypatch.chdir(ROOT)
    status = main(["compare", library, base, head, "--format", "json"])
    open_page(page, site, f"kernreg/{library}/compare.html?base=v{base}&head={head}")
    assert compared(page) == verdicts(json.loads(capsys.readouterr().out))
    assert page.locator("#answer h2").inner_text().startswith("Nothing") == (status == 0)


def test_the_address_holds_the_choice_and_says_what_it_lacks(page, site):
    open_page(page, site, "kernreg/vllm/compare.html?base=9.9")
    page.reload()
    expect(page.locator("#answer")).to_contain_text("“9.9” is not measured on NVIDIA-H200")
    page.get_by_label("From").select_option("0.35.0")
    expect(page.locator("#answer")).to_have_text("Choose two different versions")
    page.get_by_label("From").select_option("0.20.0")
    page.wait_for_url(re.compile("base=0.20.0"))
    page.reload()
    expect(page.locator("#answer h2")).to_contain_text("to be worse in 0.35.0 than in 0.20.0")

    page.locator("[data-verdict=better] a").first.click()
    expect(page.locator("#step h2")).to_contain_text("0.20.0 → 0.35.0")
    page.get_by_label("Metric").select_option(label="wall time")
    expect(page.locator("pre")).to_contain_text(r"time_call\b' --build source")
    page.locator("[name=machine]").select_option(label="NVIDIA-H200 (py3.12-trace)")
    expect(page.locator("pre")).to_have_text(re.compile(r"run vllm 0.35.0 .*time_call\\b'$"))
    expect(page.locator("[data-machine]:visible .remark").first).not_to_contain_text("source")
    open_page(page, site, f"{DECODE}?version=9.9")
    expect(page.get_by_role("alert")).to_contain_text("no results for “9.9”")


def test_the_keyboard_alone_reaches_every_cell(page, site):
    open_page(page, site, DECODE)
    for _ in range(12):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.id") == "chart":
            break
    for key in ("Home", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowUp"):
        page.keyboard.press(key)
    expect(page.locator("#step h2")).to_contain_text("0.6.3 → 0.6.4")
    expect(page.locator(".heatmap [aria-current]")).to_have_text("▼ 4.04×")
    assert "shape=%5B64,+4096%5D" in page.url


@pytest.mark.parametrize("kind", KINDS)
def test_a_page_fits_a_dark_phone_and_marks_all_that_it_colours(page, site, kind):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    open_page(page, site, kind)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(19, 22, 27)"
    marks = "all => all.map(each => getComputedStyle(each, '::before').content)"
    assert "none" not in page.locator(".badge").evaluate_all(marks)


def test_the_tables_and_their_csv(page, site):
    open_page(page, site, "kernreg/tables.html")

    def table(title):
        section = page.locator("section", has=page.get_by_role("heading", name=re.compile(title)))
        link = section.get_by_role("link", name="CSV").get_attribute("href")
        with (site / "kernreg" / link).open(encoding="utf-8-sig", newline="") as file:
            return rows_of(section), list(csv.DictReader(file))

    shown, (*_, longest) = table("^split-KV")
    ours, theirs = (float(longest[f"{name} device (seconds)"]) for name in ("SplitKV", "Extend"))
    moved = 2 * 16384 * 2 * 256 * 2
    peak = read_peaks(ROOT / "results/peaks.json")["NVIDIA-H200"]["bytes"]
    assert float(longest["of peak (share)"]) == pytest.approx(moved / ours / peak)
    assert shown[-1][3:5] == [f"{theirs / ours:.2f}×", f"{moved / ours / 1e9:.0f}"]

    assert [row["outputs"] for row in table("^CUDA AWQ of vllm")[1]] == 42 * ["bit-equal"]
    assert [row["differing bytes (bytes)"] for row in table("^fused FP8")[1]] == 4 * ["0.0"]
    presets = table("^TurboQuant")[1]
    assert [round(float(row["ratio"]), 2) for row in presets] == [2.03, 2.53, 2.71, 2.92]
    assert {"Encode device (seconds)", "Decode wall (seconds)", "correlation"} < presets[0].keys()
    assert ["RTX 4090", "7.15 s", "not measured"] in [r[:1] + r[2:] for r in table("budget")[0]]
    expect(page.locator("section").last).to_contain_text("needs compute capability 10.3")
