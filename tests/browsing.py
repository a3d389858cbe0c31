"""Reading the site's pages in a browser."""

# A page's scripts have finished once its panel is drawn, or its filter is applied.
_IS_DRAWN = """() => {
    const [drawn, filtered] = ["drawn", "filtered"].map(id => document.getElementById(id));
    if (filtered) return "model" in filtered.dataset;
    return !drawn || "ready" in drawn.dataset;
}"""


def open_page(page, site, address):
    visit(page, f"{site.as_uri()}/{address}")


def visit(page, url):
    """Open the page, and wait until its scripts have drawn it."""
    page.goto(url)
    page.wait_for_function(_IS_DRAWN, polling=10)


def rows_of(locator):
    return locator.locator("tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim()))"
    )


def compared(page):
    """Return the benchmark, the shape and the verdict of each case that a comparison lists."""
    cases = page.locator("[data-verdict] a").evaluate_all("""links => links.map(link => {
        const { pathname, searchParams: choice } = new URL(link.href);
        const workload = pathname.split("/").at(-1).replace(".html", "");
        const { verdict } = link.closest("section").dataset;
        return [`${workload}.${choice.get("metric")}`, choice.get("shape"), verdict];
    })""")
    return set(map(tuple, cases))


def verdicts(rows):
    """Return the same as `compared`, from the rows of `kernreg compare --format json`."""
    cases = (row for row in rows if not row["doubt"])
    return {(row["benchmark"], ",".join(row["params"].values()), row["verdict"]) for row in cases}
