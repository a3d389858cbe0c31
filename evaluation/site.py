"""Time `kernreg publish` and its pages, on the stored results and on 2,000 commits.

python -m evaluation.site
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import unquote, urlsplit

from .browser import chromium
from .regressions.project import COMMITS, SERIES, long_project

ROOT = Path(__file__).resolve().parents[1]


def publish(*options):
    began = time.perf_counter()
    command = [sys.executable, "-m", "kernreg", "publish", *options]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("kernreg publish failed.")
    return f"{time.perf_counter() - began:.1f} s, {usage.ru_maxrss / 1e3:.0f} MB of memory"


def visit(browser, path, ready):
    """The time until `ready` shows, and the bytes of all that was loaded for that."""
    page, addresses = browser.new_page(), []
    page.on("request", lambda request: addresses.append(request.url))
    began = time.perf_counter()
    page.goto(path.as_uri())
    page.wait_for_selector(ready)
    seconds = time.perf_counter() - began
    page.close()
    size = sum(Path(unquote(urlsplit(address).path)).stat().st_size for address in addresses)
    return f"{seconds:.2f} s, {size / 1e3:.0f} kB"


def report(title, took, site, library, workload):
    size = sum(path.stat().st_size for path in site.rglob("*"))
    print(f"\n{title}\n  publish: {took}, {size / 1e6:.0f} MB on disk")
    with chromium() as browser:
        for path, ready in (
            ("index.html", ".states"),
            (f"kernreg/{library}/{workload}.html", ".heatmap"),
            (f"kernreg/{library}/compare.html", "#cases section"),
        ):
            print(f"  {path}: {visit(browser, site / path, ready)}", flush=True)


def main():
    shutil.rmtree(ROOT / "html/kernreg", ignore_errors=True)
    report("The stored results", publish(), ROOT / "html", "sglang", "awq.Jit")
    print(f"  publish, with nothing changed: {publish()}")
    with tempfile.TemporaryDirectory() as scratch:
        took = publish("--config", long_project(Path(scratch))[0].config)
        title = f"{COMMITS} commits by {SERIES} series"
        report(title, took, Path(scratch, "kernreg-html"), "made-up", "bench")


if __name__ == "__main__":
    main()
