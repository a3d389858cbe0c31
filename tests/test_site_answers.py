"""The site of two GPUs says what the commands say, and each of its links leads where it claims."""

import csv
import json
import re
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect
from two_machines import H100, H200

from browsing import compared, open_page, verdicts, visit
from kernreg.cli.main import main
from kernreg.report.units import shown
from stored import DEVICE

pytestmark = pytest.mark.index

LIBRARIES = ["flashinfer", "lmcache", "nunchaku", "sgl-kernel", "toy", "vllm"]
# The state, the headline, the advice and the findings within an element, in the keys of the JSON.
ANSWER = """element => {
    const text = selector => element.querySelector(selector)?.textContent.trim() ?? "";
    const links = [...element.querySelectorAll("[data-standing] li:not([hidden]) a")];
    return {
        state: element.querySelector(".state").classList[2],
        headline: text(".headline > :last-child"),
        advice: text(".advice"),
        findings: links.map(link => [
            link.closest("[data-standing]").dataset.standing,
            link.textContent,
            link.classList.contains("unconfirmed"),
        ]),
    };
}"""
# What the page has chosen, in the names of an address's parameters.
CHOICE = """() => ({
    ...Object.fromEntries(new URLSearchParams(location.search)),
    gpu: document.getElementById("gpu").value,
    notice: document.getElementById("notice").textContent,
})"""


@pytest.fixture
def site(two_machines):
    return two_machines.root / "html"


@pytest.fixture
def command(two_machines, monkeypatch, capsys):
    """Returns the JSON that a command prints in the site's workspace."""
    monkeypatch.chdir(two_machines.root)

    def command(*words, format="answers"):
        main([*words, "--format", format])
        return json.loads(capsys.readouterr().out)

    return command


def as_on_a_page(answer, *, findings=True):
    listed = [[f["standing"], f["summary"], f["confirmed"] is False] for f in answer["findings"]]
    texts = {key: (answer[key] or "").replace("`", "") for key in ("state", "headline", "advice")}
    return texts | {"findings": listed if findings else []}


def answer_on(page):
    """Return the answer of the picked GPU. A workload's page has it in two sections."""
    page.evaluate("document.querySelectorAll('[data-gpu][hidden]').forEach(it => it.remove())")
    return page.locator("main").evaluate(ANSWER)


def test_the_front_page_has_one_row_for_each_library_with_the_commands_answer(page, site, command):
    answers = {(answer["library"], answer["machine"]): answer for answer in command("regressions")}
    assert {answer["state"] for answer in answers.values()} >= {"worse", "fine", "unknown"}
    open_page(page, site, "index.html")
    for gpu in (H100, H200):
        page.get_by_label("GPU").select_option(gpu)
        rows = page.locator("[data-library]:visible")
        libraries = rows.evaluate_all("rows => rows.map(row => row.dataset.library)")
        assert sorted(libraries) == LIBRARIES
        for library, row in zip(libraries, rows.all(), strict=True):
            if answer := answers.get((library, gpu)):
                assert row.evaluate(ANSWER) == as_on_a_page(answer, findings=False)
                assert row.locator("th small").inner_text() == answer["version"]
                assert answer["coverage"] in row.locator(".coverage").text_content()
            else:
                expect(row).to_contain_text(f"Not measured on {gpu}. See it on {H200}")


@pytest.mark.parametrize("library", LIBRARIES)
def test_each_page_of_a_library_and_each_model_has_the_commands_answer(
    page, site, command, library
):
    def check(address, *options):
        answers = command("regressions", library, *options)
        assert answers
        for answer in answers:
            open_page(page, site, f"kernreg/{library}/{address}machine={answer['machine']}")
            assert answer_on(page) == as_on_a_page(answer)
            heading = f"{library} {answer['version']} on {answer['machine']}"
            expect(page.locator(".answer h2")).to_contain_text(heading)

    check("index.html?")
    for model in page.evaluate("Object.keys(PAGE.models)"):
        name, _, gpus = model.removesuffix(" GPUs").partition(" on ")
        check(f"index.html?model={name}&", "--model", name, *(["--tp", gpus] if gpus else []))
    for history in (site / "kernreg" / library).glob("*.csv"):
        check(f"{history.stem}.html?", "-b", rf"^{re.escape(history.stem)}\.")


def test_a_model_finds_the_shapes_that_a_workload_has_for_another_model(page, stored):
    stored.bench.edit(
        "def reference(self, n): ...",
        """def reference(self, n): ...
    presets = {"llama-3.1-8b": 1}
    @classmethod
    def shapes_for(cls, model): return [model.hidden // 512]

class Other(W):
    presets = {"qwen3-8b-fp8": 1}""",
    )
    stored.add({DEVICE: [1e-4, 2e-4]})
    stored("publish", status=0)
    said = stored("regressions", "toy", "--model", "qwen3-8b-fp8", "--format", "answers", status=1)
    open_page(page, stored.bench.root / "html", "kernreg/toy/index.html?model=qwen3-8b-fp8")
    assert answer_on(page) == as_on_a_page(json.JSONDecoder().raw_decode(said)[0][0])


