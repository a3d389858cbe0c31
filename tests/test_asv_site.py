"""Every link of stock asv's site and of its feed, followed in a browser."""

import html
import re
from urllib.parse import parse_qs, urljoin
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect
from two_machines import H100, H200

pytestmark = pytest.mark.index

LIBRARIES = ["flashinfer", "toy", "vllm"]
# The lines of the graph that have values, and the versions that its red lines mark.
GRAPH = """() => {
    const plot = $("#main-graph").data("plot");
    const lines = plot?.getData().filter(line => line.data.some(([, value]) => value !== null));
    const marks = plot?.getOptions().grid.markings.filter(mark => mark.color === "#d00");
    return lines?.length && {
        machines: [...new Set(lines.map(line => line.params.machine))],
        marked: marks.map(mark => $.asv.main_json.revision_to_hash[mark.xaxis.from] ?? null),
    };
}"""
LAST_POINT = """machine => {
    const plot = $("#main-graph").data("plot");
    const line = plot.getData().find(line => line.params.machine === machine);
    const [x, y] = line.data.at(-1);
    const { left, top } = plot.pointOffset({ x, y });
    return { x: left, y: top };
}"""


@pytest.fixture
def site(two_machines):
    return two_machines.root / "html"


def choices(address):
    return parse_qs(address.partition("?")[2])


def open_graph(page, address):
    page.evaluate("window.$ && $('#main-graph').removeData('plot')")
    page.goto(address)
    return page.wait_for_function(GRAPH).json_value()


def follow(page, address):
    """Open a link to a graph or to a comparison, which must show what the link names."""
    asked = choices(address)
    if "compare.html" in address:
        page.goto(address)
        expect(page.locator("select[name=head]")).to_have_value(asked["head"][0])
        shown = choices(page.url)
        assert shown["base"] == asked.get("base", shown["base"]) != shown["head"]
        assert all(machine in shown["machine"][0] for machine in asked.get("machine", ()))
        expect(page.locator("#notice")).to_be_empty()
    else:
        graph = open_graph(page, address)
        ends = [end for commits in asked.get("commits", ()) for end in commits.split("-")]
        assert graph["marked"] == ends, address
        assert graph["machines"] == asked.get("machine", graph["machines"]), address


def links_in(page, address, selector):
    page.goto("about:blank")
    page.goto(address)
    page.wait_for_selector(f"{selector} table", state="attached")
    return set(page.locator(f"{selector} td a").evaluate_all("links => links.map(a => a.href)"))


@pytest.mark.parametrize("library", LIBRARIES)
def test_each_link_of_the_lists_and_the_feed_opens_what_it_names(page, site, library):
    home = (site / library / "index.html").as_uri()
    links = links_in(page, f"{home}#/regressions", "#regressions-body")
    rows = page.locator("#regressions-body tbody tr").count()
    links |= links_in(page, f"{home}#/regressions?grouped=true", "#regressions-body")
    links |= links_in(page, f"{home}#/summarylist", "#summarylist-body")

    entries = ElementTree.parse(site / library / "regressions.xml").findall("{*}entry")
    assert len({entry.findtext("{*}id") for entry in entries}) == len(entries) == rows > 0
    for entry in entries:
        content = entry.findtext("{*}content")
        graph, comparison = map(html.unescape, re.findall('href="(.*?)"', content))
        assert entry.find("{*}link").get("href") == graph
        assert f">{choices(graph)['commits'][0].replace('-', '..')}</a>" in content
        links |= {urljoin(home, graph), urljoin(home, comparison)}

    if library == "flashinfer":
        assert any("-" in commits for link in links for commits in choices(link).get("commits", ()))
    # asv spells one choice in several ways, and a link to the open page would load nothing.
    distinct = {
        (link.partition("?")[0], str(sorted(choices(link).items()))): link for link in links
    }
    for link in sorted(distinct.values()):
        follow(page, link)


def test_a_point_opens_the_comparison_of_its_own_gpu(page, site):
    home = (site / "toy/index.html").as_uri()
    open_graph(page, f"{home}#engine.Decode.track_gpu_time?p-batch=32")
    page.wait_for_function(f"({GRAPH})().machines.length === 2")
    for machine in (H200, H100):
        with page.expect_popup() as popup:
            page.locator("#main-graph").click(position=page.evaluate(LAST_POINT, machine))
        expect(popup.value.locator("select[name=head]")).to_have_value("4")
        shown = choices(popup.value.url)
        assert (shown["base"], machine in shown["machine"][0]) == (["3"], True)


def test_a_point_opens_the_comparison_of_its_own_build(page, site):
    home = (site / "vllm/index.html").as_uri()
    open_graph(page, f"{home}#awq.CudaGrouped.track_gpu_time?machine={H200}&build=source")
    with page.expect_popup() as popup:
        page.locator("#main-graph").click(position=page.evaluate(LAST_POINT, H200))
    expect(popup.value.locator("#answer h2")).to_be_visible()
    assert choices(popup.value.url)["machine"] == [f"{H200}.py3.12-trace-source"]
