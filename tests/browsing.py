"""Reading the site's pages in a browser."""


def open_page(page, site, address):
    """Waits until the page's script has drawn it."""
    page.goto(f"{site.as_uri()}/{address}")
    if page.locator("#choice").count():
        page.wait_for_selector(".panel h2")


def rows_of(locator):
    return locator.locator("tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim()))"
    )


def compared(page):
    """The verdict of each case that the comparison lists, by its benchmark and shape."""
    return set(
        map(
            tuple,
            page.locator("[data-verdict] a").evaluate_all("""links => links.map(link => {
                const { pathname, searchParams: choice } = new URL(link.href);
                const workload = pathname.split("/").at(-1).replace(".html", "");
                const { verdict } = link.closest("section").dataset;
                return [`${workload}.${choice.get("metric")}`, choice.get("shape"), verdict];
            })"""),
        )
    )


def verdicts(rows):
    """The same of `kernreg compare --format json`."""
    cases = (row for row in rows if not row["doubt"])
    return {(row["benchmark"], ",".join(row["params"].values()), row["verdict"]) for row in cases}