@pytest.mark.parametrize("name", ["per_group_fp8", "PERGROUP", "fp8 group"])
def test_a_name_keeps_the_findings_of_its_workloads_and_hides_the_rest(page, site, command, name):
    (answer,) = command("regressions", "vllm", "--machine", H200, "-b", "PerGroupFp8")
    open_page(page, site, f"kernreg/vllm/index.html?machine={H200}")
    page.get_by_role("searchbox").fill(name)
    summaries = [finding["summary"] for finding in answer["findings"]]
    expect(page.locator(".findings a:visible")).to_have_text(summaries)
    expect(page.locator(".map tbody th:visible")).to_have_text(["per-group FP8 quantisation"])
    assert not page.locator(".headline:visible, [data-standing=better]:visible").count()


@pytest.mark.parametrize("library", ["flashinfer", "toy", "vllm"])
def test_a_map_is_red_wherever_a_regression_holds(page, site, command, library):
    rows = command("regressions", library, format="json")
    for gpu in {row["machine"] for row in rows}:
        open_page(page, site, f"kernreg/{library}/index.html?machine={gpu}")
        cells = page.locator(".map:visible").evaluate("""map => {
            const versions = [...map.tHead.rows[0].cells].map(cell => cell.textContent);
            return [...map.tBodies[0].rows].flatMap(row => [...row.cells].slice(1).map(cell => [
                row.dataset.name.split(" ")[0], versions[cell.cellIndex], cell.classList[0] ?? "",
            ]));
        }""")
        order = list(dict.fromkeys(version for _, version, _ in cells))
        for workload, version, tone in (cell for cell in cells if cell[2]):
            holding = {
                "acknowledged" if row["acknowledged"] else row["verdict"]
                for row in rows
                if row["machine"] == gpu and row["benchmark"].startswith(f"{workload}.")
                if row["verdict"] in ("worse", "failed", "wrong", "lost") and not row["retired"]
                if order.index(row["after"]) <= order.index(version)
                if not row["fixed_in"] or order.index(version) < order.index(row["fixed_in"])
                if "source" not in row["environment"]
            }
            if holding:
                assert tone in (holding - {"acknowledged"} or holding), (gpu, workload, version)
            else:
                assert tone in ("sound", "better", "unsure", "skipped"), (gpu, workload, version)


@pytest.mark.parametrize(
    ("library", "base", "head", "machine"),
    [
        ("flashinfer", "0.5.3", "0.6.0", H200),
        ("flashinfer", "0.6.7", "0.6.14", H200),
        ("sgl-kernel", "0.4.4", "0.4.5", H200),
        ("vllm", "0.22.1", "0.24.0", H100),
        ("toy", "1", "3", H100),
        ("toy", "1", "3", H200),
        ("toy", "3", "4", H200),
    ],
)
def test_a_comparison_has_the_commands_answer(page, site, command, library, base, head, machine):
    words = "compare", library, base, head, "--machine", machine
    address = f"kernreg/{library}/compare.html?machine={machine}&base=v{base}&head={head}"
    open_page(page, site, address)
    assert compared(page) == verdicts(command(*words, format="json"))
    assert answer_on(page) == as_on_a_page(*command(*words), findings=False)


@pytest.mark.parametrize("library", LIBRARIES)
def test_each_csv_has_the_commands_values_and_parameters(site, command, library):
    def read(*patterns):
        for path in (path for pattern in patterns for path in site.glob(f"kernreg/{pattern}")):
            with path.open(encoding="utf-8-sig", newline="") as file:
                yield from csv.DictReader(file)

    def is_about(row, result):
        shape = {name: shown(value) for name, value in result["params"].items()}
        return row["machine"] == result["machine"] and shape.items() <= row.items()

    history = list(read(f"{library}/*.csv"))
    versions = dict.fromkeys(row["version"] for row in history)
    results = [row for name in versions for row in command("show", library, name, format="json")]
    assert len(history) == len(results)
    for result in results:
        keys = {key: result[key] for key in ("environment", "benchmark", "version")}
        (row,) = (row for row in history if keys.items() <= row.items() and is_about(row, result))
        value = float(row["value"]) if row["value"] else None
        assert (row["outcome"], value) == (result["outcome"], result["value"])

    for row in read(f"{library}/tables/*.csv", "tables/*.csv"):
        assert None not in (*row, *row.values())
        for heading, seconds in row.items():
            rival = re.fullmatch(rf"{library} (\d\S*) (\(.*\) )?\(seconds\)", heading)
            own = re.fullmatch(rf"({library} )?(device|host|wall) \(seconds\)", heading)
            if seconds and (rival or (own and row["library"] == library)):
                version = rival[1] if rival else row["version"]
                alike = (r for r in results if r["version"] == version and is_about(row, r))
                assert float(seconds) in [result["value"] for result in alike]


