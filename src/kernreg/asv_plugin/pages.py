"""asv's published site, made to need no CDN and no server, and linked back to kernreg's pages."""

import html
import json
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from kernreg.history.ranges import History
from kernreg.site.npm import Package
from kernreg.site.project import Project
from kernreg.system.files import write_text

_JQUERY = "Ubldcmxp5np52/ENotGxlLe6aGMvmF4R8S6tZjsP6Knsaxd/xp3Zrh50cG93lR6nPXyUFwzN3ZSOQI0wRJNdGg=="
_FLOT = "/tEE8J5NjwvStHDaCHkvTJpD7wDS4hE1OEL8xEmhgQfUe0gLUem923PIceNez1mz4yBNx6Hjv7pJcowLNd+nbg=="
_BARS = "Jv51fvzevUjNXEeozpwEKfPjhiZhfiJddv0WHjduUTCmSF+7T5K7C9c9Y1wIVmUhDBv5fLMjgbwKecT0GIKPZA=="
_TABLE = "2Vk7XouQPxUQPRe9w0Fu7ZZ8kHLK7rDoLMsCgtKxRNJ7f4dSOGvW9CkHsq5wD6QsaEnWoyLBYH3xOEsrK3yWBg=="
_MD5 = "DRQrD6gJyy8FbiE4s+bDoXS9hiW3Vbx5uCdwvcCf3zLHL+Iv7LtGHLpr+GZV8rHG8tK766FGYBwRbu8pELTt+w=="
_STRAP = "TAzqS8E/ISpVHP29gYhy+1NSV+FJwApDVQhDfgLYsIuUDJiqJzH2DfORN5tiu+Ie2iBLrzEG34t4Rf465cigqg=="
# The files of each package. Each stands in for the file of a CDN that has its name, `.min` aside.
_ASSETS = {
    Package("jquery", "3.3.1", _JQUERY): ["dist/jquery.min.js", "LICENSE.txt"],
    Package("jquery.flot", "0.8.3", _FLOT): [
        *(f"jquery.flot{part}.js" for part in ("", ".time", ".selection", ".categories")),
        "LICENSE.txt",
    ],
    Package("flot-orderbars", "1.0.0", _BARS): ["js/jquery.flot.orderBars.js"],
    Package("stupid-table-plugin", "1.1.3", _TABLE): ["stupidtable.min.js", "LICENSE"],
    Package("blueimp-md5", "2.19.0", _MD5): ["js/md5.min.js", "LICENSE.txt"],
    Package("bootstrap", "3.1.1", _STRAP): [
        "dist/js/bootstrap.min.js",
        "dist/css/bootstrap.min.css",
        "LICENSE",
    ],
}
_FROM_CDN = re.compile(r'(src|href)="https://[^"]*/([^"/]+)" integrity="[^"]*" crossorigin="\w+"')
_FROM_DISK = Path(__file__).with_name("from_disk.js")
_FIRST_SCRIPT = '<script language="javascript" type="text/javascript"\n            src="asv.js">'
_FIRST_TAB = '<li id="nav-li-" '


def fetch_assets(cache: Path) -> dict[str, bytes]:
    """By their paths in a site. Raises if any cannot be had."""
    return {
        f"packages/{package.name}/{Path(path).name}": content
        for package, paths in _ASSETS.items()
        for path, content in package.read(paths, cache).items()
    }


def adapt(folder: Path, project: Project, history: History, assets: Mapping[str, bytes]) -> None:
    """With no assets, the links to CDNs stay."""
    for path, content in assets.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    _adapt_page(folder / "index.html", project, list(assets))
    _adapt_index(folder / "index.json", project, history)
    # The page asks each series for each benchmark, measured there or not.
    for summary in list(folder.glob("graphs/**/summary.json")):
        for graph in folder.glob("graphs/summary/*.json"):
            if not summary.with_name(graph.name).exists():
                write_text(summary.with_name(graph.name), "[]")
    shutil.copyfile(_FROM_DISK, folder / _FROM_DISK.name)
    for data in folder.rglob("*.json"):
        script = f"document.currentScript.data = {json.dumps(data.read_text('utf-8'))};\n"
        write_text(data.with_name(f"{data.name}.js"), script)


def _adapt_page(path: Path, project: Project, assets: list[str]) -> None:
    page = path.read_text("utf-8")
    if local := {_stem(Path(asset).name): asset for asset in assets}:
        page = _FROM_CDN.sub(lambda link: f'{link[1]}="{local[_stem(link[2])]}"', page)
    script = f'<script src="{_FROM_DISK.name}"></script>\n'
    tab = f'<li><a href="../{project.home}">← kernreg</a></li>\n'
    for place, added in ((_FIRST_SCRIPT, script), (_FIRST_TAB, tab)):
        page = page.replace(place, added + place)
    write_text(path, page)


def _stem(name: str) -> str:
    return re.sub(r"\.min\b|-[\d.]+\d", "", name)


def _adapt_index(path: Path, project: Project, history: History) -> None:
    index = json.loads(path.read_text("utf-8"))
    # A release's hash tells a reader nothing. A click on its point opens kernreg's comparison.
    revisions = {n: history.by_commit[commit] for n, commit in index["revision_to_hash"].items()}
    index["revision_to_hash"] = {number: each.name for number, each in revisions.items()}
    index["hash_length"] = max(len(each.label) for each in revisions.values())
    index["show_commit_url"] = f"../{project.comparison()}?head="
    # What was never measured would only be a blank graph, or a label over another.
    measured = {
        "tags": {each.name for timeline in project.timelines for each in timeline.revisions},
        "benchmarks": {graph.stem for graph in path.parent.glob("graphs/summary/*.json")},
    }
    for key, kept in measured.items():
        index[key] = {name: value for name, value in index[key].items() if name in kept}
    # asv puts these into its tooltips as HTML.
    for machine in index["machines"].values():
        machine.update({key: html.escape(str(value)) for key, value in machine.items()})
    for benchmark in index["benchmarks"].values():
        benchmark.update({key: html.escape(benchmark.get(key, "")) for key in ("code", "unit")})
    write_text(path, json.dumps(index))