def test_every_link_leads_to_what_it_names(page, site):
    def links_on(url):
        visit(page, url)
        return page.locator("a[href]").evaluate_all("links => links.map(link => link.href)")

    pages = [site / "index.html", *site.glob("kernreg/**/*.html")]
    starts = [f"{path.as_uri()}?machine={gpu}" for path in pages for gpu in (H100, H200)]
    links = {link for url in starts for link in links_on(url) if link.startswith("file:")}
    feed = ElementTree.parse(site / "findings.atom")
    links |= {f"{site.as_uri()}/{link.get('href')}" for link in feed.iterfind(".//{*}link")}
    paths = {link: Path(unquote(urlsplit(link).path)) for link in links}
    assert [link for link, path in paths.items() if not path.is_file()] == []
    assert {*paths.values()} >= {*pages, *site.glob("kernreg/**/*.csv")}

    followed = sorted(link for link, path in paths.items() if path in pages and "#" not in link)
    assert len(followed) > 100
    for link in followed:
        visit(page, link)
        asked, choice = dict(parse_qsl(urlsplit(link).query)), page.evaluate(CHOICE)
        machine = asked.pop("machine", choice["gpu"])
        assert (choice["notice"], choice["gpu"]) == ("", machine.partition(".py")[0]), link
        assert asked.items() <= choice.items(), link
        assert ".py" not in machine or choice["machine"] == machine, link


def test_the_picked_gpu_holds_across_pages_and_keeps_the_shape(page, site):
    open_page(page, site, "index.html")
    page.get_by_label("GPU").select_option(H100)
    for link in ("toy", "Decode", "Compare", "Side by side", "kernreg"):
        page.get_by_role("link", name=re.compile(f"^(engine.)?{link}$")).first.click()
        expect(page.get_by_label("GPU")).to_have_value(H100)
        expect(page.locator(f"[data-gpu='{H200}']:visible")).to_have_count(0)
    open_page(page, site, "kernreg/flashinfer/decode.Paged.html")
    expect(page.locator("main")).to_contain_text(f"Not measured on {H100}")
    page.get_by_role("link", name=f"See it on {H200}").click()
    expect(page.locator("#step h2")).to_contain_text(H200)

    open_page(page, site, f"kernreg/toy/engine.Decode.html?machine={H200}")
    shape = page.get_by_label("Shape").select_option(index=1)[0]
    page.wait_for_function(
        "shape => new URL(location).searchParams.get('shape') == shape", arg=shape
    )
    expect(page.locator(".state:visible")).to_have_text("worse")
    page.get_by_label("GPU").select_option(H100)
    expect(page.locator("#step h2")).to_contain_text(H100)
    expect(page.locator(".state:visible")).to_have_text("fine")
    expect(page.get_by_label("Shape")).to_have_value(shape)


def test_an_engines_page_shows_its_rate_its_parts_and_the_kernels_that_moved(page, site, command):
    rows = command("regressions", "toy", "--machine", H200, format="json")
    step = next(
        row["step"] for row in rows if row["after"] == "2" and row["params"]["batch"] == "32"
    )
    shape = "'llama-3.1-8b',32,1024,{}"
    open_page(page, site, f"kernreg/toy/engine.Decode.html?machine={H200}&shape={shape}&version=4")
    expect(page.locator("#chart-title")).to_have_text("Tokens per second by version")
    rates = [float(t.replace(",", "")) for t in page.locator("#chart title").all_text_contents()]
    assert rates[:2] == pytest.approx(step["tokens_per_second"], rel=0.002)

    bars = page.locator("#parts .bar")
    assert bars.count() == 4
    parts = dict(title.split(": ") for title in bars.nth(1).locator("title").all_text_contents())
    assert (parts["attention"], parts["GEMM"]) == ("2.50 ms", "4.20 ms")
    assert float(parts["time off the device"].removesuffix(" µs")) == pytest.approx(20, abs=2)
    bars.nth(1).click()
    expect(page.locator("#step h2")).to_contain_text("1 → 2")
    expect(page.locator("#step h2")).to_be_in_viewport()
    moved = page.locator(".kernels tr").nth(1).locator("td")
    expect(moved.first).to_contain_text("FlashAttnFwdSm90")
    expect(moved.last).to_have_text(re.compile(r"\+90\d µs|\+89\d µs"))
